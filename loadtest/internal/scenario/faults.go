package scenario

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// A Fault is something that happens during a run, once or over and over.
type Fault struct {
	At       time.Duration `yaml:"at"` // after the warm-up
	Every    time.Duration `yaml:"every"`
	Do       string        `yaml:"do"`
	For      time.Duration `yaml:"for"`
	Consumer *int          `yaml:"consumer"`
	Rate     *float64      `yaml:"rate"`
	Node     string        `yaml:"node"`
	To       int           `yaml:"to"`
}

// What a fault can do.
const (
	DoPace    = "pace"
	DoRotate  = "rotate"
	DoFreeze  = "freeze"
	DoHiccup  = "hiccup"
	DoPause   = "pause"
	DoJoin    = "join"
	DoLeave   = "leave"
	DoRescale = "rescale"
	DoKill    = "kill"
	DoCut     = "cut"
	DoStall   = "stall"
	DoDiscard = "discard"
	DoFlip    = "flip"
)

// LinkFaults are those that need a proxy between the nodes.
var LinkFaults = []string{DoCut, DoStall, DoDiscard, DoFlip}

// thawAfter is how long after the end a consumer stays frozen. By then the
// producers have placed their last records, so it gets only those that it held.
const thawAfter = 300 * time.Millisecond

// Schedule returns each occurrence of the faults that do one of the given
// things, in order, with At counted from the start of the run.
func (w *Workload) Schedule(do ...string) (all []Fault) {
	for _, f := range w.Faults {
		if !slices.Contains(do, f.Do) {
			continue
		}
		for f.At += w.Warmup; f.At < w.End(); f.At += f.Every {
			all = append(all, f)
			if f.Every == 0 {
				break
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
	return all
}

// Bursts is Schedule for the faults that strike every consumer at times of its
// own. Each time is put off by a random part of the interval, which depends only
// on the consumer, so that a run and its baseline meet the same. None outlasts the
// run.
func (w *Workload) Bursts(do string, consumer int) (own []Fault) {
	random := rand.New(rand.NewPCG(uint64(consumer), uint64(do[0])))
	for _, f := range w.Schedule(do) {
		if f.At += time.Duration(random.Float64() * float64(f.Every)); f.At+f.For < w.End() {
			f.Consumer = &consumer
			own = append(own, f)
		}
	}
	slices.SortStableFunc(own, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
	return own
}

// Checkpoints returns when each barrier is due, counted from the start. Each has
// a whole interval before the end, after which the consumers are not paced.
func (w *Workload) Checkpoints() (due []time.Duration) {
	for at := w.Warmup; w.Checkpoint > 0 && at+w.Checkpoint <= w.End(); at += w.Checkpoint {
		due = append(due, at)
	}
	return due
}

// Has reports whether any fault does one of the given things.
func (w *Workload) Has(do ...string) bool {
	return slices.ContainsFunc(w.Faults, func(f Fault) bool { return slices.Contains(do, f.Do) })
}

// Kills reports whether a node is killed.
func (w *Workload) Kills(node string) bool {
	return slices.ContainsFunc(w.Faults, func(f Fault) bool { return f.Do == DoKill && f.Node == node })
}

// Proxied reports whether the links between the nodes are other than perfect.
func (w *Workload) Proxied() bool { return w.RTT > 0 || w.Bandwidth > 0 || w.Has(LinkFaults...) }

// Paced reports whether a producer or a consumer ever has a set rate.
func (w *Workload) Paced() bool { return w.Offered() > 0 || w.PacedConsumers() }

// PacedConsumers reports whether a consumer ever has one.
func (w *Workload) PacedConsumers() bool { return len(w.Pace) > 0 || w.Has(DoPace) }

// Offered returns the records a second of all producers together, or zero if
// they write as fast as they can.
func (w *Workload) Offered() float64 {
	rate := w.Rate
	for c := range w.Active {
		rate += w.Load * w.firstPace(c)
	}
	return rate
}

func (w *Workload) firstPace(consumer int) float64 {
	if len(w.Pace) == 0 {
		return 0
	}
	return w.Pace[consumer%len(w.Pace)]
}

// A Step is how a consumer behaves from one time until its next step.
type Step struct {
	At     time.Duration
	Rate   float64 // records a second; zero is as fast as it can
	Frozen bool
	Absent bool // it adds no capacity, though it drains what it has been sent
}

// Steps returns a consumer's behaviour from the start on. The last step begins
// at the end of the run, or soon after, and drains what is left at full speed.
func (w *Workload) Steps(consumer int) []Step {
	const thaw = "thaw"
	faults := w.Schedule(DoPace, DoRotate, DoFreeze, DoJoin, DoLeave, DoRescale)
	for _, f := range w.Bursts(DoHiccup, consumer) {
		f.Do = DoFreeze
		faults = append(faults, f)
	}
	for _, f := range faults {
		if f.Do == DoFreeze && f.For > 0 && f.At+f.For < w.End() {
			faults = append(faults, Fault{At: f.At + f.For, Do: thaw, Consumer: f.Consumer})
		}
	}
	slices.SortStableFunc(faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })

	rates := make([]float64, w.Consumers.Count())
	for c := range rates {
		rates[c] = w.firstPace(c)
	}
	step := Step{Rate: rates[consumer], Absent: consumer >= w.Active}
	steps, freezes := []Step{step}, 0
	for _, f := range faults {
		switch {
		case f.Do == DoPace:
			rates[*f.Consumer] = *f.Rate
		case f.Do == DoRotate:
			rates = slices.Concat(rates[len(rates)-1:], rates[:len(rates)-1])
		case f.Do == DoRescale:
			step.Absent = consumer >= f.To
		case *f.Consumer != consumer:
		case f.Do == DoFreeze:
			freezes++
		case f.Do == thaw:
			freezes--
		default:
			step.Absent = f.Do == DoLeave
		}
		step.At, step.Rate, step.Frozen = f.At, rates[consumer], freezes > 0
		steps = append(steps, step)
	}
	last := Step{At: w.End(), Absent: true}
	if step.Frozen {
		last.At += thawAfter
	}
	return append(steps, last)
}

// Scale multiplies every run's length, the times of its faults, and its number
// of records. Rates and round trips stay as they are.
func (s *Scenario) Scale(factor float64) {
	scale := func(d *time.Duration) {
		if *d > 0 {
			*d = max(time.Duration(float64(*d)*factor).Round(time.Millisecond), time.Millisecond)
		}
	}
	for i := range s.Runs {
		w := &s.Runs[i].Workload
		scale(&w.Warmup)
		scale(&w.Duration)
		w.Duration = max(w.Duration, minDuration)
		if w.Records > 0 {
			w.Records = max(int64(float64(w.Records)*factor), 1)
		}
		w.Faults = slices.Clone(w.Faults) // runs may share them
		for j := range w.Faults {
			scale(&w.Faults[j].At)
			scale(&w.Faults[j].Every)
			scale(&w.Faults[j].For)
		}
	}
}
