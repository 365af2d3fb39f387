// Package registry knows who meets whom on a node: which subtasks are open, which attempt
// of each exchange is the present one, and which have been aborted. It also has every
// subtask look at its deadlines. It never sees a record.
//
// Its one lock is off the path of frames, and is not held while a subtask is called.
package registry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A Registry is a node's subtasks. Its methods are safe for concurrent use.
type Registry struct {
	inEnv *recv.Env
	alarm work.Alarm

	mu        sync.Mutex
	exchanges map[string]*exchange
	subtasks  map[uint64]*subtask // by the order of their opening
	serial    uint64
	ended     map[string]*Totals // of the subtasks that are gone
	aborted   aborts
	closing   bool
}

// An Output is a producer's end of an exchange, whether it sends or is kept. Any goroutine may
// call these methods.
type Output interface {
	Over() bool // takes no lock
	Abort(error)
	Dismiss(error)
	Chores(*work.List)
	Shed()
	Stats(channels bool) send.Stats
}

// A subtask is an output or an input.
type subtask struct {
	out     Output
	in      *recv.Input
	counted string // its entry in Registry.ended
}

// An exchange is the ends that the node has of one attempt, and the links on which channels
// may be waiting for more.
type exchange struct {
	attempt   uint64
	outputs   map[int]Output
	inputs    map[int]*recv.Input
	crowd     *recv.Crowd
	receivers []*recv.Receiver
}

// New returns a registry that remembers what has failed for the given time.
func New(in *recv.Env, remember time.Duration) *Registry {
	r := &Registry{inEnv: in, exchanges: map[string]*exchange{}, subtasks: map[uint64]*subtask{}, ended: map[string]*Totals{}}
	r.aborted = aborts{span: remember, latest: map[string]*abort{}}
	r.alarm.Task = work.Func(r.chores)
	return r
}

// join returns the entry for an attempt, which ends any lower one.
func (r *Registry) join(w *work.List, name string, attempt uint64) (*exchange, error) {
	if cause := r.aborted.cause(name, attempt, w.Now); cause != nil {
		return nil, cause
	}
	superseded := func(by uint64) error {
		return fault.Whole{Err: fault.Errorf(fault.ErrAborted, "attempt %d of exchange %q has taken the place of the earlier ones", by, name)}
	}
	x := r.exchanges[name]
	switch {
	case r.closing:
		return nil, fault.ErrNodeClosed
	case x != nil && x.attempt == attempt:
		return x, nil
	case x != nil && x.attempt > attempt:
		return nil, superseded(x.attempt)
	case x != nil || attempt > 1:
		r.abort(w, name, attempt-1, superseded(attempt))
	}
	next := &exchange{attempt: attempt, outputs: map[int]Output{}, inputs: map[int]*recv.Input{}, crowd: new(recv.Crowd)}
	r.exchanges[name] = next
	return next, nil
}

func (r *Registry) tidy(name string, x *exchange) {
	if len(x.outputs)+len(x.inputs)+len(x.receivers) == 0 && r.exchanges[name] == x {
		delete(r.exchanges, name)
	}
}

// enter lists a subtask, for the caller to fill in, and returns the task that strikes it off.
func (r *Registry) enter(w *work.List, name string, x *exchange, forget func(*work.List)) (s *subtask, gone work.Task) {
	r.serial++
	serial := r.serial
	s = &subtask{counted: r.totalsFor(name)}
	r.subtasks[serial], r.ended[s.counted].Attempt = s, x.attempt
	r.alarm.Set(w, w.Now+work.ChorePeriod)
	return s, work.Func(func(w *work.List) {
		r.mu.Lock() // the opener may not have filled it in yet
		filled := *s
		r.mu.Unlock()
		figures := filled.figures()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ended[s.counted].addCounts(&figures)
		delete(r.subtasks, serial)
		forget(w)
		r.tidy(name, x)
	})
}

// A NewOutput returns one that takes the share over, and runs gone once it needs nothing more of the node.
type NewOutput func(share *buffer.Share, gone work.Task) Output

