package send

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
	"github.com/zeebo/xxh3"
)

// A port is a trunk's place on one link. A trunk that starts over on another link has a new one.
type port struct {
	trunk  *trunk
	sender *Sender // nil if the node is closing
	again  bool    // it replaces one that was lost, and so is no reason to dial any sooner

	// The turn's.
	index            int    // in Sender.ports, plus one
	id               uint32 // zero until it is announced
	consumers        uint64 // a hash of the exchange's name and their subtasks
	line             *line
	lined, attending bool
	givenUp, removed bool
}

// trouble returns why the port's link has no connection, or nil. Anyone may call it.
func (p *port) trouble() error {
	if p.sender == nil {
		return nil
	}
	return p.sender.link.Trouble()
}

// gated reports whether the port's link lately had no room. Anyone may call it.
func (p *port) gated() bool { return p.sender != nil && p.sender.gated.Load() }

// mail is what is left for the holder of the turn.
type mail struct {
	ports   []*port
	answers []wire.Frame // their payloads lie in text
	text    []byte
	news    []stream.News
	untold  []wire.Frame // belong to no channel
	closed  work.Task    // follows the last words
}

// A Sender decides which of its outputs' frames enter a link, and in what order. Anyone may post to it.
// Whoever posts while nobody has the turn takes it, and asks the outputs for their frames one lock at a
// time. Its methods are safe for concurrent use.
type Sender struct {
	env   *Env
	link  stream.Carrier
	local bool
	job   work.Job
	alarm work.Alarm
	live  atomic.Int64 // ports
	gated atomic.Bool

	mu   sync.Mutex
	mail mail

	// The turn's.
	taken     mail
	batch     batch
	met       bool
	end       *stream.News
	trickle   work.Pace
	ports     []*port
	givenUp   fifo.Queue[*port]
	attending fifo.Queue[*port]
	trunks    map[uint32]*port
	lastTrunk uint32
	wrapped   bool
	accounts  map[uint32]*account
	refusal   *wire.Abort // the last that the peer sent
	lines     map[uint64]*line
	blocked   []*line
	ring      fifo.Queue[turnTaker] // wait only for room, in turn
	untold    []wire.Frame
}

// A turnTaker is an account or a line.
type turnTaker interface{ take(b *batch) }

// NewSender returns a sender without channels. It is local if the link leads to its own node.
func NewSender(env *Env, link stream.Carrier, local bool) *Sender {
	s := &Sender{env: env, link: link, local: local, trunks: map[uint32]*port{}, accounts: map[uint32]*account{}, lines: map[uint64]*line{}}
	s.batch.sender, s.job.Round, s.alarm.Task = s, s.round, work.Func(s.job.Ask)
	return s
}

// Trunks returns how many the link carries. It takes no lock.
func (s *Sender) Trunks() int { return int(s.live.Load()) }

func (s *Sender) post(w *work.List, add func(*mail)) {
	s.mu.Lock()
	add(&s.mail)
	s.mu.Unlock()
	s.job.Ask(w)
}

// Tell sends a frame that belongs to no channel, once the link has room. It is lost if too many follow it
// before that.
func (s *Sender) Tell(w *work.List, f wire.Frame) {
	s.post(w, func(m *mail) { m.untold = append(m.untold, f) })
}

// Close sends the last words of every output, and then runs a task.
func (s *Sender) Close(w *work.List, then work.Task) { s.post(w, func(m *mail) { m.closed = then }) }

// Hear takes news of the link.
func (s *Sender) Hear(w *work.List, n stream.News) {
	if n.Kind == stream.Room {
		s.job.Ask(w)
	} else {
		s.post(w, func(m *mail) { m.news = append(m.news, n) })
	}
}

