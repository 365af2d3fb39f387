package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestNextKeyedAgreesWithNextAndKey(t *testing.T) {
	inRuns := 0
	cell := rapid.SampledFrom([]string{"", "a", "-", "+", "seven77", "eight888", strings.Repeat("long", 15), "é", "\xe9", "\xac", " x", "\"q,\"", "x\r"})
	rapid.Check(t, func(t *rapid.T) {
		// The first rows settle the layout.
		table := "a,b,c,d\n" + strings.Repeat("1,2,3,4\n", sampleRows)
		for _, cells := range rapid.SliceOfN(rapid.SliceOfN(cell, 1, 5), 0, 40).Draw(t, "rows") {
			table += strings.Join(cells, ",") + rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending")
		}
		options := Options{Format: CSV, Key: rapid.SampledFrom([]string{"a", "b", "d", "a,c"}).Draw(t, "key")}
		read := func(rows []Keyed) (seen []string) {
			r, err := NewReader("in", strings.NewReader(table), options)
			if err != nil {
				t.Fatal(err)
			}
			defer r.Close()
			for {
				run, count := r.NextKeyed(rows)
				start := 0
				for _, row := range rows[:count] {
					seen, start = append(seen, fmt.Sprintf("%q %q", run[start:row.End], run[row.Key:row.KeyEnd])), row.End
				}
				if inRuns += count; count > 0 {
					continue
				}
				record, err := r.Next()
				if err == nil {
					seen = append(seen, fmt.Sprintf("%q %q", record, r.Key()))
				} else if seen = append(seen, err.Error()); !errors.As(err, new(*RecordError)) {
					return append(seen, fmt.Sprint(r.nextLine))
				}
			}
		}
		if got, want := read(make([]Keyed, 7)), read(nil); !slices.Equal(got, want) {
			t.Fatalf("in runs it gives\n%s\nand one by one\n%s", got[sampleRows:], want[sampleRows:])
		}
	})
	if inRuns == 0 {
		t.Error("no row came in a run")
	}
}

func TestMasksMarkEachByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := [64]byte(rapid.SliceOfN(rapid.SampledFrom([]byte("\n\v,-\x8a\xac\x00")), 64, 64).Draw(t, "text"))
		var want [2]uint64
		for i, c := range text {
			if which := strings.IndexByte("\n,", c); which >= 0 {
				want[which] |= 1 << i
			}
		}
		for _, find := range []func(*[64]byte, uint64, uint64) (uint64, uint64){masks, portableMasks} {
			ends, commas := find(&text, '\n'*lowBits, ','*lowBits)
			equal(t, "masks", [2]uint64{ends, commas}, want)
		}
	})
}
