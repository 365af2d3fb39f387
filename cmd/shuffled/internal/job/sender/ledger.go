package sender

import (
	"maps"
	"math/bits"
	"slices"
)

// A ledger knows which of one producer's records have been answered or rejected.
// Its memory follows the records in flight, however long the oldest takes.
type ledger struct {
	next uint64            // no record from here on is settled
	open map[uint64]uint64 // a bit for each earlier one that is not, 64 to a word
}

// settleAll settles count records from first on, unless any of them already is.
func (l *ledger) settleAll(first, count uint64) bool {
	end := first + count
	for word, mask := range words(first, min(end, l.next)) {
		if l.open[word]&mask != mask {
			return false
		}
	}
	for word, mask := range words(first, min(end, l.next)) {
		l.open[word] &^= mask
		if l.open[word] == 0 {
			delete(l.open, word)
		}
	}
	for word, mask := range words(l.next, first) {
		if l.open == nil {
			l.open = map[uint64]uint64{}
		}
		l.open[word] |= mask
	}
	l.next = max(l.next, end)
	return true
}

func (l *ledger) has(id uint64) bool { return id < l.next && l.open[id/64]>>(id%64)&1 == 0 }

func (l *ledger) clone() ledger { return ledger{l.next, maps.Clone(l.open)} }

// ranges returns the first and end of each run of settled records, in order.
func (l *ledger) ranges() (settled [][2]uint64) {
	from := uint64(0)
	upTo := func(end uint64) {
		if from < end {
			settled = append(settled, [2]uint64{from, end})
		}
		from = end + 1
	}
	for _, word := range slices.Sorted(maps.Keys(l.open)) {
		for open := l.open[word]; open != 0; open &= open - 1 {
			upTo(64*word + uint64(bits.TrailingZeros64(open)))
		}
	}
	upTo(l.next)
	return settled
}

// words yields the bits from first up to end, a word at a time.
func words(first, end uint64) func(yield func(word, mask uint64) bool) {
	return func(yield func(word, mask uint64) bool) {
		for first < end {
			n := min(end-first, 64-first%64)
			if !yield(first/64, (1<<n-1)<<(first%64)) {
				return
			}
			first += n
		}
	}
}
