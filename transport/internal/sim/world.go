package sim

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

const (
	// auditEvery spaces the audits, which cost far more than an event does.
	auditEvery = 16
	// maxFruitless is how many events in a row may pass with no subtask getting
	// anywhere. It ends a run in which the nodes only keep each other busy.
	maxFruitless = 200_000
)

// A world is one run: a clock, a source of chance, and all that they drive.
type world struct {
	Options
	rng *rand.Rand

	now    time.Duration
	agenda agenda
	serial uint64
	events int

	machines  []*machine // the latest of each name
	retired   []*machine
	paths     []*path
	tasks     []*task
	exchanges []*exchange

	faults      []mishap // by their triggers, rising
	steps       int      // records and events written or read
	fruitless   int
	progressAt  time.Duration
	withoutHelp bool // the subtasks' periodic chores are left out
	shaky       bool // links may be struck
	shaken      bool // a link or a node has been struck
}

func newWorld(seed uint64, opts Options) *world {
	return &world{Options: opts, rng: rand.New(rand.NewPCG(seed, 0)), now: 1}
}

type appointment struct {
	at     time.Duration
	serial uint64 // keeps those at one time in the order made
	do     func()
}

type agenda []*appointment

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}
func (a *agenda) Push(v any) { *a = append(*a, v.(*appointment)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (w *world) after(d time.Duration, do func()) {
	w.serial++
	heap.Push(&w.agenda, &appointment{w.now + max(d, 0), w.serial, do})
}

// soon stands for another goroutine, which mostly runs at once and now and then
// has to wait for a core.
func (w *world) soon(do func()) {
	d := time.Duration(w.rng.IntN(20_000))
	if w.oneIn(64) {
		d *= 100
	}
	w.after(d, do)
}

// runUntil reports whether done became true before the world had gone for
// patience without a subtask getting anywhere.
func (w *world) runUntil(patience time.Duration, done func() bool) bool {
	w.progressAt, w.fruitless = w.now, 0
	for !done() {
		if w.fruitless++; w.fruitless > maxFruitless || len(w.agenda) == 0 || w.agenda[0].at > w.progressAt+patience {
			return false
		}
		w.step()
		if w.events++; w.events%auditEvery == 0 || w.Trace != nil {
			w.audit()
		}
	}
	return true
}

// step keeps the next appointment.
func (w *world) step() {
	next := heap.Pop(&w.agenda).(*appointment)
	w.now = next.at
	next.do()
	for _, t := range w.tasks {
		t.poll()
	}
}

func (w *world) audit() {
	for _, m := range w.machines {
		if m.dead {
			continue
		}
		if s := m.cfg.Pool.Stats(); s.Guaranteed+s.Borrowed > s.Total || s.Allocated > s.Total {
			w.failf("the pool of %s is overdrawn: %+v", m, s)
		}
	}
	for _, x := range w.exchanges {
		for _, p := range x.producers {
			if p.out != nil && p.running() {
				w.must(p, p.out.Audit())
			}
		}
		for _, c := range x.consumers {
			if c.in != nil && c.running() {
				w.must(c, c.in.Audit())
			}
		}
	}
}

func (w *world) must(who any, err error) {
	if err != nil {
		w.failf("%s: %v", who, err)
	}
}

// advance notes that a subtask has got somewhere, which is what faults wait for.
func (w *world) advance(steps int) {
	w.steps += steps
	w.progressAt, w.fruitless = w.now, 0
	for len(w.faults) > 0 && w.faults[0].trigger <= w.steps {
		w.after(w.span(time.Microsecond, time.Millisecond), w.faults[0].strike)
		w.faults = w.faults[1:]
	}
}

// A verdict is a broken promise, on its way from failf to guard.
type verdict string

func (w *world) failf(format string, args ...any) { panic(verdict(fmt.Sprintf(format, args...))) }

// guard turns a verdict, or a panic of the protocol's, into an error.
func (w *world) guard(run func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case verdict:
			err = fmt.Errorf("at %v: %s", w.now, r)
		default:
			err = fmt.Errorf("at %v: panic: %v\n%s", w.now, r, debug.Stack())
		}
	}()
	run()
	return nil
}

func (w *world) tracef(format string, args ...any) {
	if w.Trace != nil {
		fmt.Fprintf(w.Trace, "%12.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

// spread returns a number from least to most, each order of magnitude as likely
// as the next.
func (w *world) spread(least, most int) int {
	lo, hi := math.Log(float64(least+1)), math.Log(float64(most+2))
	return min(max(int(math.Exp(lo+w.rng.Float64()*(hi-lo)))-1, least), most)
}

func (w *world) span(least, most time.Duration) time.Duration {
	return time.Duration(w.spread(int(least), int(most)))
}

func pick[T any](w *world, from ...T) T { return from[w.rng.IntN(len(from))] }
