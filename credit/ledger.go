// Package credit is flow control between producers and a consumer: the books that both ends keep
// ([Ledger]), the consumer's grants ([Lender]), and the bounds on what waits at a producer
// ([Backlog]). Credit is the consumer's word on how much more may be sent. The package has no
// goroutines, locks or clocks, and never sees the data that it counts.
//
// Credit has two dimensions. Bytes are backed by the consumer's memory. Records
// bound its queue in time. Limits are absolute ("up to N since the start"), so a
// repeated or overtaken grant does no harm. Grants are made in numbered periods,
// called epochs. Unused credit comes back only when the producer ends an epoch,
// which voids every grant made in it.
//
// The zero value of each type is ready to use. None is safe for concurrent use.
package credit

import (
	"errors"
	"fmt"
)

// ErrOverrun means that more was sent than had been granted.
var ErrOverrun = errors.New("credit overrun")

// An Amount is a quantity of credit, or a position in a channel.
type Amount struct {
	Bytes, Records uint64
}

// Plus returns the sum of two amounts.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Bytes + b.Bytes, a.Records + b.Records} }

// Minus returns what is left of a without b.
func (a Amount) Minus(b Amount) Amount { return Amount{a.Bytes - b.Bytes, a.Records - b.Records} }

// A Ledger is one end's account of a channel. Both ends make the same entries:
// the consumer grants and then tells the producer, and the producer spends or
// ends an epoch and then tells the consumer.
type Ledger struct {
	limit, spent Amount
	epoch        uint64
}

// Grant raises the limit. A grant from another epoch is void, and a limit never
// falls.
func (l *Ledger) Grant(epoch uint64, limit Amount) {
	if epoch == l.epoch {
		l.limit = Amount{max(l.limit.Bytes, limit.Bytes), max(l.limit.Records, limit.Records)}
	}
}

// Check returns an error that wraps [ErrOverrun] if a is more than is available.
func (l *Ledger) Check(a Amount) error {
	if have := l.Available(); a.Bytes > have.Bytes || a.Records > have.Records {
		return fmt.Errorf("%w: %d bytes in %d records against credit for %d in %d",
			ErrOverrun, a.Bytes, a.Records, have.Bytes, have.Records)
	}
	return nil
}

// Spend uses up credit, or returns the error of Check and changes nothing.
func (l *Ledger) Spend(a Amount) error {
	if l.TrySpend(a) {
		return nil
	}
	return l.Check(a)
}

// TrySpend is Spend for a caller that expects to run out.
func (l *Ledger) TrySpend(a Amount) bool {
	if l.limit.Bytes-l.spent.Bytes < a.Bytes || l.limit.Records-l.spent.Records < a.Records {
		return false
	}
	l.spent = l.spent.Plus(a)
	return true
}

// EndEpoch gives up all unused credit and voids the grants still on their way.
func (l *Ledger) EndEpoch() {
	l.limit = l.spent
	l.epoch++
}

// Available returns the credit that is granted and not spent.
func (l *Ledger) Available() Amount { return l.limit.Minus(l.spent) }

// Limit returns the position up to which credit is granted.
func (l *Ledger) Limit() Amount { return l.limit }

// Spent returns the position up to which credit is used.
func (l *Ledger) Spent() Amount { return l.spent }

// Epoch returns the number of epochs that have ended.
func (l *Ledger) Epoch() uint64 { return l.epoch }
