package router

import (
	"reflect"
	"testing"

	"github.com/shuffled/shuffled/transport"
)

const goldenHandover = "\x00shuffled-handover\x01" + "\x07\x03\x01" + "\x01\x01" + "\x02\x04"

func TestTheLayoutOfAHandoverIsFrozen(t *testing.T) {
	from, to := must(TableOf([]int{0, 0, 1, 1}, 2)), must(TableOf([]int{0, 1, 1, 2}, 3))
	data, gains := encodeHandover(from, to, 1, 7)
	if string(data) != goldenHandover || !gains {
		t.Errorf("got %q, %v", data, gains)
	}
	want := Handover{Gained: []Move{{Group: 1, From: 0, To: 1}}, Lost: []Move{{Group: 3, From: 1, To: 2}}, Subtasks: 3}
	if got, ok := HandoverOf(&transport.Event{Kind: transport.EventBarrier, Data: data}); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, e := range []*transport.Event{
		nil, {Kind: transport.EventBarrier}, {Kind: transport.EventCustom, Data: data}, {Kind: transport.EventBarrier, Data: data[:len(data)-1]},
	} {
		if _, ok := HandoverOf(e); ok {
			t.Errorf("%+v passes for a handover", e)
		}
	}
}

func FuzzHandoverOf(f *testing.F) {
	f.Add([]byte(goldenHandover))
	f.Add([]byte(handoverTag + "\x00\x01\x00\xff\xff\xff\xff\x07\x00\x01\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		h, ok := HandoverOf(&transport.Event{Kind: transport.EventBarrier, Data: data})
		moves := append(h.Gained, h.Lost...) //nolint:gocritic // h is not used again
		if !ok && len(moves) > 0 || len(moves) > len(data)/2 || h.Subtasks < 0 {
			t.Fatalf("got %+v, %v", h, ok)
		}
		for _, m := range moves {
			if m.Group < 0 || m.From < 0 || m.To < 0 {
				t.Fatalf("got %+v", m)
			}
		}
	})
}
