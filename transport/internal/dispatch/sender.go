package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

const (
	// borrowedRounds is how often a goroutine goes round for others before it starts one
	// to go on.
	borrowedRounds = 8
	// maxGivenUp bounds the trunks that were given up before the peer was ever met, and are
	// kept to tell it so.
	maxGivenUp = 1024
)

// A Source is the producer's end of a trunk. Its methods are called by the holder of the
// turn, with no lock held, and must ignore a port that is no longer theirs.
type Source interface {
	// Sender returns where the trunk is to be posted, or nil if the node is closing.
	Sender(w *work.List) *Sender
	// Attend sends whatever has come up since the port was last posted.
	Attend(b *Batch, p *Port)
	// Pull is the trunk's turn in its exchange's line.
	Pull(b *Batch, p *Port) Pulled
	// Serve is a channel's turn at its account.
	Serve(b *Batch, p *Port, slot uint16)
	// Mark takes the consumer's word. An error cuts the peer off.
	Mark(b *Batch, p *Port, m *Mark, joins *Account) error
	// Hear takes news of the link. After its end the port is of no more use.
	Hear(w *work.List, p *Port, n stream.News)
}

// A Port is a trunk's place on one link. Running it posts it.
type Port struct {
	Source Source
	Again  bool // it replaces one that was lost, and so is no reason to dial any sooner

	sender atomic.Pointer[Sender]
	posted bool // guarded by the sender's mu

	// The turn's.
	index            int      // in Sender.ports, plus one
	id               uint32   // zero until it is opened
	ids              []uint32 // of each slot in version 1
	slots            int
	consumers        uint64 // a hash of the exchange's name and their subtasks
	line             *line
	lined, attending bool
	givenUp, removed bool
}

// Run has the trunk attended to.
func (p *Port) Run(w *work.List) {
	s := p.sender.Load()
	if s == nil {
		if s = p.Source.Sender(w); s == nil {
			p.Source.Hear(w, p, stream.News{Kind: stream.Over, Err: fault.ErrNodeClosed})
			return
		}
		p.sender.CompareAndSwap(nil, s)
		s = p.sender.Load()
	}
	s.mu.Lock()
	if !p.posted {
		p.posted, s.mail.ports = true, append(s.mail.ports, p)
	}
	s.mu.Unlock()
	s.kick(w)
}

// Trouble returns why the port's link has no connection, or nil. Anyone may call it.
func (p *Port) Trouble() error {
	if s := p.sender.Load(); s != nil {
		return s.peer.link.Trouble()
	}
	return nil
}

// Beside reports whether two ports have been posted to the same link. Anyone may call it.
func (p *Port) Beside(other *Port) bool { return p.sender.Load() == other.sender.Load() }

// Gated reports whether the port's link lately had no room. Anyone may call it.
func (p *Port) Gated() bool {
	s := p.sender.Load()
	return s != nil && s.gated.Load()
}

// mail is what is left for the holder of the turn.
type mail struct {
	ports    []*Port
	news     []stream.News
	answers  []wire.Frame // their payloads lie in text
	text     []byte
	inlets   []*Inlet // have something to report
	refusals []Mark
	aborts   []wire.AbortExchange
	notes    []Note
	owed     uint64 // bytes of credit in the reports that are awaited
	urgent   bool
}

func (m *mail) reset() {
	clear(m.ports)
	clear(m.inlets)
	clear(m.refusals)
	*m = mail{ports: m.ports[:0], answers: m.answers[:0], text: m.text[:0], inlets: m.inlets[:0], refusals: m.refusals[:0]}
}

// A Sender decides what enters a link, and in what order. Anyone may post to it. Whoever
// posts while nobody has the turn takes it, and asks the outputs and inputs for their
// frames one lock at a time.
type Sender struct {
	peer  *Peer
	turn  work.Turn
	alarm work.Alarm
	live  atomic.Int64 // ports
	gated atomic.Bool
	owes  atomic.Bool // mail.owed is not zero
	heard atomic.Bool // there are answers that nobody has been woken for

	mu      sync.Mutex
	mail    mail
	closing bool

	// The turn's.
	taken     mail
	batch     Batch
	version   wire.Version
	end       *stream.News
	left      bool
	trickle   work.Pace
	ports     []*Port
	givenUp   fifo.Queue[*Port]
	attending fifo.Queue[*Port]
	trunks    map[uint32]waiter // by number; the slot is for version 1
	lastTrunk uint32
	wrapped   bool
	accounts  map[uint32]*Account
	lines     map[uint64]*line
	blocked   []*line
	ring      fifo.Queue[turnTaker] // wait only for room, in turn
	aborts    []wire.AbortExchange
	notes     []Note
	answerer
	reporter
}

// A turnTaker is an account or a line.
type turnTaker interface{ take(b *Batch) }

func (s *Sender) init(p *Peer) {
	s.peer, s.batch.s, s.alarm.Task = p, s, work.Func(s.Hurry)
	s.trunks, s.accounts, s.lines = map[uint32]waiter{}, map[uint32]*Account{}, map[uint64]*line{}
}

func (s *Sender) post(w *work.List, add func(*mail)) {
	s.mu.Lock()
	add(&s.mail)
	s.mail.urgent = true
	s.mu.Unlock()
	s.kick(w)
}

// Hurry sends whatever was waiting for company.
func (s *Sender) Hurry(w *work.List) { s.post(w, func(*mail) {}) }

