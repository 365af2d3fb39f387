//go:build unix

package main

import (
	"testing"

	firstrelease "github.com/shuffled/shuffled/internal/testkit/released"
)

func TestTheFirstReleaseKeepsItsKeysAndRefusesWhatItWouldMisread(t *testing.T) {
	t.Parallel()
	old := firstrelease.Build(t, "cmd/shuffled")
	const exchanges = "exchanges:\n  echo: {exec: [cat], ack: line, workers: {a: 1}}\n  keyed: {key: k, workers: {a: 1}"
	f := newFleet(t, "a", exchanges+"}")
	f.configure("sorting.yaml", "a", exchanges+", sort: true}")
	f.start(old, "nodes.yaml", "a")
	for name, text := range map[string]string{
		"in.csv":   "n,k\n" + numbered("1,\"a\"\"%[1]d\"\n2, b%[1]d \n3,\"Big\" %[1]d\n4,\xe9%[1]d\r\n5,\"C:\\%[1]d\\\"\n%[1]d", 1, 20),
		"in.tsv":   "#n\tk\n" + numbered("1\t\"a%[1]d\"\n2\t\"b\n%[1]d\"\n3\t%[1]d\"", 1, 20),
		"in.jsonl": numbered("{\"k\":%[1]d.0}\n{\"k\":0.%[1]d0}\n{\"k\":%[1]de21}\n{\"k\":[\"\\u00e9\", %[1]d]}\n{\"k\":9007199254741%03[1]d}", 1, 20),
	} {
		putFile(t, f.dir, name, text)
		args := []string{"run", "-j", "5", "--key", "k", name, "--", "sh", "-c", `LC_ALL=C sed "s/^/$SHUFFLED_SUBTASK /"`}
		sameLines(t, f.program("", args...).exits(0).stdout.String(), f.program(old, args...).exits(0).stdout.String())
	}
	f.send("keyed in.csv --map cat --format csv").exits(0).balances(120, 0)
	f.send("echo in.tsv --quoting none").exits(1, "upgrade it")
	f.program("", "send", "sorting.yaml", "keyed", "in.csv").exits(2, "sort=")
}
