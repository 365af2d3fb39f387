//go:build unix

package main

import (
	"flag"
	"fmt"
	"strings"
	"testing"
)

var rollingRounds = flag.Int("rolling-rounds", 1, "how often to drain and restart every node")

// roll drains and restarts each node in turn, under a job of which most senders have
// finished.
func roll(t *testing.T, ack string) {
	f := newFleet(t, "a b c", "start-wait: 15s\nexchanges: {e: {exec: [cat], "+ack+" workers: {a: 1, b: 1, c: 1}}}")
	f.up("a b c")
	const count, active = 5, 2
	var all []*trickle
	for i := range count {
		c := f.send(fmt.Sprintf("e --job j --sender %d/%d", i, count))
		all = append(all, newTrickle(c, fmt.Sprint(i, "-%d")))
	}
	for _, node := range f.running {
		node.await(node.stderr, "job started", 1)
	}
	for _, finished := range all[active:] {
		finished.stop()
	}
	all[0].flows().flows().flows()
	for range *rollingRounds {
		for _, node := range []string{"a", "b", "c"} {
			all[0].flows()
			f.drain(node)
			f.up(node) // and on to the next, though this one has yet to join
		}
	}
	all[0].flows()
	for _, node := range f.running {
		node.await(node.stderr, "job started", 1)
	}
	var input, output strings.Builder
	for _, s := range all {
		input.WriteString(s.stop())
	}
	for _, s := range all {
		output.WriteString(s.exits(0).stdout.String())
		if n := s.balances(strings.Count(s.stop(), "\n"), 0); n > 0 {
			t.Errorf("%d records were redelivered", n)
		}
	}
	sameLines(t, output.String(), input.String())
}

func TestEveryNodeIsRestartedUnderAJob(t *testing.T) {
	t.Parallel()
	for name, ack := range map[string]string{"ack": "ack: line,", "plain": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			roll(t, ack)
		})
	}
}
