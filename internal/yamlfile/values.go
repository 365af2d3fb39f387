package yamlfile

import (
	"errors"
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

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("expected true or false, but found %.60q", text)
}

func parseInt[T int | int64](text string) (T, error) {
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	if int64(T(n)) != n {
		err = strconv.ErrRange
	}
	return T(n), numberError("a whole number", text, err)
}

func parseFloat(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if math.IsNaN(n) || math.IsInf(n, 0) {
		err = strconv.ErrRange
	}
	return n, numberError("a number", text, err)
}

func numberError(want, text string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("%.60q is out of range", text)
	}
	return fmt.Errorf("expected %s, but found %.60q", want, text)
}
