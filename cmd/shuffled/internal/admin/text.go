package admin

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

// Printable returns s with Go escapes in place of whatever a terminal or a
// browser would not show as itself: control characters, marks that reorder text,
// and bytes that are not UTF-8. It leaves its own results as they are.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// shorten cuts UTF-8 text down to at most limit bytes.
func shorten(s string, limit int) string {
	const more = "…"
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len(more)], "") + more
}

// tidy makes text from elsewhere printable, in at most limit bytes.
func tidy(s string, limit int) string { return shorten(Printable(s[:min(len(s), limit+1)]), limit) }

// reasonOf returns an error as one line.
func reasonOf(err error) string {
	return tidy(strings.ReplaceAll(config.InSettings(err.Error()), "\n", "; "), maxReason)
}

func span(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	if d < time.Second {
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func percent(share float64) string { return strconv.FormatFloat(100*share, 'f', 0, 64) + "%" }
