package recv

import (
	"fmt"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// Audit checks that each running total agrees with what it counts, and that the input's
// memory is within its bound. The simulation calls it between events.
func (in *Input) Audit() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.over() {
		return nil
	}
	var open, unsettled, atBarrier, aside, outstanding, holding int
	queued := map[*account]uint64{}
	for it := range in.items {
		switch {
		case it.lent:
		case it.aside:
			aside += int(it.cost.Bytes)
		default:
			queued[it.account] += it.cost.Bytes
			outstanding += int(it.cost.Bytes)
		}
	}
	for ch := range in.channels {
		unsettled++
		if ch.inStream() {
			open++
		}
		if ch.stops&aligned != 0 {
			atBarrier++
		}
		if s := ch.siding; s != nil && s.queue.Len() > 0 {
			holding++
			if !ch.blocked() && ch.listed&inResumed == 0 {
				return fmt.Errorf("the channel from %s has something aside, and no turn", ch.origin.From)
			}
		}
	}
	for _, a := range in.accounts {
		outstanding += int(a.Ledger.Available().Bytes)
		if a.Ledger.Spent().Bytes-a.Released().Bytes != queued[a] {
			return fmt.Errorf("an account has spent %v and released %v, with %d bytes queued", a.Ledger.Spent(), a.Released(), queued[a])
		}
	}
	kept, found := [...]int{in.open, in.unsettled, in.barriers.Stopped(), int(in.asideBytes), int(in.lender.Outstanding())}, [...]int{open, unsettled, atBarrier, aside, outstanding}
	if kept != found {
		return fmt.Errorf("the open, unsettled and aligned channels, and the bytes aside and outstanding are kept as %v, and are %v", kept, found)
	}
	if err := in.auditLoans(); err != nil {
		return err
	}
	// Beyond what memory was there for, each account and each held channel may have a frame.
	if most := (in.mostReserved/2 + 2 + len(in.accounts) + holding) * in.env.BufferSize; outstanding+aside > most+holding*int(wire.DataCost(0))*64 {
		return fmt.Errorf("%d bytes are outstanding and %d aside, where %d may be", outstanding, aside, most)
	}
	return nil
}

func (in *Input) auditLoans() error {
	var lent uint64
	for it := range in.items {
		if it.lent {
			lent += it.cost.Bytes
		}
	}
	for i := range in.markers.Len() {
		lent += in.markers.At(i).item().cost.Bytes
	}
	arrived := 0
	for ch := range in.channels {
		if ch.siding != nil {
			lent += ch.siding.promised
		}
		if ch.stage == reading && (ch.barriers > 0 || ch.arrival > arriving) {
			arrived++
		}
	}
	if lent != in.lent || arrived != in.arrived {
		return fmt.Errorf("%d bytes lent and %d channels arrived are kept as %d and %d", lent, arrived, in.lent, in.arrived)
	}
	return nil
}
