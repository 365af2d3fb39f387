package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
)

const (
	// stampEvery is how many bytes an unpaced producer writes for each reading of
	// the clock. Stamping every record would cost more than sending it.
	stampEvery = 128 << 10
	// A producer that is paced above fastPace records a second stamps only one in
	// fastStride, for the same reason.
	fastPace, fastStride = 250_000, 31
	// longestNap bounds a sleep that nothing can interrupt.
	longestNap = time.Second
)

// A Writer is a stack's side of a Source. Only Write is required.
type Writer struct {
	// Write sends a record, and does not keep it.
	Write func(record []byte) error
	// Reserve, if set, returns room in the stack's own memory, in which the next
	// record is made. Write is then called with that same room.
	Reserve func(size int) ([]byte, error)
	// Flush, if set, is called before the source sleeps, and at its end.
	Flush func() error
	// Recover, if set, follows a Write that has failed, and returns nil if it has sent the record after all.
	Recover func(record []byte, err error) error
	// Cues are things to do between two records.
	Cues []Cue
}

// A Cue is done as soon after its time as the producer is not blocked.
type Cue struct {
	At time.Duration
	Do func() error
}

// A Source is one producer. It belongs to one goroutine.
type Source struct {
	Subtask int

	job                *Job
	next               measure.ID
	switches, barriers []uint64
	stored             time.Duration
}

func newSource(j *Job, subtask int) *Source {
	return &Source{Subtask: subtask, job: j, next: measure.FirstID(subtask)}
}

// Run writes the producer's records, until they or the run's time are used up.
//
// With a set rate, a record's latency starts when it was due, so a producer that
// is held up hides nothing. Otherwise it starts when Write is called.
func (s *Source) Run(w Writer) error {
	j, producers := s.job, s.job.Producers.Count()
	limit := ^uint64(0)
	if j.Records > 0 {
		limit = uint64((j.Records + int64(producers-1-s.Subtask)) / int64(producers))
	}
	offered, stride := j.Offered(), uint64(1)
	if !j.Paced() {
		stride = strideFor(int(j.Size))
	} else if !j.PacedConsumers() && offered > fastPace*float64(producers) {
		stride = fastStride
	}
	if w.Flush == nil {
		w.Flush = func() error { return nil }
	}
	cues := slices.SortedStableFunc(slices.Values(w.Cues), func(a, b Cue) int { return cmp.Compare(a.At, b.At) })

	var err error
	record, sleepUntil, end := slices.Clone(j.filler), j.alarm.Sleeper(), j.End()
	for s.next.Seq() < limit && err == nil {
		now := j.Clock.Now()
		start := now
		if offered > 0 {
			// The producers take turns, so that records are evenly spaced.
			start = time.Duration((float64(s.next.Seq())*float64(producers) + float64(s.Subtask)) / offered * 1e9)
		}
		switch {
		case len(cues) > 0 && cues[0].At <= now:
			err, cues = cues[0].Do(), cues[1:]
		case now >= end:
			return w.Flush()
		case start > now:
			wake := min(max(start, now+measure.Grain), now+longestNap, end)
			if len(cues) > 0 {
				wake = min(wake, cues[0].At)
			}
			if err = w.Flush(); err == nil {
				sleepUntil(wake)
			}
		default:
			n := int(min(stride, limit-s.next.Seq()))
			j.written.Add(now, n)
			err = s.write(&w, record, n, max(start, measure.Unstamped+1))
		}
	}
	if err != nil {
		return err
	}
	return w.Flush()
}

// strideFor returns how many records go with one stamp. It is a prime, so that
// round robin gives every consumer its part of the stamps.
func strideFor(size int) uint64 {
	for _, prime := range []uint64{8191, 4093, 2039, 1021, 509, 251, 127, 61, 31, 13, 7, 3} {
		if prime*uint64(size) <= stampEvery {
			return prime
		}
	}
	return 1
}

// write sends n records, of which the first is stamped.
func (s *Source) write(w *Writer, record []byte, n int, stamp time.Duration) (err error) {
	j, id := s.job, s.next
	size, varies := int(j.Size), j.Largest() > j.Size
	for range n {
		if varies {
			size = j.population.Size(id)
		}
		r := record[:size]
		if w.Reserve != nil {
			if r, err = w.Reserve(size); err != nil {
				return err
			}
			// Filler is copied only into memory that lacks it. Pages that were never
			// written would all be the same page of zeros, and unfairly fast to send.
			if tail := size - 8; [8]byte(r[tail:]) != [8]byte(record[tail:]) {
				copy(r, record)
			}
		}
		measure.PutHeader(r, id, stamp)
		err = w.Write(r)
		if err != nil && w.Recover != nil {
			err = w.Recover(r, err)
		}
		if err != nil {
			return err
		}
		id, stamp = id+1, measure.Unstamped
	}
	s.next = id
	return nil
}

// switched notes that later records follow the next table.
func (s *Source) switched() { s.switches = append(s.switches, s.next.Seq()) }

func (s *Source) produced() Produced {
	return Produced{Subtask: s.Subtask, Records: s.next.Seq(), Switches: s.switches, Barriers: s.barriers, Stored: s.stored}
}
