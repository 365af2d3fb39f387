package main

import (
	"strings"
	"testing"
)

const queries = `
route: rebalance
producers: {a: 2}
consumers: {b: 3}
queries: 8
query-size: 10
cancel-every: 2
warmup: 0s
`

func TestQueriesAreCancelledRetriedAndVerified(t *testing.T) {
	loadtest(t, 0, "--check", file(t, queries+`
duration: 50s
records: 600
runs:
  - {name: remote}
  - {name: local, consumers: {a: 3}, size: 40KiB}
checks:
  - {value: remote.records, min: 600}
  - {value: remote.cancels, min: 30}
  - {value: remote.heap, min: 1KiB}
  - {value: local.records, min: 600}
  - {value: local.cancels, min: 30}
`))
}

func TestQueriesStopTogetherWhenTheTimeIsUp(t *testing.T) {
	loadtest(t, 0, "--check", file(t, queries+"duration: 100ms\n"))
}

func TestQueriesRefuseWhatTheyWouldIgnore(t *testing.T) {
	for _, setting := range []string{"query-size: 7", "queries: 0", "route: key", "pace: [10]", "consumers: {b: 1, c: 1}", "checkpoint: 1s"} {
		if _, said := loadtest(t, 2, file(t, queries+"runs: [{name: r, "+setting+"}]\n")); !strings.Contains(said, "quer") {
			t.Errorf("with %s it says %q", setting, said)
		}
	}
}
