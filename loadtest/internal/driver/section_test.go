package driver

import (
	"strings"
	"testing"

	"github.com/shuffled/shuffled/loadtest/internal/result"
)

func TestAReportListsEachRunsSettings(t *testing.T) {
	s := parse(t, `size: 1KiB
runs:
  - {name: first, consumers: {c: 1, b: 2}, route: key, rtt: 5ms, bandwidth: 1MiB/s}
  - {name: second, throttle: {to: 10%, of: first}, faults: [{do: freeze, consumer: 0, for: 1s}]}`)
	var r result.Result
	for _, run := range s.Runs {
		r.Runs = append(r.Runs, summarise(run, []sample{{}}))
	}
	listed := Section(&r).Settings
	for i, want := range [][]string{
		{"size: 1KiB", "consumers: {b: 2, c: 1}", "route: key", "rtt: 5ms", "bandwidth: 1MiB/s"},
		{"size: 1KiB", "throttle: {to: 10", "of: first}", "faults: [{do: freeze, for: 1s, consumer: 0}]"},
	} {
		for _, setting := range want {
			if !strings.Contains(listed[i].Value, setting) {
				t.Errorf("%v lacks %q", listed[i], setting)
			}
		}
	}
}
