package sorter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type pair struct{ key, record []byte }

// shapes make keys that stress different parts of the sort.
var shapes = map[string]func(r *rand.Rand) []byte{
	"few":      func(r *rand.Rand) []byte { return []byte("ab"[:r.IntN(3)]) },
	"users":    func(r *rand.Rand) []byte { return fmt.Appendf(nil, "user-%07d\x00%d", r.IntN(300), r.IntN(1000)) },
	"extremes": func(r *rand.Rand) []byte { return randomKey(r, "\x00\xff", 20) },
	"high":     func(r *rand.Rand) []byte { return bytes.Repeat([]byte{0xff}, r.IntN(40)) },
	"long":     func(r *rand.Rand) []byte { return append(bytes.Repeat([]byte{'x'}, 200), randomKey(r, "abc", 9)...) },
}

func randomKey(r *rand.Rand, letters string, longest int) (key []byte) {
	for range r.IntN(longest + 1) {
		key = append(key, letters[r.IntN(len(letters))])
	}
	return key
}

// check compares a Sorter with the standard library's stable sort, and returns its number of runs.
func check(t *testing.T, pairs []pair, memory int64) (runs int) {
	t.Helper()
	dir := t.TempDir()
	s := New(NewBudget(memory), dir)
	defer s.Close()
	for chunk := range slices.Chunk(pairs, 37) {
		var entries []byte
		for _, p := range chunk {
			entries = AppendEntry(entries, p.key, p.record)
		}
		if err := s.Add(entries); err != nil {
			t.Fatal(err)
		}
	}
	if s.file != nil {
		runs = len(s.file.runs)
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("a kill would leave %v behind: %v", left, err)
	}
	var got, want []byte
	if err := s.Emit(t.Context(), func(b []byte) error {
		if got = append(got, b...); b[len(b)-1] != '\n' {
			t.Error("a piece ends within a record")
		}
		return nil
	}, nil); err != nil {
		t.Fatal(err)
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return bytes.Compare(a.key, b.key) })
	for _, p := range pairs {
		want = append(want, p.record...)
	}
	if !bytes.Equal(got, want) {
		t.Errorf("%d records in %d runs are not in stable order", len(pairs), runs)
	}
	return runs
}

func TestOrderIsStableInMemoryAndOnDisk(t *testing.T) {
	for name, key := range shapes {
		for _, count := range []int{0, 1, 30, 500, 15000} {
			t.Run(fmt.Sprint(name, count), func(t *testing.T) {
				r := rand.New(rand.NewPCG(1, uint64(count)))
				pairs := make([]pair, count)
				for i := range pairs {
					pairs[i] = pair{key(r), fmt.Appendf(nil, "%*d\n", r.IntN(150), i)}
				}
				if runs := check(t, pairs, minMemory); runs > 0 != (count == 15000) {
					t.Errorf("it wrote %d runs", runs)
				}
			})
		}
	}
}

func TestManyRunsAndRecordsLargerThanMemory(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	pairs := make([]pair, 3000)
	for i := range pairs {
		size := 4000
		if i%700 == 0 {
			size = 2 * minMemory
		}
		pairs[i] = pair{shapes["users"](r), fmt.Appendf(bytes.Repeat([]byte{' '}, size), "%d\n", i)}
	}
	if runs := check(t, pairs, minMemory); runs <= minMemory/minRead {
		t.Errorf("%d runs need only one merge", runs)
	}
}

func TestSortersShareTheirBudget(t *testing.T) {
	const size = 8 * minMemory
	budget, entries := NewBudget(size), bytes.Repeat(AppendEntry(nil, []byte("k"), make([]byte, 1000)), 1500)
	var sorters []*Sorter
	for range 4 {
		s := New(budget, t.TempDir())
		defer s.Close()
		sorters = append(sorters, s)
		for _, s := range sorters {
			if err := s.Add(entries); err != nil {
				t.Fatal(err)
			}
		}
		held := 0
		for _, s := range sorters {
			held += len(s.batch.memory)
		}
		if held > size || held < size*9/10 {
			t.Errorf("%d sorters hold %d bytes of %d", len(sorters), held, size)
		}
	}
}

