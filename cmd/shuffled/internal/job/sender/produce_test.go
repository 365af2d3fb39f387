package sender

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// A slowError holds up the sender as it asks what kind of error it has, so that all
// else happens first.
type slowError struct{}

func (slowError) Error() string { return "bad input" }

func (slowError) As(target any) bool {
	if _, ok := target.(**format.UsageError); ok {
		time.Sleep(time.Second)
	}
	return false
}

type failingSource struct{ source }

func (failingSource) NextRun(int) ([]byte, int, error) { return nil, 0, slowError{} }
func (failingSource) Close()                           {}

// A node reports a sender's failure back to it as bare text. That must not pass for
// the cause, whose type decides the exit status.
func TestAProducersErrorComesBeforeItsEcho(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, net *testnet.Net) {
		e := &config.Exchange{Name: "e", Workers: map[string]int{"a": 1}}
		testnet.Check(t, e.Validate())
		in := net.Input(net.Node("a"), transport.InputConfig{Exchange: protocol.DataExchange(e.Name, "j"), Producers: 1})
		s := &sender{Options: Options{Exchange: e, Job: "j"}, node: net.Node("b"), workers: e.Subtasks()}
		s.ctx, s.fail = context.WithCancelCause(net.Ctx)
		p := &producer{sender: s, reader: failingSource{}, numbering: newNumbering()}
		testnet.Check(t, p.open())
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			p.run()
		}()
		if in.Next() || in.Err() == nil || !strings.Contains(in.Err().Error(), "bad input") {
			t.Errorf("the worker's input ended with %v", in.Err())
		}
		s.fail(errors.New("the echo"))
		<-ended
		if cause := context.Cause(s.ctx); !errors.Is(cause, slowError{}) {
			t.Errorf("the job failed with %v", cause)
		}
	})
}
