package fault

import (
	"errors"
	"fmt"
	"testing"
)

func TestTheOtherEndsReasonIsFoundWhole(t *testing.T) {
	const said = "the worker gave up: no disk"
	err := fmt.Errorf("reading: %w", &Failure{Err: &Remote{Who: `producer 0 on node "a"`, Abort: Message(errors.New(said))}})
	var remote interface{ Reason() string }
	if !errors.As(err, &remote) || remote.Reason() != said {
		t.Errorf("%q is not the reason of %v", said, err)
	}
}
