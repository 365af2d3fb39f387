package dispatch

import (
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A door is a directory of one input, which notes the trunks that it is offered and takes none.
type door struct {
	Directory
	open    bool
	offered []uint32
}

func (d *door) Find(_ *work.List, _ *Receiver, _ *Origin, _ []int32, to []Input) ([]Input, error) {
	if d.open {
		return append(to, d), nil
	}
	return append(to, nil), nil
}

func (d *door) Attach(_ *work.List, _ *Inlet, o *Origin, _ uint16, _ bool) (uint16, error) {
	d.offered = append(d.offered, o.Trunk)
	return 0, ErrLater
}

func (*door) Opening() bool { return true }

type stoppedHost struct{ work.Host }

func (stoppedHost) Now() time.Duration { return 1 }

func TestANewChannelDoesNotOvertakeOneThatWaits(t *testing.T) {
	d := new(door)
	p := NewLocal(&Env{Name: "a", Directory: d})
	w := work.NewClock(stoppedHost{}).Begin()
	defer w.Finish()
	for _, trunk := range []uint32{1, 2} {
		f := wire.Open{Exchange: "x", Consumers: []int32{0}}.Frame(wire.V2, trunk)
		if err := p.Receive(w, wire.V2, &f); err != nil {
			t.Fatal(err)
		}
		d.open = true // and has yet to call Meet
	}
	if !slices.Equal(d.offered, []uint32{1, 2}) {
		t.Errorf("the input is offered trunks %v", d.offered)
	}
}
