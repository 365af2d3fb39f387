package driver

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/proxy"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

// links stands a proxy on each way from one node to another, if the workload
// needs any. Once play has been called, it owns the fields until it returns.
type links struct {
	*scenario.Workload
	proxies []*proxy.Proxy
	played  linkLog
}

// A linkLog is what the faults really did.
type linkLog struct {
	cuts          []time.Duration // those that found a connection
	stalls, flips int
}

func (l *links) healthy() proxy.Faults {
	return proxy.Faults{Delay: l.RTT / 2, Bandwidth: int64(l.Bandwidth)}
}

// routes returns the addresses that a node dials.
func (l *links) routes(from string, addrs map[string]string) (map[string]string, error) {
	peers := map[string]string{}
	for _, to := range l.SendsTo(from) {
		if peers[to] = addrs[to]; !l.Proxied() {
			continue
		}
		p, err := proxy.Start(addrs[to], l.healthy())
		if err != nil {
			return nil, err
		}
		l.proxies, peers[to] = append(l.proxies, p), p.Addr()
	}
	return peers, nil
}

// play strikes every link with each fault at its time.
func (l *links) play(ctx context.Context, clock measure.Clock) error {
	// A fault that lasts is followed by its end, which has the opposite sign.
	type change struct {
		at   time.Duration
		do   string
		sign int
	}
	var changes []change
	for _, f := range l.Schedule(scenario.LinkFaults...) {
		if changes = append(changes, change{f.At, f.Do, 1}); f.For > 0 {
			changes = append(changes, change{min(f.At+f.For, l.End()), f.Do, -1})
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })

	begun := map[string]int{} // less those that have ended
	flips := map[*proxy.Proxy]int64{}
	for _, c := range changes {
		if clock.SleepUntil(ctx, c.at) != nil {
			break
		}
		begun[c.do] += c.sign
		state := l.healthy()
		state.Stall, state.Discard = begun[scenario.DoStall] > 0, begun[scenario.DoDiscard] > 0
		now, cut := clock.Now(), 0
		for _, p := range l.proxies {
			switch c.do {
			case scenario.DoCut:
				cut += p.Cut()
			case scenario.DoFlip:
				// Flips that piled up while a link was down would spoil one handshake
				// after another, long after their time.
				if n := flips[p]; p.Stats().Flipped == n {
					p.Flip([]proxy.Direction{proxy.Forward, proxy.Backward}[n%2])
					flips[p]++
				}
			default:
				if err := p.Set(state); err != nil {
					return err
				}
			}
		}
		if cut > 0 {
			l.played.cuts = append(l.played.cuts, now)
		}
		if c.do == scenario.DoStall && c.sign > 0 {
			l.played.stalls++
		}
	}
	return nil
}

func (l *links) log() linkLog {
	log := l.played
	for _, p := range l.proxies {
		log.flips += int(p.Stats().Flipped)
	}
	return log
}

func (l *links) close() {
	for _, p := range l.proxies {
		p.Close()
	}
}
