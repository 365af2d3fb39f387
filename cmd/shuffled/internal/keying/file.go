package keying

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/shuffled/shuffled/internal/outfile"
	"github.com/shuffled/shuffled/router"
)

// maxFileSize has room for the largest table, indented with one owner a line.
const maxFileSize = 32 << 20

// Load reads a table file.
func Load(path string) (*router.Table, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("table: %w", err)
	}
	defer f.Close()
	text := transform.NewReader(f, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(text, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("table: %w", err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: not a key-group table: it is over %d MiB", path, maxFileSize>>20)
	}
	table := new(router.Table)
	if err := table.UnmarshalJSON(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return table, nil
}

// Save writes a table file. An earlier file is replaced whole or not at all,
// because it may be the only record of where state lies.
func Save(path string, table *router.Table) error {
	data, err := table.MarshalJSON()
	if err == nil {
		err = outfile.Replace(path, append(data, '\n'), 0o666)
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err // its path may be the temporary one
	}
	if err != nil {
		return fmt.Errorf("save table %s: %w", path, err)
	}
	return nil
}
