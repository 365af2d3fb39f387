package worker

import (
	"bytes"
	"sync"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

const (
	// An unpaced consumer reads the clock after as many records as it gets in
	// lookEvery on average, and after longestStride at the latest.
	lookEvery     = measure.Bin / 2
	longestStride = 1024
	// arrivalStep is the resolution with which recovery from a cut is timed.
	arrivalStep = time.Millisecond
)

// A Sink is one consumer. It belongs to one goroutine, but for the counter read and
// the journal.
type Sink struct {
	Subtask int

	// Padding keeps what changes with every record off other sinks' cache lines.
	_       [64]byte
	unseen  int // records since the last look
	stride  int
	closely bool // each record needs more than a tally
	tally   measure.Tally
	order   measure.Order

	job     *Job
	seen    int // records up to the last look
	read    *measure.Counter
	steps   []scenario.Step // the present one first
	pacer   measure.Pacer
	samples []time.Duration // not yet in the job's histogram
	found   Consumed

	flips, breaks bool
	thawed        bool // under rerouting, it is still in the frame in which it froze
	commit        *commit

	journalMu sync.Mutex
	journal   measure.Spans
	_         [64]byte
}

func newSink(j *Job, subtask int) *Sink {
	const spare = 8 // words, so that the next sink's order lies a cache line away
	producers := j.Producers.Count()
	s := &Sink{
		Subtask: subtask, job: j, stride: 1,
		order: make(measure.Order, producers, producers+spare),
		read:  measure.NewCounter(j.End()), steps: j.Steps(subtask),
		samples: make([]time.Duration, 0, 256),
		flips:   j.Has(scenario.DoFlip), breaks: j.Has(scenario.DoCut),
	}
	if j.CommitEvery > 0 {
		s.commit = newCommit(j.Keys, j.CommitEvery)
	}
	s.closely = s.flips || j.Reroute || j.keys != nil || s.commit != nil
	return s
}

// Take consumes a record, and sleeps if the consumer is paced or frozen. It does
// not keep the record.
func (s *Sink) Take(record []byte) {
	if len(record) < measure.HeaderSize {
		s.found.Damaged++
		return
	}
	id, stamp := measure.Header(record)
	if id.Producer() >= len(s.order) {
		s.found.Damaged++
		return
	}
	s.tally.Add(id, len(record))
	if !s.order.Follows(id) {
		s.found.Behind++
	}
	if s.closely {
		s.inspect(record, id)
	}
	if s.unseen++; s.unseen >= s.stride || stamp != measure.Unstamped {
		s.look(record, stamp)
	}
}

func (s *Sink) inspect(record []byte, id measure.ID) {
	j := s.job
	if s.flips {
		s.checkFiller(record)
	}
	if j.Reroute {
		s.journalMu.Lock()
		s.journal.Add(id)
		s.journalMu.Unlock()
	}
	if j.keys != nil {
		j.keys.update(j.population.Key(id), id, s.Subtask)
	}
	if s.commit != nil {
		s.commit.add(j.population.Key(id))
	}
}

func (s *Sink) checkFiller(record []byte) {
	if !bytes.HasPrefix(s.job.filler[measure.HeaderSize:], record[measure.HeaderSize:]) {
		s.found.Damaged++
	}
}

// look does all that needs the time.
func (s *Sink) look(record []byte, stamp time.Duration) {
	j := s.job
	now := j.Clock.Now()
	s.read.Add(now, s.unseen)
	s.seen, s.unseen = s.seen+s.unseen, 0
	if s.found.Done > 0 && now >= j.Warmup {
		s.found.Pause = max(s.found.Pause, min(now, j.End())-max(s.found.Done, j.Warmup))
	}
	if stamp != measure.Unstamped {
		if now >= j.Warmup { // also after the end, when the slowest arrive
			s.sample(now - stamp)
		}
		if now >= j.Warmup && !s.thawed {
			s.found.Stranded = max(s.found.Stranded, now-stamp)
		}
		if n := len(s.found.Arrivals); s.breaks && (n == 0 || stamp >= s.found.Arrivals[n-1].Stamp+arrivalStep) {
			s.found.Arrivals = append(s.found.Arrivals, Arrival{stamp, now})
		}
		// Whole buffers are about the transport alone, so only their headers are read.
		if !s.flips && !j.WholeBuffers {
			s.checkFiller(record)
		}
	}

	for len(s.steps) > 1 && (s.steps[1].At <= now || s.steps[0].Frozen) {
		if s.steps = s.steps[1:]; s.steps[0].At > now {
			time.Sleep(s.steps[0].At - now)
			now, s.thawed = j.Clock.Now(), true
		}
	}
	s.stride = min(s.seen/int(max(now/lookEvery, 1)), longestStride)
	if rate := s.steps[0].Rate; rate > 0 {
		s.stride = 1
		now = spend(&s.pacer, j, now, 1/rate)
	}
	s.found.Done = now
}

// spend has a pacer take on so many seconds of work, and returns the time after.
func spend(p *measure.Pacer, j *Job, now time.Duration, seconds float64) time.Duration {
	if nap := p.Spend(now, time.Duration(seconds*1e9)); nap > 0 {
		time.Sleep(min(nap, j.End()-now))
		now = j.Clock.Now()
		p.Woke(now)
	}
	return now
}

func (s *Sink) sample(latency time.Duration) {
	if s.samples = append(s.samples, latency); len(s.samples) == cap(s.samples) {
		s.job.latencies.Add(s.samples...)
		s.samples = s.samples[:0]
	}
}

// measureCapacity is the consumer's twin, which never waits for a record. It
// sleeps in the same process at the same time, so what it gets through is what
// the consumer could have, however late this machine's timers are.
func (s *Sink) measureCapacity() {
	const looksPerSecond = 5000 // so that the twin costs little
	j := s.job
	var pacer measure.Pacer
	steps := j.Steps(s.Subtask)
	for i, step := range steps[:len(steps)-1] {
		if step.Rate == 0 || step.Frozen || step.Absent {
			continue
		}
		if j.Clock.SleepUntil(j.ctx, step.At) != nil {
			return
		}
		n := max(int(step.Rate/looksPerSecond), 1)
		for now := j.Clock.Now(); now < steps[i+1].At; now = j.Clock.Now() {
			j.capacity.Add(now, n)
			spend(&pacer, j, now, float64(n)/step.Rate)
		}
	}
}

// Journal hands the driver the records taken since the last call. A stack that
// reroutes calls it before it confirms them, as a real consumer would make its
// work durable.
func (s *Sink) Journal() error {
	s.journalMu.Lock()
	defer s.journalMu.Unlock()
	if len(s.journal) == 0 {
		return nil
	}
	err := s.job.conn.Send(KindJournal, s.journal)
	s.journal = s.journal[:0]
	return err
}

// aligned notes that a barrier has come from every producer, and returns how many have.
func (s *Sink) aligned() int64 {
	s.found.Barriers = append(s.found.Barriers, Barrier{s.job.Clock.Now(), s.tally.Count})
	return int64(len(s.found.Barriers))
}

// joined starts the consumer's first pause, which is its wait for a record.
func (s *Sink) joined() { s.found.Done = s.job.Clock.Now() }

func (s *Sink) consumed() Consumed {
	s.job.latencies.Add(s.samples...)
	if s.unseen > 0 {
		s.found.Done = s.job.Clock.Now()
		s.read.Add(s.found.Done, s.unseen)
	}
	c := s.found
	c.Subtask, c.Timeline, c.Tally = s.Subtask, s.read.Timeline(), s.tally
	c.Damaged += s.order.Outside(s.job.producersOf(s.Subtask))
	if s.commit != nil {
		c.Committed, c.Batches = s.commit.records, s.commit.batches
	}
	return c
}
