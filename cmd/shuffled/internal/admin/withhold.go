package admin

import "net/netip"

// withhold takes out of a report what the config keeps from the admin address, where
// anybody who can connect may read it.
func (m *Monitor) withhold(c *Cluster) {
	cfg := m.cfg.Load()
	if cfg.ShowStderr {
		return // a worker may print any record there
	}
	for i := range c.Ended {
		j := &c.Ended[i]
		j.Stderr, j.Withheld = nil, len(j.Stderr) > 0
	}
	// Without TLS, whoever can reach loopback can ask the node itself.
	if cfg.ShowRecords || cfg.TLS == nil && m.onLoopback() {
		return
	}
	for i := range c.Ended {
		j := &c.Ended[i]
		j.Reason, j.ReasonWithheld = "", j.Reason != ""
	}
	for _, j := range c.Jobs {
		if k := j.Verdict.HotKey; k != nil {
			k.Key, k.Withheld = "", true
		}
		for i := range j.Senders {
			j.Senders[i].Keys = nil
		}
	}
}

func (m *Monitor) onLoopback() bool {
	bound, err := netip.ParseAddrPort(m.Addr())
	return err == nil && bound.Addr().IsLoopback()
}
