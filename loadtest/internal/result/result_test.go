package result

import (
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestJSONHasEachCheckAndFailsWhatWasNotMeasured(t *testing.T) {
	r := Result{Scenario: "s", Runs: []Run{}, Checks: []Check{
		AtLeast("a", 0.9, 0.9, Fraction), AtMost("b", 2, 1, Seconds),
		AtMost("c", math.NaN(), 1, Number), AtLeast("d", math.Inf(1), 1, Number),
	}}
	var got strings.Builder
	if err := r.WriteJSON(&got); err != nil {
		t.Fatal(err)
	}
	want := `{"scenario":"s","checks":[` +
		`{"name":"a","value":0.9,"target":0.9,"ok":true,"bound":"at least"},` +
		`{"name":"b","value":2,"target":1,"ok":false,"bound":"at most"},` +
		`{"name":"c","value":null,"target":1,"ok":false,"bound":"at most"},` +
		`{"name":"d","value":null,"target":1,"ok":false,"bound":"at least"}],"runs":[]}` + "\n"
	if got.String() != want || r.Missed() != 3 {
		t.Errorf("%d missed in\n%s, want 3 in\n%s", r.Missed(), &got, want)
	}
}

func TestFormat(t *testing.T) {
	for want, got := range map[string]string{
		"95.1%": Fraction.Format(0.9512), "0.151 ms": Seconds.Format(0.000151), "6.45 s": Seconds.Format(6.4516),
		"32 MiB": Bytes.Format(32 << 20), "-2.0 KiB": Bytes.Format(-2048), "155 k/s": PerSecond.Format(155_000),
		"10 MB/s": BytesPerSecond.Format(1e7), "20,000,000": Number.Format(2e7), "-": Number.Format(math.NaN()),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSummariseTakesEachMetricAlone(t *testing.T) {
	repeat := func(rate, p99 float64) Run {
		return Run{Metrics: map[string]float64{"rate": rate, "p99": p99}, Shares: []float64{rate}}
	}
	want := repeat(2, 8)
	want.Rates = []float64{3, 1, 2}
	if diff := cmp.Diff(want, Summarise([]Run{repeat(3, 8), repeat(1, 7), repeat(2, 9)})); diff != "" {
		t.Error(diff)
	}
}
