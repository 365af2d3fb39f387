package align

import (
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// mergeScript plays a script on lanes a and b. A word is a lane, and its time or what it does. It
// returns the events that follow each word, or a dash.
func mergeScript(script string) string {
	lanes := map[byte]*Lane{'a': {}, 'b': {}}
	times := NewTimes(maps.Values(lanes))
	times.Join(lanes['a'])
	times.Join(lanes['b'])
	var said []string
	for word := range strings.FieldsSeq(script) {
		switch l := lanes[word[0]]; word[1:] {
		case ":joins":
			lanes[word[0]] = new(Lane)
			times.Join(lanes[word[0]])
		case ":leaves":
			times.Leave(l)
			delete(lanes, word[0])
		case ":idles":
			times.Idle(l)
		case ":record":
			times.Record(l)
		default:
			times.Advance(l, int64(word[1]-'0'))
		}
		events := ""
		for e := times.Next(); e != nil; e = times.Next() {
			if e.Type == wire.EventIdle {
				events += "idle"
			} else {
				events += strconv.FormatInt(e.Value, 10)
			}
		}
		said = append(said, max(events, "-"))
	}
	return strings.Join(said, " ")
}

func TestEventTimeIsTheLeastOfTheLanesThatAreNotIdleAndNeverFalls(t *testing.T) {
	for script, want := range map[string]string{
		"a5 b3 b4 b9 a7":                     "- 3 4 5 7",
		"a5 b5 a6 b6":                        "- 5 - 6",
		"a5 b3 b1 a2 b9":                     "- 3 - - 5",
		"a5 b3 b:idles a6":                   "- 3 5 6",
		"a5 b3 b:idles b:record a8 b7":       "- 3 5 - - 7",
		"a5 b3 a:idles b:idles":              "- 3 - 5idle",
		"a5 b3 b:idles a:idles a:idles":      "- 3 5 idle -",
		"a:idles b:idles a1 a:idles":         "- idle 1 idle",
		"a5 b3 b:leaves a:leaves":            "- 3 5 -",
		"a5 b5 c:joins a7 b7 c6 c:leaves":    "- 5 - - - 6 7",
		"a5 b3 a:idles b:leaves a:record a6": "- 3 - 5idle - 6",
	} {
		if got := mergeScript(script); got != want {
			t.Errorf("%q: got %q, want %q", script, got, want)
		}
	}
}
