package admin

import (
	"context"
	"sync"
	"time"
)

// A node that has exited refuses connections, whether it was drained or has crashed.
// So it tells the others when it is drained, and again when it starts.

// announceTimeout is how long a node that does not listen can keep a drained one up.
const announceTimeout = time.Second

// A word is what a node said of itself, and how long ago.
type word struct {
	State State   `json:"state"`
	Ago   float64 `json:"ago_seconds"`
}

type heardWord struct {
	state State
	at    time.Time
}

// SayStarted tells the other nodes that this one is up, without waiting for them.
func (m *Monitor) SayStarted() { m.tasks.Go(func() { m.announce(Ready) }) }

// SayDrained tells the other nodes that this one is about to exit in good order.
func (m *Monitor) SayDrained() { m.announce(Drained) }

func (m *Monitor) announce(state State) {
	var told sync.WaitGroup
	for name := range m.cfg.Load().Nodes {
		if name == m.node.Name() {
			continue
		}
		told.Go(func() {
			ctx, fail := context.WithCancelCause(m.ctx)
			defer fail(nil)
			go func() { fail(m.caller.watchLink(ctx, name, announceTimeout)) }()
			if err := m.caller.tell(ctx, toInbox(name), message{Protocol: protocol, State: state}); err != nil {
				m.log.Debug("cannot tell another node of this one's state", "to", name, "cause", err)
			}
		})
	}
	told.Wait()
}

func (m *Monitor) hearWord(from string, state State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cfg.Load().Nodes[from] != nil {
		m.words[from] = heardWord{state, time.Now()}
	}
}

func (m *Monitor) lastWords() map[string]word {
	words := map[string]word{}
	for name, w := range m.words {
		words[name] = word{w.state, time.Since(w.at).Seconds()}
	}
	return words
}

// wasDrained goes by the latest word that any node has had of this one.
func wasDrained(name string, answers []snapshot) bool {
	var latest *word
	for _, s := range answers {
		if w, heard := s.Words[name]; heard && (latest == nil || w.Ago < latest.Ago) {
			latest = &w
		}
	}
	return latest != nil && latest.State == Drained
}
