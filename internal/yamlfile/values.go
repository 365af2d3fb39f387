package yamlfile

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A Size is a number of bytes, written as 4096, 64MiB or 1.5GB. It also serves
// as the value of a command-line flag.
type Size int64

// Set parses text into s.
func (s *Size) Set(text string) error {
	n, err := humanize.ParseBytes(strings.TrimSpace(text))
	// The library drops commas, and would read 1,5GiB as 15GiB.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return fmt.Errorf("expected a size such as 64MiB or 1.5GB, but found %.60q", text)
	}
	*s = Size(n)
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error { return s.Set(string(text)) }

// Type names the kind of value in a flag's help.
func (*Size) Type() string { return "size" }

// String is exact, so that a size in a message can be pasted into a file.
func (s Size) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for s != 0 && s%1024 == 0 && len(units) > 1 {
		s, units = s/1024, units[1:]
	}
	return strconv.FormatInt(int64(s), 10) + units[0]
}

// parseDuration reads a length of time that is not negative, written as 30s or 1m30s.
func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("expected a duration such as 30s or 250ms, but found %.60q", text)
	}
	return d, nil
}
