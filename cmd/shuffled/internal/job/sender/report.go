package sender

import (
	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

// report keeps the nodes told of this sender, for status, until end is given its outcome.
func (s *sender) report() (end func(error)) {
	if s.Embedded {
		return func(error) {}
	}
	if s.Exchange.Route == config.RouteKey {
		s.keys = admin.NewKeySampler(func(key []byte) int {
			_, subtask, _ := s.placement.Locate(key) // routing refuses a key that has no owner
			return subtask
		})
	}
	return admin.Report(s.node, admin.Sender{Exchange: s.Exchange, Job: s.Job, Index: s.Sender, Counts: s.tally, Keys: s.keys})
}

// tally returns the counts that any goroutine may read while the job runs.
func (s *sender) tally() (read, rejected uint64) {
	for _, p := range s.producers {
		read += p.sent.Load() + p.refused.Load()
	}
	return read, s.rejects.count.Load()
}

// key returns the current record's key, and samples it for status and for the summary.
func (p *producer) key() []byte {
	key := p.reader.Key()
	p.sample(key)
	return key
}

func (p *producer) sample(key []byte) {
	if p.unsampled--; p.unsampled < 0 {
		p.unsampled = p.sender.keys.Sample(key)
	}
	if p.shares.Wants() {
		if _, subtask, err := p.sender.placement.Locate(key); err == nil {
			p.shares.Add(key, subtask)
		}
	}
}
