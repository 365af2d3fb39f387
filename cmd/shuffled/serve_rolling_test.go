//go:build unix

package main

import (
	"flag"
	"fmt"
	"strings"
	"syscall"
	"testing"

	firstrelease "github.com/shuffled/shuffled/internal/testkit/released"
)

var rollingRounds = flag.Int("rolling-rounds", 1, "how often to drain and restart every node")

// roll drains and restarts each node in turn, under a job of which most senders have
// finished. The nodes begin as one program and come back as this one.
func roll(t *testing.T, nodes, senders, ack string) {
	f := newFleet(t, "a b c", "start-wait: 15s\nexchanges: {e: {exec: [cat], "+ack+" workers: {a: 1, b: 1, c: 1}}}")
	for _, node := range []string{"a", "b", "c"} {
		f.start(nodes, "nodes.yaml", node)
	}
	const count, active = 5, 2
	var all []*trickle
	for i := range count {
		c := f.program(senders, "send", "nodes.yaml", "e", "--job", "j", "--sender", fmt.Sprintf("%d/%d", i, count))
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
			roll(t, "", "", ack)
		})
	}
}

func TestEveryNodeIsUpgradedUnderAJob(t *testing.T) {
	t.Parallel()
	old := firstrelease.Build(t, "cmd/shuffled")
	for name, c := range map[string]struct{ senders, ack string }{
		"old senders": {old, "ack: line,"}, "old senders without ack": {old, ""}, "new senders": {"", "ack: line,"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			roll(t, old, c.senders, c.ack)
		})
	}
	t.Run("status", func(t *testing.T) {
		t.Parallel()
		f := newFleet(t, "a b", "tls: {dir: certs}\nexchanges: {e: {route: key, workers: {a: 1, b: 1}}}")
		f.program(old, "certs", "nodes.yaml").exits(0)
		f.start(old, "nodes.yaml", "a")
		f.up("b")
		f.send("e --job new").write(strings.Repeat("whale\n", 5000))
		f.program(old, "send", "nodes.yaml", "e", "--job", "old").write(strings.Repeat("whale\n", 5000))
		for _, program := range []string{old, ""} {
			eventually(t, func() error {
				text := f.program(program, "status", "nodes.yaml", "--timeout", "30s").exits(0).stdout.String()
				if strings.Count(text, ": 5,000 records in") != 2 || strings.Count(text, `hot key: "whale"`) != 2 {
					return fmt.Errorf("%q prints\n%s", program, text)
				}
				return nil
			})
		}
		if jobs := f.jobs(); len(jobs) != 2 {
			t.Errorf("jobs lists %+v", jobs)
		}
	})
}

// Sender 1 has finished and gone, as it does if a node of the first release misleads it.
func TestANodeRejoinsAJobWithoutItsFinishedSenders(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "exchanges: {e: {format: csv, exec: [cat], ack: line, workers: {a: 1}}}")
	f.up("a")
	first, second := f.send("e --job j --sender 0/3"), f.send("e --job j --sender 1/3").feed("n\n1\n")
	third := f.send("e --job j --sender 2/3")
	first.write("n\n")
	third.write("n\n")
	second.await(second.stdout, "1\n", 1)
	f.drain("a")
	check(t, second.cmd.Process.Kill())
	third.signal(syscall.SIGSTOP)

	f.up("a")
	going := newTrickle(first, "%d").flows()
	third.signal(syscall.SIGCONT)
	third.feed("late\n").await(third.stdout, "n\nlate\n", 1)
	input := going.stop()
	sameLines(t, first.exits(0).stdout.String(), "n\n"+input)
	sameText(t, third.exits(0).stdout.String(), "n\nlate\n")
}
