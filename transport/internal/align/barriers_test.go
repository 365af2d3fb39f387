package align

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// alignScript plays a script on three lanes, and returns what follows each word. A number is a lane
// reaching that barrier, which is gated with a "g" behind it, and has data with a "d".
func alignScript(b Barriers, script string) string {
	var said []string
	for word := range strings.FieldsSeq(script) {
		switch word {
		case "withdraw":
			b.Withdraw()
		case "restart":
			b.Restart()
		default:
			said = append(said, reachWord(&b, word))
		}
		if e := b.Aligned(3); e != nil {
			said = append(said, "aligned"+strconv.FormatInt(e.Value, 10))
		}
	}
	return strings.Join(said, " ")
}

func reachWord(b *Barriers, word string) string {
	e := &wire.Event{Type: wire.EventBarrier, Value: int64(word[0] - '0'), Gated: strings.HasSuffix(word, "g")}
	if strings.HasSuffix(word, "d") {
		e.Data = []byte("data")
	}
	switch v, dropped, err := b.Reach(e, fault.Endpoint{}); {
	case errors.Is(err, fault.ErrMismatch):
		return "mismatch"
	case dropped != nil:
		return "drop" + strconv.FormatInt(dropped.Value, 10)
	case v == Pass:
		return "pass"
	}
	return "stop"
}

func TestABarrierAlignsOnceEveryLaneHasReachedIt(t *testing.T) {
	for _, c := range []struct {
		elastic      bool
		script, want string
	}{
		{false, "1 1 1 2", "stop stop stop aligned1 stop"},
		{false, "1 1 2 2 2", "stop stop drop1 stop stop aligned2"},
		{false, "2 1 2 2", "stop pass stop stop aligned2"},
		{false, "1g 1g 1g", "stop stop stop aligned1"},
		{false, "1g 2", "stop mismatch"},
		{false, "2 1g", "stop mismatch"},
		{false, "1 2g", "stop drop1"},
		{false, "1 1g", "stop mismatch"},
		{false, "1d 1d 1", "stop stop mismatch"},
		{false, "1 1 withdraw 1 1", "stop stop stop stop aligned1"},
		{false, "2 withdraw 1", "stop stop"},
		{false, "2 2 2 1", "stop stop stop aligned2 stop"},
		{true, "2 2 2 1 2 3", "stop stop stop aligned2 pass pass stop"},
		{true, "2 2 2 restart 1", "stop stop stop aligned2 stop"},
	} {
		if got := alignScript(Barriers{Elastic: c.elastic}, c.script); got != c.want {
			t.Errorf("%q, elastic %v: got %q, want %q", c.script, c.elastic, got, c.want)
		}
	}
}
