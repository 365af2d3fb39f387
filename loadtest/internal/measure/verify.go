package measure

import (
	"cmp"
	"math/bits"
	"slices"
)

// A Tally sums up records, in constant space and a few instructions each. It does
// not depend on their order, so tallies can be merged and compared with that of
// the records sent.
type Tally struct{ Count, Digest uint64 }

// Add counts a record.
func (t *Tally) Add(id ID, size int) {
	t.Count++
	// Folding a wide product is not linear, so that a loss and a repeat, or
	// several, do not cancel.
	hi, lo := bits.Mul64(uint64(id)^0x9e3779b97f4a7c15, uint64(id)^0xd1b54a32d192ed03)
	t.Digest += hi ^ lo + uint64(size)
}

// Merge adds the records of another tally.
func (t *Tally) Merge(other Tally) {
	t.Count += other.Count
	t.Digest += other.Digest
}

// An Order follows the channels of one consumer. It has, by producer, the ID after
// that of its latest record. That word is all that a load test keeps for a pair.
type Order []ID

// Follows notes a record, and reports whether it is later than its producer's last.
func (o Order) Follows(id ID) bool {
	next := &o[id.Producer()]
	ok := id >= *next
	*next = id + 1
	return ok
}

// Outside counts the producers that were heard from and are not from first to end-1.
func (o Order) Outside(first, end int) (n uint64) {
	for producer, next := range o {
		if next != 0 && (producer < first || producer >= end) {
			n++
		}
	}
	return n
}

// A Verdict counts what went wrong. From tallies the counts are lower bounds,
// but all are zero only if nothing did, barring a collision of 64-bit digests.
type Verdict struct {
	Lost, Repeated, Reordered uint64
	// Damaged counts records that were not as sent, or came to the wrong consumer.
	Damaged uint64
}

// Compare adds the differences between what should have arrived and what did.
func (v *Verdict) Compare(want, got Tally) {
	switch {
	case got.Count < want.Count:
		v.Lost += want.Count - got.Count
	case got.Count > want.Count:
		v.Repeated += got.Count - want.Count
	case got.Digest != want.Digest:
		v.Damaged++
	}
}

// A Span is the records from First up to, but not including, End.
type Span struct{ First, End ID }

// Spans lists records exactly, for when repeats are allowed and could hide a
// loss from a Tally.
type Spans []Span

// Add notes a record.
func (s *Spans) Add(id ID) {
	if n := len(*s); n > 0 && (*s)[n-1].End == id {
		(*s)[n-1].End++
		return
	}
	*s = append(*s, Span{id, id + 1})
}

// CompareSpans adds the differences between the records sent, of which sent has
// each producer's count, and those in got, which it sorts.
func (v *Verdict) CompareSpans(sent []uint64, got Spans) {
	slices.SortFunc(got, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	var distinct uint64
	var covered ID
	for _, s := range got {
		p := s.First.Producer()
		if p >= len(sent) || s.End > FirstID(p)+ID(sent[p]) {
			v.Damaged += uint64(s.End - s.First)
			continue
		}
		fresh := uint64(max(s.End, covered) - max(s.First, covered))
		distinct += fresh
		v.Repeated += uint64(s.End-s.First) - fresh
		covered = max(covered, s.End)
	}
	for _, n := range sent {
		v.Lost += n
	}
	v.Lost -= distinct
}