// AddOutput lists the output that create returns, unless its place is taken or its attempt is over.
func (r *Registry) AddOutput(w *work.List, name string, attempt uint64, producer int, share *buffer.Share, create NewOutput) error {
	share.Join(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	x, err := r.join(w, name, attempt)
	if err != nil {
		return err
	}
	if old := x.outputs[producer]; old != nil {
		if !old.Over() {
			return fault.Errorf(fault.ErrInvalid, "this output is already open")
		}
		w.Do(work.Func(func(*work.List) { old.Dismiss(fault.Errorf(fault.ErrClosed, "the output was opened anew")) }))
	}
	var o Output
	s, gone := r.enter(w, name, x, func(*work.List) {
		if x.outputs[producer] == o {
			delete(x.outputs, producer)
		}
	})
	o = create(share, gone)
	x.outputs[producer], s.out = o, o
	return nil
}

// OpenInput opens an input, which takes the share over, and has it meet the channels that
// were waiting for it.
func (r *Registry) OpenInput(w *work.List, cfg recv.Config, share *buffer.Share) (*recv.Input, error) {
	share.Join(cfg.Exchange)
	r.mu.Lock()
	defer r.mu.Unlock()
	x, err := r.join(w, cfg.Exchange, cfg.Attempt)
	if err != nil {
		return nil, err
	}
	if old := x.inputs[cfg.Subtask]; old != nil && !old.Retired() {
		if !old.Lingers() {
			return nil, fault.Errorf(fault.ErrInvalid, "this input is already open")
		}
		w.Do(work.Func(func(*work.List) { old.Abort(fault.ErrClosed) }))
	}
	var in *recv.Input
	s, gone := r.enter(w, cfg.Exchange, x, func(*work.List) {
		x.crowd.Size.Add(-1)
		if x.inputs[cfg.Subtask] == in {
			delete(x.inputs, cfg.Subtask)
		}
	})
	x.crowd.Size.Add(1)
	in = recv.NewInput(r.inEnv, cfg, share, recv.Place{Crowd: x.crowd, Gone: gone}, w.Now)
	x.inputs[cfg.Subtask], s.in = in, in
	w.Do(work.Func(func(w *work.List) { r.meet(w, x, &cfg, in) }))
	return in, nil
}

func (r *Registry) meet(w *work.List, x *exchange, cfg *recv.Config, in *recv.Input) {
	r.mu.Lock()
	receivers := slices.Clone(x.receivers)
	r.mu.Unlock()
	// What a departed peer left behind counts only if its producer has not come back.
	for _, over := range []bool{false, true} {
		for _, receiver := range receivers {
			if receiver.Over() == over {
				receiver.Meet(w, cfg.Exchange, cfg.Attempt, cfg.Subtask, in)
			}
		}
	}
	in.Opened()
}

// Find implements [recv.Directory].
func (r *Registry) Find(w *work.List, receiver *recv.Receiver, o *recv.Origin, consumers []int32, to []*recv.Input) ([]*recv.Input, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	x, err := r.join(w, o.Exchange, o.Attempt)
	if err == fault.ErrNodeClosed { //nolint:errorlint // never wrapped
		return to, nil // the goodbye says all, and the producer may find this node's successor
	}
	if err != nil {
		return to, err
	}
	if !slices.Contains(x.receivers, receiver) {
		x.receivers = append(x.receivers, receiver)
	}
	for _, c := range consumers {
		to = append(to, x.inputs[int(c)])
	}
	return to, nil
}

// Forget implements [recv.Directory].
func (r *Registry) Forget(receiver *recv.Receiver, name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if x := r.exchanges[name]; x != nil {
		x.receivers = slices.DeleteFunc(x.receivers, func(other *recv.Receiver) bool { return other == receiver })
		r.tidy(name, x)
	}
}

// Abort fails every end of an exchange on this node up to the given attempt, and for a while
// those that open later.
func (r *Registry) Abort(w *work.List, name string, attempt uint64, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abort(w, name, attempt, fault.Whole{Err: cause})
}

func (r *Registry) abort(w *work.List, name string, attempt uint64, cause error) {
	if r.aborted.cause(name, attempt, w.Now) == nil {
		r.aborted.add(&abort{name, attempt, cause, w.Now})
	}
	x := r.exchanges[name]
	if x == nil || x.attempt > attempt {
		return
	}
	delete(r.exchanges, name)
	outputs, inputs, receivers := inOrder(x.outputs), inOrder(x.inputs), slices.Clone(x.receivers)
	w.Do(work.Func(func(w *work.List) {
		for _, o := range outputs {
			o.Dismiss(cause)
		}
		for _, in := range inputs {
			in.Abort(cause)
		}
		for _, receiver := range receivers {
			receiver.Expel(w, name, attempt, cause)
		}
	}))
}

// inOrder keeps every run repeatable.
func inOrder[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, k := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[k])
	}
	return values
}

// Subtasks returns those that are open, oldest first.
func (r *Registry) Subtasks() (outputs []Output, inputs []*recv.Input) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range inOrder(r.subtasks) {
		if s.out != nil {
			outputs = append(outputs, s.out)
		} else {
			inputs = append(inputs, s.in)
		}
	}
	return outputs, inputs
}

// Close fails every subtask, and lets no more open. What a finished output has left for
// latecomers stays with its peers.
func (r *Registry) Close() {
	r.mu.Lock()
	r.closing = true
	r.mu.Unlock()
	outputs, inputs := r.Subtasks()
	for _, o := range outputs {
		o.Abort(fault.ErrNodeClosed)
	}
	for _, in := range inputs {
		in.Abort(fault.ErrNodeClosed)
	}
}

// SetChores replaces what is done for the subtasks every [work.ChorePeriod]. A simulation
// leaves most of it out, since trying everything again would hide a lost wake-up.
func (r *Registry) SetChores(chores func(w *work.List, usual func())) {
	r.alarm.Task = work.Func(func(w *work.List) {
		r.alarm.Set(w, w.Now+work.ChorePeriod)
		chores(w, func() { r.chores(w) })
	})
}

func (r *Registry) chores(w *work.List) {
	outputs, inputs := r.Subtasks()
	for _, o := range outputs {
		o.Chores(w)
	}
	for _, in := range inputs {
		in.Chores(w, r.strays)
	}
	if len(outputs)+len(inputs) > 0 {
		r.alarm.Set(w, w.Now+work.ChorePeriod)
	}
}

// strays names exchanges that have producers and no input here, since one of them is likely
// the name that was meant.
func (r *Registry) strays() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var names []string
	for name, x := range r.exchanges {
		if len(x.receivers) > 0 {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return fmt.Sprintf("; producers are waiting for %q", names[:min(len(names), 4)])
}