func TestFailuresAreNamed(t *testing.T) {
	entries := bytes.Repeat(AppendEntry(nil, []byte("k"), make([]byte, 1000)), 1000)
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := CheckDir(file); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("a file passes for a folder: %v", err)
	}

	s := New(NewBudget(0), t.TempDir())
	defer s.Close()
	for _, bad := range []string{"\x01", "\x01\x02ab", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x01a"} {
		if err := s.Add([]byte(bad)); !errors.Is(err, errMalformed) {
			t.Errorf("%q gives %v", bad, err)
		}
	}
	if err := s.Add(entries); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if err := s.Emit(ctx, func([]byte) error { cancel(); return nil }, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled merge gives %v", err)
	}
}

func TestPausesFallBetweenGroups(t *testing.T) {
	for _, memory := range []int64{0, 16 << 20} {
		s, r := New(NewBudget(memory), t.TempDir()), rand.New(rand.NewPCG(1, 1))
		defer s.Close()
		for i := range 40_000 {
			group := fmt.Sprint(r.IntN(1 + r.IntN(2)*500)) // half are in one
			if err := s.Add(AppendEntry(nil, fmt.Appendf(nil, "%s\x00%d", group, i), fmt.Appendf(nil, "%20s\n", group))); err != nil {
				t.Fatal(err)
			}
		}
		pauses, seenAt := 0, map[string]int{}
		err := s.Emit(t.Context(), func(records []byte) error {
			for group := range bytes.Lines(records) {
				if at, seen := seenAt[string(group)]; seen && at != pauses {
					t.Fatalf("a pause within group %s", group)
				}
				seenAt[string(group)] = pauses
			}
			return nil
		}, func() error { pauses++; return nil })
		if err != nil || pauses < 5 {
			t.Errorf("%d pauses: %v", pauses, err)
		}
	}
}

func TestAFullDiskIsNamed(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_RDWR, 0)
	if err != nil {
		t.Skip(err)
	}
	s := New(NewBudget(0), "")
	defer s.Close()
	s.file = &runFile{f: full, dir: "scratch"}
	err = s.Add(bytes.Repeat(AppendEntry(nil, nil, make([]byte, 1000)), 1000))
	if want := "cannot sort on disk in scratch: no space left on device"; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func FuzzAdd(f *testing.F) {
	f.Add(AppendEntry(AppendEntry(nil, []byte("b"), []byte("1\n")), []byte("a"), make([]byte, 200)))
	f.Fuzz(func(t *testing.T, entries []byte) {
		s, size := New(NewBudget(0), t.TempDir()), 0
		defer s.Close()
		if s.Add(entries) != nil {
			return
		}
		if err := s.Emit(t.Context(), func(b []byte) error { size += len(b); return nil }, nil); err != nil || size > len(entries) {
			t.Errorf("%d bytes came of %d: %v", size, len(entries), err)
		}
	})
}

func BenchmarkSort(b *testing.B) {
	const records = 2_000_000
	r := rand.New(rand.NewPCG(1, 1))
	var entries []byte
	for range records {
		entries = AppendEntry(entries, fmt.Appendf(nil, "user-%07d\x00", r.IntN(1_000_000)), make([]byte, 95))
	}
	for b.Loop() {
		s := New(NewBudget(32<<20), b.TempDir())
		if err := errors.Join(s.Add(entries), s.Emit(b.Context(), func([]byte) error { return nil }, nil)); err != nil {
			b.Fatal(err)
		}
		s.Close()
	}
	b.ReportMetric(float64(b.N)*records/b.Elapsed().Seconds()/1e6, "Mrecords/s")
}
