package admin

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// keyWindow is how much of its sending a sender's frequent keys are drawn from.
	// One that a slow worker holds to a trickle goes further back, for leastSample keys.
	keyWindow   = 5 * time.Second
	leastSample = 100
	// A batch is thinned to half when it has fullBatch keys.
	fullBatch = 512
	// maxGap is the mean number of records between two calls of Sample, at the most.
	maxGap = 64

	// staleKeys is the seconds without a record after which keys no longer tell anything.
	staleKeys = 10.0
	// A key is hot only if it was seen enoughSightings times, and would be so with a share
	// that is lower by sureness standard deviations.
	enoughSightings = 8
	sureness        = 3.5
)

// A KeySampler keeps a sample of the keys that a sender has lately sent: all of a
// trickle, and a few hundred of a flood. It is safe for concurrent use.
type KeySampler struct {
	owner func(key []byte) int

	mu      sync.Mutex
	filling batch
	batches []batch // that have keys, oldest first
}

// A batch is an even sample of the keys between two reports.
type batch struct {
	keys []sampledKey
	gap  int // how many records each stands for
	at   time.Time
}

type sampledKey struct {
	hash    uint64 // of the whole key
	start   string
	subtask int
}

// NewKeySampler returns a sampler that learns from owner which worker a key goes to.
func NewKeySampler(owner func(key []byte) int) *KeySampler {
	return &KeySampler{owner: owner, filling: batch{gap: 1}}
}

// Sample offers a key, and returns how many records to pass over before the next call.
// That is random, so that no pattern hides a key. A nil sampler asks for next to none.
func (s *KeySampler) Sample(key []byte) (skip int) {
	if s == nil {
		return math.MaxInt
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &s.filling
	if b.gap <= maxGap || rand.IntN(b.gap/maxGap) == 0 {
		b.keys = append(b.keys, sampledKey{xxhash.Sum64(key), string(key[:min(len(key), maxKeyBytes+1)]), s.owner(key)})
	}
	if len(b.keys) == fullBatch {
		rand.Shuffle(fullBatch, func(i, j int) { b.keys[i], b.keys[j] = b.keys[j], b.keys[i] })
		b.keys, b.gap = b.keys[:fullBatch/2], 2*b.gap
	}
	return rand.IntN(2*min(b.gap, maxGap) - 1)
}

// frequent ends a batch, and returns the most frequent keys of the window. That ends
// with the last record and not now, since a hot key's worker can hold a sender up for long.
func (s *KeySampler) frequent(now time.Time, records uint64) ([]HotKey, Sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.filling.at = now; len(s.filling.keys) > 0 {
		s.batches, s.filling = append(s.batches, s.filling), batch{gap: 1}
		s.forget(now.Add(-keyWindow))
	}
	if len(s.batches) == 0 {
		return nil, Sample{}
	}
	var total, squares float64
	byHash := map[uint64]HotKey{}
	for _, b := range s.batches {
		weight := float64(b.gap)
		for _, k := range b.keys {
			byHash[k.hash] = HotKey{Key: k.start, Subtask: k.subtask, Share: byHash[k.hash].Share + weight}
			total, squares = total+weight, squares+weight*weight
		}
	}
	keys := trimKeys(byShare(byHash))
	for i := range keys {
		keys[i].Share /= total
		keys[i].Records = uint64(keys[i].Share * float64(records))
	}
	return keys, Sample{Records: total, Size: total * total / squares, Age: now.Sub(s.batches[len(s.batches)-1].at).Seconds()}
}

// forget drops the keys from before a time, but for those that make up leastSample.
func (s *KeySampler) forget(before time.Time) {
	wanted := leastSample
	for i := len(s.batches) - 1; i >= 0; i-- {
		b := &s.batches[i]
		if !b.at.After(before) {
			b.keys, b.gap = b.keys[max(len(b.keys)-wanted, 0):], 1
		}
		wanted = max(wanted-len(b.keys), 0)
	}
	s.batches = slices.DeleteFunc(s.batches, func(b batch) bool { return len(b.keys) == 0 })
}

func byShare[K comparable](keys map[K]HotKey) []HotKey {
	return slices.SortedFunc(maps.Values(keys), func(a, b HotKey) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Key, b.Key))
	})
}

// hotKey returns the most frequent key if it surely fills half of a worker's fair
// share alone, and either overfills it or stands out from the other frequent keys.
func hotKey(j *JobStatus) *HotKey {
	senders := slices.DeleteFunc(slices.Clone(j.Senders), func(s SenderStatus) bool { return len(s.Keys) == 0 || s.Sample.Size <= 0 })
	age := most(senders, func(s SenderStatus) float64 { return -s.Sample.Age }).Sample.Age
	var total, squares float64
	byKey := map[string]HotKey{}
	for _, s := range senders {
		sample := s.Sample
		if sample.Age > age+keyWindow.Seconds() {
			continue
		}
		total, squares = total+sample.Records, squares+sample.Records*sample.Records/sample.Size
		for _, k := range s.Keys {
			k.Share = byKey[k.Key].Share + k.Share*sample.Records
			byKey[k.Key] = k
		}
	}
	if total <= 0 {
		return nil
	}
	keys := byShare(byKey)
	top, size := keys[0], total*total/squares
	top.Share = min(top.Share/total, 1)
	top.Records = uint64(top.Share * float64(j.Records))
	sure, fair, lesser := leastShare(top.Share, size), 1/float64(max(len(j.Workers), 2)), keys[len(keys)-1].Share/total
	switch {
	case top.Share*size < enoughSightings, sure < fair/2, sure < 1.25*fair && sure < 2*lesser:
		return nil
	case age > staleKeys && !slices.ContainsFunc(j.Workers, func(w WorkerStatus) bool { return w.Subtask == top.Subtask && w.Busy >= mostly }):
		return nil
	}
	return &top
}

// leastShare returns the low end of the Wilson score interval for a share p of n.
func leastShare(p, n float64) float64 {
	const z2 = sureness * sureness
	return (p + z2/(2*n) - sureness*math.Sqrt(p*(1-p)/n+z2/(4*n*n))) / (1 + z2/n)
}
