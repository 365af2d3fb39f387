package host

import (
	"strings"
	"testing"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
)

func TestChunksHoldWholeRecords(t *testing.T) {
	row := "\"a\nb\"," + strings.Repeat("x", 993) + "\n"
	for _, c := range []struct {
		format      format.Format
		text        string
		size, count int
	}{
		{format.CSV, strings.Repeat(row, 40), 32_000, 32},
		{format.Lines, strings.Repeat(row, 40), 32_003, 65},
		{format.Lines, strings.Repeat("x", 40_000) + "\ny\n", 40_001, 1},
	} {
		if size, count := firstChunk(format.Dialect{Format: c.format}, []byte(c.text), 0); size != c.size || count != c.count {
			t.Errorf("%s: the chunk has %d bytes and %d records, want %d and %d", c.format, size, count, c.size, c.count)
		}
	}
}
