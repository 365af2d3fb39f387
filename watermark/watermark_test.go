package watermark

import "testing"

func TestAGateShutsAtTheHighMarkAndOpensAtTheLow(t *testing.T) {
	g, err := New(100, 40)
	if err != nil || !g.Open() {
		t.Fatalf("got %+v, %v", g, err)
	}
	for i, step := range []struct {
		unsent int
		open   bool
	}{{99, true}, {100, false}, {99, false}, {41, false}, {40, true}, {99, true}, {500, false}, {0, true}} {
		if g.Update(step.unsent) != step.open || g.Open() != step.open {
			t.Fatalf("step %d: at %d bytes, open is not %v", i, step.unsent, step.open)
		}
	}
}

func TestMarksHaveDefaultsAndMustBeInOrder(t *testing.T) {
	for given, want := range map[[2]int][2]int{{0, 0}: {512 << 10, 256 << 10}, {10, 0}: {10, 5}, {0, 7}: {512 << 10, 7}, {1, 0}: {1, 0}} {
		g, err := New(given[0], given[1])
		if err != nil {
			t.Fatal(err)
		}
		if high, low := g.Marks(); [2]int{high, low} != want {
			t.Errorf("%v gives %d and %d, want %v", given, high, low, want)
		}
	}
	for _, given := range [][2]int{{10, 10}, {10, -1}, {-1, 0}, {0, 1 << 20}} {
		if _, err := New(given[0], given[1]); err == nil {
			t.Errorf("%v is accepted", given)
		}
	}
}
