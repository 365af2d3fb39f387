package admin

import (
	"slices"
	"strings"
	"testing"
)

func TestWhatIsSaidOfAStandingExchange(t *testing.T) {
	at := func(subtask int, rate, busy float64, holding int, heldFor float64) PlaceStatus {
		return PlaceStatus{Subtask: subtask, Node: "a", Client: "c", Watched: 10, Rate: rate, Busy: busy, Holding: holding, HeldFor: heldFor}
	}
	for name, c := range map[string]struct {
		places []PlaceStatus
		want   []string
	}{
		"one is slow":            {[]PlaceStatus{at(0, 500, 1, 3, 0), at(1, 50, 1, 1, 0)}, []string{"place 1 on node a is slow: it does 50"}},
		"it starves the other":   {[]PlaceStatus{at(0, 50, 0.1, 0, 0), at(1, 50, 1, 1, 0)}, []string{"place 1 on node a is slow"}},
		"one has little to do":   {[]PlaceStatus{at(0, 500, 1, 3, 0), at(1, 1, 0.1, 0, 0)}, nil},
		"batches that take long": {[]PlaceStatus{at(0, 6.4, 1, 32, 1), at(1, 0, 0.6, 32, 6)}, nil},
		"one is stuck":           {[]PlaceStatus{at(0, 0, 1, 9000, 40)}, []string{"has held a record for 40s"}},
		"one is empty":           {[]PlaceStatus{at(0, 5, 0.1, 0, 0), {Subtask: 1, Node: "a", Waiting: 7}}, []string{"is empty, and 7 records"}},
		"a node is down":         {[]PlaceStatus{at(0, 5, 0.1, 0, 0), {Subtask: 1, Node: "b", Waiting: 7}}, []string{"node b is out of reach"}},
	} {
		x := mergeStanding([]snapshot{{Standing: []StandingStatus{{Exchange: "x", Consumers: 1, Places: c.places}}}}, []string{"b"})[0]
		if !slices.EqualFunc(x.Notes, c.want, strings.Contains) {
			t.Errorf("%s: got %q, want %q", name, x.Notes, c.want)
		}
	}
}

func TestTheNodesPartsOfAPlaceAreAddedUp(t *testing.T) {
	own := StandingStatus{Exchange: "x", Consumers: 1, Waiting: 2, Places: []PlaceStatus{{Subtask: 40, Node: "b", Client: "c", Waiting: 2, HeldFor: 60}}}
	other := StandingStatus{Exchange: "x", Producers: 3, Waiting: 5, Places: []PlaceStatus{{Subtask: 40, Node: "b", Waiting: 5}}}
	for subtask := range 40 {
		other.Places = append(other.Places, PlaceStatus{Subtask: subtask, Node: "a"})
	}
	for _, parts := range [][]StandingStatus{{own, other}, {other, own}} {
		x := mergeStanding([]snapshot{{Standing: parts[:1]}, {Standing: parts[1:]}}, nil)[0]
		if p := x.Places[40]; len(x.Places) != 41 || p.Client != "c" || p.Waiting != 7 || x.Producers != 3 || x.Waiting != 7 {
			t.Errorf("got %+v", x)
		}
		if len(x.Notable) != placesShown || x.Notable[0] != 40 {
			t.Errorf("the notable places are %v", x.Notable)
		}
	}
}
