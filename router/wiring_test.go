package router

import (
	"testing"

	"pgregory.net/rapid"
)

func TestPointwiseMatchesFlink(t *testing.T) {
	for _, r := range flinkRows(t, "rescale.tsv", 405) {
		if first, end := Pointwise(r.int(2), r.int(0), r.int(1)); first != r.int(3) || end-1 != r.int(4) {
			t.Errorf("%v: got consumers %d to %d", r, first, end-1)
		}
	}
}

func TestPointwiseEndsAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		producers, consumers := rapid.IntRange(0, 70).Draw(t, "producers"), rapid.IntRange(0, 70).Draw(t, "consumers")
		for p := -1; p <= producers; p++ {
			for c := -1; c <= consumers; c++ {
				firstC, endC := Pointwise(p, producers, consumers)
				firstP, endP := PointwiseProducers(c, producers, consumers)
				if (firstC <= c && c < endC) != (firstP <= p && p < endP) {
					t.Fatalf("producer %d feeds [%d, %d), but consumer %d is fed by [%d, %d)", p, firstC, endC, c, firstP, endP)
				}
				if 0 <= p && p < producers && 0 <= c && c < consumers && (firstC >= endC || firstP >= endP) {
					t.Fatalf("producer %d or consumer %d is left unwired", p, c)
				}
			}
		}
	})
}
