package dispatch

import (
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// HeadStart makes what is left of [wire.HeadStart] available, and returns that.
func (b *Batch) HeadStart(a *Account) (records uint64) {
	spent := a.ledger.Spent().Records
	if spent >= wire.HeadStart || b.Version < wire.V2 {
		return 0
	}
	a.ledger.Grant(a.ledger.Epoch(), credit.Amount{Records: wire.HeadStart})
	return wire.HeadStart - spent
}
