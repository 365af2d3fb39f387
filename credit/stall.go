package credit

import (
	"slices"
	"time"
)

// Patience returns how long a consumer may take over so many records before it counts as stalled.
func (l *Lender) Patience(records uint64) time.Duration {
	least := max(minPatience+time.Duration(l.Crowd)*crowdPatience, l.Latency)
	if records == 0 || l.recordRate.count == 0 {
		return least
	}
	return least + time.Duration(min(staleWindows*float64(records)*l.recordRate.busy/l.recordRate.count, float64(time.Hour)))
}

// Stall says whether the consumer has outlasted the lender's patience. While it has, its window is
// one record, and unspent credit is recalled. Its rate stays as it is, so one that has
// only paused goes on with its whole window.
func (l *Lender) Stall(stalled bool) {
	if l.stalled == stalled {
		return
	}
	l.stalled = stalled
	for _, a := range l.accounts {
		l.refill(a)
	}
}

// Behind reports whether the consumer has stalled, or has far more queued than its speed now warrants.
func (l *Lender) Behind() bool {
	return l.stalled || slices.ContainsFunc(l.accounts, func(a *Account) bool {
		return a.Ledger.Spent().Records-a.released.Records > l.mostRecords(a)
	})
}

// stale reports whether an account has credit that was granted at a far higher speed.
func (l *Lender) stale(a *Account) bool {
	return a.Ledger.Available().Records > staleRecords && (l.stalled || a.Ledger.Limit().Records-a.released.Records > l.mostRecords(a))
}

func (l *Lender) mostRecords(a *Account) uint64 {
	return staleWindows*l.recordWindow(a.RTT) + staleRecords
}