// round deals with the mail and fills the link. It reports whether more could go at once.
func (s *Sender) round(w *work.List) bool {
	s.mu.Lock()
	s.mail, s.taken = s.taken, s.mail
	s.mu.Unlock()
	m, b := &s.taken, &s.batch

	b.begin(w, s.link.Ask())
	s.admit(w, m.ports)
	if b.state.Met && !s.met {
		s.met = true
		for _, p := range s.ports {
			b.attend(p)
		}
	}
	// The peer's last answers come before the news that it has gone.
	if err := s.readAnswers(b, m); err != nil {
		s.link.Violate(w, err)
	}
	s.passOn(w, m.news)
	if s.end != nil {
		s.bury(w)
	} else {
		s.tell(b, m)
		s.fill(b)
	}
	state := b.end()
	if gated := state.Room == 0; gated != s.gated.Load() {
		s.gated.Store(gated)
	}
	if m.closed != nil {
		w.Do(m.closed)
	}
	clear(m.ports)
	*m = mail{ports: m.ports[:0], answers: m.answers[:0], text: m.text[:0]}
	return state.Room > 0 && s.ring.Len()+len(s.untold) > 0
}

// admit has the ports that were posted attended to, and enters those that are new.
func (s *Sender) admit(w *work.List, posted []*port) {
	for _, p := range posted {
		if p.index == 0 && !p.removed {
			s.ports = append(s.ports, p)
			p.index = len(s.ports)
			s.live.Add(1)
			if !p.again && p.trouble() != nil {
				s.link.Dial(w)
			}
		}
		s.batch.attend(p)
	}
}

func (s *Sender) passOn(w *work.List, news []stream.News) {
	for _, n := range news {
		if n.Kind >= stream.Over {
			s.end = &n
			return
		}
		for _, p := range slices.Clone(s.ports) {
			p.hear(w, n)
		}
	}
}

// bury tells every port that the link has ended.
func (s *Sender) bury(w *work.List) {
	for len(s.ports) > 0 {
		p := s.ports[len(s.ports)-1]
		s.remove(p)
		p.hear(w, *s.end)
	}
	s.attending, s.ring, s.blocked, s.untold = fifo.Queue[*port]{}, fifo.Queue[turnTaker]{}, nil, nil
	clear(s.accounts)
}

// announce numbers a trunk, and sends its Open frame.
func (s *Sender) announce(b *batch, p *port, m wire.Open) {
	for p.id == 0 || s.trunks[p.id] != nil {
		s.lastTrunk++
		p.id, s.wrapped = s.lastTrunk, s.wrapped || s.lastTrunk == 0
	}
	f := m.Frame(p.id)
	s.trunks[p.id], p.consumers = p, xxh3.Hash(f.Payload)
	b.add(f)
}

// giveUp is remove for a trunk that could not yet be announced. It is attended to again if the peer is met
// soon, but is no reason to go on dialling.
func (s *Sender) giveUp(p *port) {
	if p.givenUp {
		return
	}
	p.givenUp = true
	s.live.Add(-1)
	s.givenUp.Push(p)
	if s.givenUp.Len() > maxUntold {
		s.remove(s.givenUp.Pop())
	}
}

// remove forgets a trunk whose channels are all over.
func (s *Sender) remove(p *port) {
	if p.removed {
		return
	}
	last := len(s.ports) - 1
	s.ports[p.index-1], s.ports[last].index = s.ports[last], p.index
	s.ports[last], s.ports = nil, s.ports[:last]
	p.removed = true
	if !p.givenUp {
		s.live.Add(-1)
	}
	delete(s.trunks, p.id)
	if l := p.line; l != nil {
		l.users--
		if l.users == 0 {
			delete(s.lines, p.consumers)
		}
	}
}

// tell sends the frames that belong to no channel. Aborts go whether or not there is room.
func (s *Sender) tell(b *batch, m *mail) {
	if len(s.untold)+len(m.untold) == 0 {
		return
	}
	var still []wire.Frame
	for _, f := range slices.Concat(s.untold, m.untold) {
		if s.met && (b.state.Room > 0 || f.Kind == wire.KindAbort) {
			b.add(f)
		} else {
			still = append(still, f)
		}
	}
	s.untold = still[max(0, len(still)-maxUntold):]
}

// fill serves those that have been waiting before those that have just come.
func (s *Sender) fill(b *batch) {
	s.unblock(b.w)
	for {
		switch {
		case b.room > 0 && s.ring.Len() > 0:
			s.ring.Pop().take(b)
		case s.attending.Len() > 0:
			p := s.attending.Pop()
			p.attending = false
			if !p.removed {
				p.attend(b)
			}
		default:
			return
		}
	}
}
