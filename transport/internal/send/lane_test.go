package send

import (
	"math"
	"testing"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// unlinked returns an output with so many buffers, and trunks of the given widths that lead nowhere.
func unlinked(t *testing.T, buffers int, widths ...int) *Output {
	share, err := buffer.NewPool(int64(buffers)*buffer.DefaultSize, 0).Open(buffers)
	if err != nil {
		t.Fatal(err)
	}
	o := NewOutput(&Env{BufferSize: buffer.DefaultSize, Large: new(memory.Budget)}, Config{Table: new(framing.Table)}, share, nil, 1)
	for _, width := range widths {
		trunk := o.newTrunk("b", make([]int32, width), 1)
		for i := range trunk.channels {
			trunk.channels[i].index = int32(len(o.channels))
			o.channels = append(o.channels, &trunk.channels[i])
		}
	}
	o.layOut()
	return o
}

func TestOnlyFewChannelsWithAmpleMemoryHaveChunksOfTheirOwn(t *testing.T) {
	for _, c := range []struct {
		buffers int
		widths  []int
		bundles bool
	}{
		{2, []int{1}, false},
		{128, []int{16}, false},
		{127, []int{16}, true},
		{1000, []int{17}, true},
		{1 << 20, []int{2, 4094}, false},
		{1 << 20, []int{2, 4095}, true},
	} {
		o := unlinked(t, c.buffers, c.widths...)
		if got := o.laneFor(new(work.List), o.channels[0]).bundles(); got != c.bundles {
			t.Errorf("%+v: it bundles: %v", c, got)
		}
	}
}

func TestAWayLeadsToItsOwnChunkHoweverManyTrunksThereAre(t *testing.T) {
	widths := make([]int, math.MaxUint16+10)
	for i := range widths {
		widths[i] = 1
	}
	o, w := unlinked(t, 2, widths...), new(work.List)
	for i, ch := range o.channels {
		l, table := o.laneFor(w, ch), o.cfg.Table
		if &table.Chunks[table.Ways[i-All].Chunk] != l.chunk() {
			t.Fatalf("the way to channel %d leads to another's chunk", i)
		}
	}
}

func TestATallyThatIsFullLosesNoCount(t *testing.T) {
	const record, rounds = 200, 5000
	ch := unlinked(t, 2, 1).channels[0]
	ch.state, ch.account = open, funded(1<<60, 1<<60)
	bundle := append([]byte{record, 0, 0, 0}, make([]byte, record)...)
	for range rounds {
		ch.count(1<<20, 1<<20)
		ch.trunk.pay(bundle, 1)
	}
	if got := ch.sent(); got.Records != rounds*(1<<20+1) || got.Bytes != rounds*(1<<20+record+2) {
		t.Errorf("it has sent %v", got)
	}
}
