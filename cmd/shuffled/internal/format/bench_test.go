package format

import (
	"fmt"
	"testing"
)

// workloads are records of about 95 bytes, numbered by their one verb.
var workloads = []struct {
	name, record string
	options      Options
}{
	{"lines", "%07d 2024-05-01T12:00:00Z user-0042 GET /catalogue/items/summer 200 1234 Mozilla/5.0 (X11)\n", Options{Format: Lines, Key: "3"}},
	{"csv", "%07d,2024-05-01T12:00:00Z,user-0042,GET,/catalogue/items/summer,200,1234,Mozilla/5.0 (X11)\n", Options{Format: CSV, Key: "3", NoHeader: true}},
	{"csv-quoted", `%07d,"2024-05-01, noon","user ""42""",GET,"/catalogue/items/summer",200,1234,"Mozilla/5.0"` + "\n", Options{Format: CSV, Key: "3", NoHeader: true}},
	{"jsonl", `{"n":"%07d","at":"2024-05-01T12:00:00Z","user":{"id":"user-0042"},"path":"/catalogue/all"}` + "\n", Options{Format: JSONL, Key: "user.id"}},
}

// A loop repeats its text for ever, at the cost of one copy, as the page cache does.
type loop struct {
	text []byte
	pos  int
}

func (l *loop) Read(p []byte) (int, error) {
	n := copy(p, l.text[l.pos:])
	l.pos = (l.pos + n) % len(l.text)
	return n, nil
}

func endless(tb testing.TB, record string, o Options) *Reader {
	tb.Helper()
	src := new(loop)
	for i := range 20000 {
		src.text = fmt.Appendf(src.text, record, i)
	}
	r, err := NewReader("in", src, o)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func TestNoAllocationPerRecord(t *testing.T) {
	for _, w := range workloads {
		r := endless(t, w.record, w.options)
		allocs := testing.AllocsPerRun(3, func() {
			for range 5000 {
				if _, err := r.Next(); err != nil || len(r.Key()) != len("user-0042") {
					t.Fatalf("%s: key %q: %v", w.name, r.Key(), err)
				}
			}
		})
		equal(t, w.name+" allocations", allocs, 0)
	}
}

func BenchmarkKeyed(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			r := endless(b, w.record, w.options)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := r.Next(); err != nil || len(r.Key()) == 0 {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds()/1e6, "Mrecords/s")
		})
	}
}

func BenchmarkRuns(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			w.options.Key = "" // runs are for routes without one
			r, records := endless(b, w.record, w.options), 0
			b.ReportAllocs()
			for b.Loop() {
				_, count, err := r.NextRun(32 << 10)
				if err != nil {
					b.Fatal(err)
				}
				records += count
			}
			b.ReportMetric(float64(records)/b.Elapsed().Seconds()/1e6, "Mrecords/s")
		})
	}
}
