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
		case "giveup2":
			_, err := b.Drop(2)
			said = append(said, strconv.FormatBool(err == nil))
		default:
			said = append(said, reachWord(&b, word))
		}
		if e := b.Dropped(); e != nil {
			said = append(said, "told"+strconv.FormatInt(e.Value, 10))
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
		{false, "1 1 2 2 2", "stop stop drop1 told1 stop stop aligned2"},
		{false, "2 1 2 2", "stop pass told1 stop stop aligned2"},
		{false, "1g 1g 1g", "stop stop stop aligned1"},
		{false, "1g 2", "stop mismatch"},
		{false, "2 1g", "stop mismatch"},
		{false, "1 2g", "stop drop1 told1"},
		{false, "1 1g", "stop mismatch"},
		{false, "1d 1d 1", "stop stop mismatch"},
		{false, "1 1 withdraw 1 1", "stop stop stop stop aligned1"},
		{false, "2 withdraw 1", "stop stop"},
		{false, "2 2 2 1", "stop stop stop aligned2 pass"},
		{true, "2 2 2 1 2 3", "stop stop stop aligned2 mismatch mismatch stop"},
		{true, "giveup2 2 3", "true told2 pass stop"},
		{false, "1 giveup2 2 giveup2 3 3 3", "stop true told2 pass true stop stop stop aligned3"},
		{false, "3 giveup2 3 3", "stop true told2 stop stop aligned3"},
		{false, "2g giveup2 2g 2g", "stop false stop stop aligned2"},
		{false, "giveup2 1g", "true told2 mismatch"},
	} {
		if got := alignScript(Barriers{Elastic: c.elastic}, c.script); got != c.want {
			t.Errorf("%q, elastic %v: got %q, want %q", c.script, c.elastic, got, c.want)
		}
	}
}
