package router

import (
	"hash/maphash"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport"
)

const (
	// A writer samples a record about every samplePeriod, and at least one in maxStride. So a slow one
	// sees a new hot key within a few dozen records, and a fast one pays next to nothing.
	samplePeriod = 50 * time.Microsecond
	maxStride    = 512
	strideBatch  = 16 // samples between looks at the clock

	// The counts are halved when they come to samplesEach for each consumer, of at most countedFor.
	samplesEach = 128
	countedFor  = 64
	// A key can be hot from one part in hotPart of a consumer's due. Below that, hashing alone is even
	// enough (Nasir and others, arXiv 1510.05714).
	hotPart = 5
	// evidence is the fewest samples that are not put down to chance.
	evidence = 24
	// A key may have a further consumer for each part in guestPart of a consumer's due that it has,
	// since the others have keys of their own.
	guestPart = 4
	// askCost is how long the output's word on its credit is good for, for each of its channels. That
	// keeps the asking under a hundredth of the writer's time.
	askCost = 25 * time.Microsecond
)

// A spreader finds hot keys in a sample, and picks among the consumers of each.
//
// Being hot only allows a key to be spread. It goes home whenever its owner has credit, and gains a
// consumer only when all that it has are backed up and another has credit to spare.
type spreader struct {
	out      *transport.Output
	channels int
	seed     maphash.Seed
	gaps     *rand.Rand

	counts  map[uint64]int // by the hash of a key
	total   int
	hot     map[uint64]*hotKey
	stride  int // records for each sample
	skip    int // records before the next
	batch   int // samples since the clock was read,
	batchAt time.Time

	// A channel's load is what it has been given beyond its credit, in records. While any key is hot,
	// each record is counted here, and the output is asked now and then what has become of them.
	given, allowed []int64
	fresh          int // records until it is asked again
	askedAt        time.Time
}

// A hotKey is the channels that a key may go to, of which the first leads to its owner.
type hotKey struct {
	channels []int
	chosen   int
	run      int // records that still go to the chosen one
}

func newSpreader(out *transport.Output, channels int) *spreader {
	return &spreader{
		out: out, channels: channels, seed: maphash.MakeSeed(), counts: map[uint64]int{}, hot: map[uint64]*hotKey{},
		gaps:   rand.New(rand.NewPCG(uint64(out.Subtask()), 0)),
		stride: 1, batchAt: time.Now(), given: make([]int64, channels), allowed: make([]int64, channels),
	}
}

// route returns the channel for a record whose key's owner is on the given one.
func (s *spreader) route(key []byte, home int) int {
	if len(s.hot) == 0 {
		return home
	}
	id := maphash.Bytes(s.seed, key)
	k := s.hot[id]
	if k == nil {
		return home
	}
	if k.run <= 0 {
		s.refresh()
		k.chosen, k.run = s.choose(k, home, s.counts[id]), s.stride
	}
	k.run--
	return k.chosen
}

func (s *spreader) load(channel int) int64 { return s.given[channel] - s.allowed[channel] }

func (s *spreader) choose(k *hotKey, home, count int) int {
	if len(k.channels) == 0 {
		k.channels = append(k.channels, home)
	}
	if s.load(home) < 0 {
		return home
	}
	best := home
	for _, channel := range k.channels {
		if s.load(channel) < s.load(best) {
			best = channel
		}
	}
	if s.load(best) <= 0 || (len(k.channels)-1)*s.total >= guestPart*count*s.channels {
		return best
	}
	freest := best
	for channel := range s.channels {
		if s.load(channel) < s.load(freest) {
			freest = channel
		}
	}
	if s.load(freest) >= 0 {
		return best
	}
	k.channels = append(k.channels, freest)
	return freest
}

func (s *spreader) refresh() {
	now := time.Now()
	if s.fresh > 0 && now.Sub(s.askedAt) < time.Duration(s.channels)*askCost {
		return
	}
	for i, c := range s.out.Stats().Channels[:s.channels] {
		// The output has yet to count what is in the chunks that are being filled.
		s.given[i] = max(s.given[i], int64(c.Records+c.Backlog.Records))
		s.allowed[i] = int64(c.Records + min(c.Credit.Records, math.MaxInt32))
	}
	s.fresh, s.askedAt = max(2*s.channels, 8*s.stride), now
}

// written counts a record, and returns how many more may go to their owners unseen.
func (s *spreader) written(key []byte, channel int) (unseen int) {
	s.given[channel]++
	s.fresh--
	s.skip--
	if s.skip < 0 {
		s.sample(maphash.Bytes(s.seed, key))
		s.skip = s.gaps.IntN(2*s.stride - 1) // at random, so that no pattern in the keys hides one
	}
	if len(s.hot) == 0 {
		unseen, s.skip, s.fresh = s.skip, 0, 0
	}
	return unseen
}

func (s *spreader) sample(id uint64) {
	s.counts[id]++
	s.total++
	if s.isHot(s.counts[id]) && s.hot[id] == nil {
		s.hot[id] = new(hotKey)
	}
	if s.total >= samplesEach*min(s.channels, countedFor) {
		s.age()
	}
	s.batch++
	if s.batch == strideBatch {
		now := time.Now()
		suited := time.Duration(s.stride) * strideBatch * samplePeriod / max(now.Sub(s.batchAt), 1)
		s.stride = int(max(1, min(suited, time.Duration(min(2*s.stride, maxStride)))))
		s.batch, s.batchAt = 0, now
	}
}

// isHot reports whether a key with so many samples stands out from the others, or else is more than any
// consumer's due by itself.
func (s *spreader) isHot(count int) bool {
	standsOut := count*hotPart*min(s.channels, countedFor) >= s.total && count*len(s.counts) >= 2*s.total
	return count >= evidence && (standsOut || 2*count*s.channels >= 3*s.total)
}

// age halves the counts. Keys that have cooled go home, and the others let go of their last consumer,
// which they take on again if they need it.
func (s *spreader) age() {
	for id, k := range s.hot {
		if !s.isHot(s.counts[id]) {
			delete(s.hot, id)
		} else if last := len(k.channels) - 1; last > 0 {
			k.channels, k.run = slices.Delete(k.channels, last, last+1), 0
		}
	}
	s.total = 0
	for id, count := range s.counts {
		s.total += count / 2
		s.counts[id] = count / 2
		if count < 2 {
			delete(s.counts, id)
		}
	}
	// A record that was reserved and then discarded would otherwise count for ever.
	clear(s.given)
	s.fresh = 0
}
