package hotkeys

import (
	"flag"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// Properties run on a fixed seed, so that CI is repeatable. -rapid.seed=0 explores.
func init() {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1") // cannot fail: it is a number
	}
}

func TestCountsBracketTheTruth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 16).Draw(t, "capacity")
		stream := rapid.SliceOfN(rapid.IntRange(0, 60), 50, 500).Draw(t, "stream")
		s, truth := New(capacity), map[string]uint64{}
		for _, k := range stream {
			s.Add([]byte(strconv.Itoa(k)))
			truth[strconv.Itoa(k)]++
		}
		top := s.Top(1000)
		if len(top) > capacity {
			t.Fatalf("%d entries at capacity %d", len(top), capacity)
		}
		for _, e := range top {
			if n := truth[e.Key]; n > e.Count || n < e.Count-e.Error {
				t.Fatalf("%+v was added %d times", e, n)
			}
			delete(truth, e.Key)
		}
		for key, n := range truth {
			if int(n)*capacity > len(stream) {
				t.Fatalf("lost %q, added %d times of %d", key, n, len(stream))
			}
		}
	})
}

func TestLongKeysAreCutButKeptApart(t *testing.T) {
	prefix := strings.Repeat("x", MaxKeyLen)
	s := New(8)
	for _, suffix := range []string{"a", "b", "a", "", "a", "b"} {
		s.Add([]byte(prefix + suffix))
	}
	want := []Entry{{prefix, true, 3, 0}, {prefix, true, 2, 0}, {prefix, false, 1, 0}}
	if diff := cmp.Diff(want, s.Top(8)); diff != "" {
		t.Error(diff)
	}
}

func TestAddDoesNotAllocate(t *testing.T) {
	s, key := New(4), []byte{0}
	if n := testing.AllocsPerRun(100, func() { key[0]++; s.Add(key) }); n != 0 {
		t.Errorf("%v allocations per Add", n)
	}
}

func TestReadWhileAdding(t *testing.T) {
	s := New(8)
	var wg sync.WaitGroup
	wg.Go(func() {
		for i := range 2000 {
			s.Add([]byte("hot"))
			s.Add([]byte(strconv.Itoa(i)))
		}
	})
	for range 200 {
		s.Top(3)
	}
	wg.Wait()
	if diff := cmp.Diff([]Entry{{Key: "hot", Count: 2000}}, s.Top(1)); diff != "" {
		t.Error(diff)
	}
}
