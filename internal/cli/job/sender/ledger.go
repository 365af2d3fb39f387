package sender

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
		if l.open[word] &^= mask; l.open[word] == 0 {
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
