package sender

import (
	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/internal/hotkeys"
)

// report keeps the nodes told of this sender, for status, until end is given its outcome.
func (s *sender) report() (end func(admin.Counts, error)) {
	if s.Embedded {
		return func(admin.Counts, error) {}
	}
	if s.Exchange.Route == config.RouteKey {
		s.recentKeys = admin.NewKeySampler()
	}
	return admin.Report(s.node, admin.Sender{Exchange: s.Exchange, Job: s.Job, Index: s.Sender, Nodes: s.Nodes, Counts: s.tally, Keys: s.recentKeys})
}

// tally returns the counts that any goroutine may read while the job runs.
func (s *sender) tally() admin.Counts {
	c := admin.Counts{Done: s.done.Load(), Rejected: s.rejects.count.Load()}
	if s.Exchange.Route == config.RouteBroadcast {
		c.Done /= uint64(len(s.workers))
	}
	for _, p := range s.producers {
		c.Read += p.sent.Load() + p.refused.Load()
	}
	return c
}

// key returns the current record's key, and samples it for status and for the summary.
func (p *producer) key() []byte {
	key := p.reader.Key()
	p.sender.sample(key)
	return key
}

// sample is for the key route, which has one producer.
func (s *sender) sample(key []byte) {
	if s.allKeys.Wants() {
		s.addKey(s.allKeys, key)
	}
	if s.recentKeys != nil && s.recentKeys.Wants() {
		s.addKey(s.recentKeys, key)
	}
}

func (s *sender) addKey(to *hotkeys.Sampler, key []byte) {
	if _, subtask, err := s.placement.Locate(key); err == nil {
		to.Add(key, subtask)
	}
}
