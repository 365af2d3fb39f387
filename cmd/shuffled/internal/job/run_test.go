package job

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
)

type silence struct{}

func (silence) Warn(string)                   {}
func (silence) MapStderr(string, []byte)      {}
func (silence) Stderr(int, []byte)            {}
func (silence) Follow(func() sender.Progress) {}

func BenchmarkRun(b *testing.B) {
	const rows = 2_000_000
	table := bytes.NewBuffer(make([]byte, 0, rows*100))
	table.WriteString("id,user,text\n")
	for i := range rows {
		fmt.Fprintf(table, "%08d,user%06d,%074d\n", i, i*7919%100_000, i)
	}
	path := filepath.Join(b.TempDir(), "rows.csv")
	if err := os.WriteFile(path, table.Bytes(), 0o644); err != nil {
		b.Fatal(err)
	}
	out, acked := filepath.Join(b.TempDir(), "out"), config.Exchange{Ack: config.AckLine, Exec: []string{"cat"}}
	ordered := acked
	ordered.KeepOrder = true
	// A journal is to cost under 10%: compare each resume with its output.
	for name, o := range map[string]sender.Options{
		"load": {Exchange: &config.Exchange{Format: "lines", SkipRows: 1, Exec: []string{"wc", "-l"}}},
		"key":  {Exchange: &config.Exchange{Key: "user", Exec: []string{"wc", "-l"}}},
		"ack":  {Exchange: &acked},

		"output":         {Exchange: &acked, Output: out},
		"resume":         {Exchange: &acked, Output: out, Resume: true},
		"ordered-output": {Exchange: &ordered, Output: out},
		"ordered-resume": {Exchange: &ordered, Output: out, Resume: true},
	} {
		b.Run(name, func(b *testing.B) {
			if err := o.Exchange.Validate(); err != nil {
				b.Fatal(err)
			}
			o.Files, o.Stdout, o.Console = []string{path}, io.Discard, silence{}
			b.SetBytes(int64(table.Len()))
			for b.Loop() {
				if c, err := Run(b.Context(), Layout{Workers: 4, Memory: config.DefaultMemory}, o); err != nil || c.Done != rows {
					b.Fatal(c, err)
				}
			}
		})
	}
}
