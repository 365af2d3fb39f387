package hotkeys

import (
	"strconv"
	"strings"
	"sync"
	"testing"
)

func feed(s *Sampler, records int, key func(i int) string) (wanted int) {
	for i := range records {
		if s.Wants() {
			s.Add([]byte(key(i)), 7)
			wanted++
		}
	}
	return wanted
}

func TestTheSampleIsEvenAndCheap(t *testing.T) {
	const records = 1 << 21
	for name, hot := range map[string]func(i int) bool{
		"first": func(i int) bool { return i < records/4 }, "last": func(i int) bool { return i >= records-records/4 },
		"in a pattern": func(i int) bool { return i%4 == 1 },
	} {
		s := New(8192, 64)
		wanted := feed(s, records, func(i int) string {
			if hot(i) {
				return "hot"
			}
			return strconv.Itoa(i)
		})
		sample := s.Sample()
		top := Top(1, sample)[0]
		if top.Key != "hot" || top.Owner != 7 || top.Records < records/5 || top.Records > records*3/10 || len(sample.Picks) >= 8192 || wanted > records/25 {
			t.Errorf("with a quarter hot, %s: got %+v among %d picks, of %d wanted", name, top, len(sample.Picks), wanted)
		}
	}
}

func TestAShortStreamIsCountedExactlyAndLongKeysAreKeptApart(t *testing.T) {
	prefix, s := strings.Repeat("x", MaxKeyLen), New(8, 64)
	feed(s, 6, func(i int) string { return prefix + []string{"a", "b", "a", "", "a", "b"}[i] })
	top := Top(8, s.Take())
	for i, e := range top {
		if e.Key != prefix || e.Records != 3-i || e.Cut != (i < 2) {
			t.Errorf("entry %d is %+v", i, e)
		}
	}
	if left := s.Sample().Picks; len(top) != 3 || len(left) > 0 {
		t.Errorf("%d keys were taken, and %d left", len(top), len(left))
	}
}

func TestReadWhileAdding(t *testing.T) {
	s := New(64, 4)
	var adding sync.WaitGroup
	adding.Go(func() { feed(s, 20_000, func(int) string { return "hot" }) })
	for range 200 {
		Top(3, s.Sample())
	}
	adding.Wait()
	if top := Top(3, s.Sample()); len(top) != 1 {
		t.Errorf("got %+v", top)
	}
}
