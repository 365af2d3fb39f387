package job

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/shuffled/shuffled/internal/cli/config"
	"github.com/shuffled/shuffled/internal/cli/job/sender"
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
	for name, e := range map[string]config.Exchange{
		"load": {Format: "lines", SkipRows: 1, Exec: []string{"wc", "-l"}},
		"key":  {Key: "user", Exec: []string{"wc", "-l"}},
		"ack":  {Ack: config.AckLine, Exec: []string{"cat"}},
	} {
		b.Run(name, func(b *testing.B) {
			if err := e.Validate(); err != nil {
				b.Fatal(err)
			}
			b.SetBytes(int64(table.Len()))
			for b.Loop() {
				o := sender.Options{Exchange: &e, Files: []string{path}, Stdout: io.Discard, Console: silence{}}
				if c, err := Run(b.Context(), Layout{Workers: 4, Memory: config.DefaultMemory}, o); err != nil || c.Done != rows {
					b.Fatal(c, err)
				}
			}
		})
	}
}