// Abort tells the peer that an exchange is given up, if it speaks version 2.
func (s *Sender) Abort(w *work.List, m wire.AbortExchange) {
	s.post(w, func(mail *mail) { mail.aborts = append(mail.aborts, m) })
}

// Close takes leave of the peer, after the last words of every input and output. It asks them
// all, since the post of one may still be on another goroutine's list.
func (s *Sender) Close(w *work.List) {
	r := &s.peer.Receiver
	r.mu.Lock()
	inlets := slices.SortedFunc(maps.Values(r.inlets), func(a, b *Inlet) int { return cmp.Compare(a.id, b.id) })
	r.mu.Unlock()
	s.post(w, func(m *mail) { m.inlets, s.closing = append(m.inlets, inlets...), true })
}

func (s *Sender) hear(w *work.List, n stream.News) {
	if n.Kind == stream.Room {
		s.kick(w)
	} else {
		s.post(w, func(m *mail) { m.news = append(m.news, n) })
	}
}

func (s *Sender) kick(w *work.List) {
	if s.turn.Take() {
		w.Do((*rounds)(s))
	}
}

// rounds is the job of the turn's holder.
type rounds Sender

func (r *rounds) Run(w *work.List) {
	s := (*Sender)(r)
	for range borrowedRounds {
		s.turn.Begin()
		if more := s.round(w); !more && s.turn.End() {
			return
		}
		w.Refresh()
	}
	w.Go(r)
}

// round deals with the mail and fills the link. It reports whether more could go at once.
func (s *Sender) round(w *work.List) bool {
	s.mu.Lock()
	s.mail, s.taken = s.taken, s.mail
	m, closing := &s.taken, s.closing
	for _, p := range m.ports {
		p.posted = false
	}
	for _, in := range m.inlets {
		in.posted = false
	}
	if m.owed > 0 {
		s.owes.Store(false)
	}
	s.mu.Unlock()
	defer m.reset()

	link, b := s.peer.link, &s.batch
	state := link.State()
	b.begin(w, state, m.urgent || m.owed > 0)
	s.admit(w, m)
	if s.version != state.Version || closing && !s.left {
		s.version = state.Version
		for _, p := range s.ports {
			b.Attend(p)
		}
	}
	// The peer's last answers come before the news that it has gone.
	if err := s.readAnswers(b, m); err != nil {
		link.Violate(w, err)
	}
	if s.passOn(w, m.news); s.end != nil {
		s.bury(w)
		b.end()
		return false
	}
	s.report(b, m, state.Congested && !closing)
	s.sendNotes(b, m.notes)
	s.fill(b)

	state = b.end()
	s.gated.Store(state.Room == 0)
	provoked := s.replied || len(m.refusals) > 0
	if s.replied = false; provoked && state.Frames > 1<<16+4*(s.peer.env.MaxTrunks+len(s.trunks)) {
		link.Violate(w, fault.Errorf(fault.ErrLimit, "it leaves %d answers unacknowledged", state.Frames))
	}
	if closing && !s.left {
		s.left = true
		link.TakeLeave(w)
	}
	return state.Room > 0 && s.ring.Len() > 0
}

// admit enters new ports.
func (s *Sender) admit(w *work.List, m *mail) {
	for _, p := range m.ports {
		if p.index == 0 && !p.removed {
			s.ports = append(s.ports, p)
			p.index = len(s.ports)
			if s.live.Add(1); !p.Again && p.Trouble() != nil {
				s.peer.link.Dial(w)
			}
		}
		s.batch.Attend(p)
	}
	s.aborts = append(s.aborts, m.aborts...)
	s.aborts = s.aborts[max(0, len(s.aborts)-maxGivenUp):]
}

func (s *Sender) passOn(w *work.List, news []stream.News) {
	for _, n := range news {
		if n.Kind >= stream.Over {
			s.end = &n
			return
		}
		for _, p := range slices.Clone(s.ports) {
			p.Source.Hear(w, p, n)
		}
	}
}

// bury tells every port that the link has ended.
func (s *Sender) bury(w *work.List) {
	for len(s.ports) > 0 {
		p := s.ports[len(s.ports)-1]
		s.remove(p)
		p.Source.Hear(w, p, *s.end)
	}
	s.attending, s.ring, s.blocked, s.deferred = fifo.Queue[*Port]{}, fifo.Queue[turnTaker]{}, nil, nil
	clear(s.accounts)
}

func (s *Sender) remove(p *Port) {
	if p.removed {
		return
	}
	last := len(s.ports) - 1
	s.ports[p.index-1], s.ports[last].index = s.ports[last], p.index
	s.ports[last], s.ports = nil, s.ports[:last]
	if p.removed = true; !p.givenUp {
		s.live.Add(-1)
	}
	delete(s.trunks, p.id)
	for _, id := range p.ids {
		delete(s.trunks, id)
		delete(s.accounts, id)
	}
	if l := p.line; l != nil {
		if l.users--; l.users == 0 {
			delete(s.lines, p.consumers)
		}
	}
}

// fill serves those that have been waiting before those that have just come.
func (s *Sender) fill(b *Batch) {
	if s.version != 0 {
		for _, m := range s.aborts {
			if s.version >= wire.V2 {
				b.control(m.Frame())
			}
		}
		s.aborts = nil
	}
	s.unblock(b)
	for {
		switch {
		case b.Room > 0 && s.ring.Len() > 0:
			s.ring.Pop().take(b)
		case s.attending.Len() > 0:
			p := s.attending.Pop()
			if p.attending = false; !p.removed {
				p.Source.Attend(b, p)
			}
		default:
			return
		}
	}
}
