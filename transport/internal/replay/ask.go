package replay

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A request is repeated for the producers that have not come, at lengthening intervals.
const firstRetry, lastRetry = 20 * time.Millisecond, 320 * time.Millisecond

// A Source says where one producer's output is kept, and how many of its records to leave out.
type Source struct {
	Node string
	Skip uint64
}

// An Asker asks for one input's channels, until the input has met them all or is over.
type Asker struct {
	service *Service
	sources []Source
	input   *recv.Input
	alarm   work.Alarm

	mu sync.Mutex
	request
	pause   time.Duration
	missing int             // when it last looked
	asked   map[string]bool // the nodes that may answer, whose links it keeps up until it rests
	unheard map[string]bool // of an inquiry; nil before that
	resting bool
}

// A Wish is what an input is to read.
type Wish struct {
	Exchange string
	Attempt  uint64
	Consumer int
	Sources  []Source // for the producers from First on
	First    int
	All      bool // they are meant to be all that the exchange has
}

// NewAsker returns an asker that has yet to start. Its input is to be opened as subtask Alias.
func (s *Service) NewAsker(wish Wish) *Asker {
	a := &Asker{service: s, sources: wish.Sources, pause: firstRetry, missing: len(wish.Sources), asked: map[string]bool{}}
	a.request = request{
		Exchange: wish.Exchange, Attempt: wish.Attempt, Consumer: wish.Consumer, Alias: firstAlias + int(s.cfg.Random()%firstAlias),
		Sources: span{First: wish.First, Count: len(wish.Sources), All: wish.All},
	}
	return a
}

// Start begins to ask. The asker must be closed after the input.
func (a *Asker) Start(input *recv.Input) {
	s := a.service
	a.input, a.alarm.Task = input, work.Func(a.ask)
	for _, source := range a.sources {
		a.watch(source.Node)
	}
	s.askersMu.Lock()
	s.askers[a.Alias] = a
	s.askersMu.Unlock()
	w := s.node.Clock.Begin()
	defer w.Finish()
	a.ask(w)
}

func (s *Service) asker(alias int) *Asker {
	s.askersMu.Lock()
	defer s.askersMu.Unlock()
	return s.askers[alias]
}

// Consumer returns the subtask by which an input's user knows it.
func (s *Service) Consumer(subtask int) int {
	if a := s.asker(subtask); a != nil {
		return a.Consumer
	}
	return subtask
}

// Close forgets the input. It may be called again.
func (a *Asker) Close() {
	a.mu.Lock()
	a.rest()
	a.mu.Unlock()
	s := a.service
	s.askersMu.Lock()
	defer s.askersMu.Unlock()
	delete(s.askers, a.Alias)
}

// watch gives the node's link a reason to dial.
func (a *Asker) watch(node string) {
	if !a.asked[node] {
		a.asked[node] = true
		a.service.node.Links.Watch(node, 1)
	}
}

func (a *Asker) rest() {
	if a.resting {
		return
	}
	a.resting = true
	a.alarm.Stop()
	for node := range a.asked {
		a.service.node.Links.Watch(node, -1)
	}
}

// ask repeats what is still wanted, unless the producers are still coming. While they do, the input's
// OpenTimeout starts anew, so that it is never spent on waiting for a busy node.
func (a *Asker) ask(w *work.List) {
	missing := a.input.Missing()
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.resting || len(missing) == 0:
		a.rest()
		return
	case len(missing) < a.missing:
		a.missing, a.pause = len(missing), firstRetry
		a.input.Extend(w.Now)
	default:
		a.send(w, missing)
	}
	a.alarm.Set(w, w.Now+a.pause)
	a.pause = min(2*a.pause, lastRetry)
}

func (a *Asker) send(w *work.List, missing []int) {
	core := a.service.node
	note := func(to string, r request) {
		w.Do(work.Func(func(*work.List) { core.Note(to, r.encode()) }))
	}
	maps.DeleteFunc(a.unheard, func(node string, _ bool) bool {
		l := core.Links.Existing(node)
		return l != nil && l.OutOfReach()
	})
	for _, node := range slices.Sorted(maps.Keys(a.unheard)) {
		note(node, a.request)
	}
	if len(a.unheard) > 0 {
		return
	}
	a.Inquired = a.unheard != nil
	wanted := map[string][]position{}
	for _, i := range missing {
		s := a.sources[i]
		wanted[s.Node] = append(wanted[s.Node], position{a.Sources.First + i, s.Skip})
	}
	for _, node := range slices.Sorted(maps.Keys(wanted)) {
		r := a.request
		for r.Producers = range slices.Chunk(wanted[node], maxPositions) {
			note(node, r)
		}
	}
}

// hear takes a request that has come back.
func (a *Asker) hear(from string, r *request) {
	w := a.service.node.Clock.Begin()
	defer w.Finish()
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case !a.asked[from]:
	case r.Answer == refused:
		w.Do(work.Func(func(*work.List) { a.input.Abort(r.refusal()) }))
	case a.resting:
	case r.Answer == busy:
		w.Do(work.Func(func(*work.List) { a.input.Excuse(r.refusal()) }))
	case r.Answer == inquire && a.unheard == nil:
		a.inquire()
		w.Do(a.alarm.Task)
	case r.Answer == noOthers && a.unheard[from]:
		delete(a.unheard, from)
		if len(a.unheard) == 0 {
			w.Do(a.alarm.Task)
		}
	}
}

// inquire lists the nodes that are known here and are no source. Only a node can tell whether it keeps
// something for the consumer.
func (a *Asker) inquire() {
	s := a.service
	known := append(s.cfg.Peers(), s.cfg.Name)
	for _, l := range s.node.Links.Links() {
		known = append(known, l.Name())
	}
	a.unheard, a.pause = map[string]bool{}, firstRetry
	for _, node := range known {
		if !a.asked[node] {
			a.unheard[node] = true
			a.watch(node)
		}
	}
}
