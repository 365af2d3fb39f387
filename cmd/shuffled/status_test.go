//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/internal/yamlfile"
)

// verdicts runs status --watch until each of the jobs has had a reason that matches.
func (s *site) verdicts(want map[string]string) {
	s.t.Helper()
	watch := s.command("status", "--watch --json --interval 100ms --timeout 30s")
	eventually(s.t, func() error {
		lines := strings.Split(watch.stdout.String(), "\n")
		var cluster admin.Cluster
		for _, line := range lines[:len(lines)-1] {
			cluster = admin.Cluster{}
			check(s.t, json.Unmarshal([]byte(line), &cluster))
			for _, j := range cluster.Jobs {
				if regexp.MustCompile(want[j.Name]).MatchString(fmt.Sprintf("%s: %s", j.Verdict.Limit, j.Verdict.Reason)) {
					delete(want, j.Name)
				}
			}
		}
		if len(want) > 0 {
			return fmt.Errorf("still waiting for %q; the last status was %+v", want, cluster)
		}
		return nil
	})
	watch.signal(syscall.SIGINT)
	watch.exits(0)
}

func TestStatusTellsTheWorkerFromTheSender(t *testing.T) {
	t.Parallel()
	s := newSite(t, `tls: {dir: certs}
exchanges:
  deaf: {route: key, exec: [sleep, "600"], workers: {b: 1}}
  mute: {exec: [sh, -c, "cat >/dev/null"], ack: line, workers: {b: 1}}
  echo: {exec: [cat], workers: {a: 1, b: 1}}`)
	s.command("certs", "").exits(0)
	s.serve("a")
	s.serve("b")
	putFile(t, s.dir, "many", bulk(10<<20))
	s.send("deaf many --job unread-input")
	s.send("mute --job unanswered").write("x\n")
	s.send("echo --job idle").write("x\n")

	unread := prepare(t, s.dir, "send", "nodes.yaml", "echo", "many", "--job", "unread-output")
	unread.cmd.Stdout = nil
	_, err := unread.cmd.StdoutPipe()
	check(t, err)
	unread.start()

	s.verdicts(map[string]string{
		"unread-input":  `^worker: worker 0 on node b has been stuck for \d`,
		"unanswered":    `^worker: worker 0 on node b has been stuck for \d`,
		"idle":          `^sender: no records`,
		"unread-output": `^sender: .* standard output`,
	})
}

func TestStatusBlamesANarrowLink(t *testing.T) {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir()}
	listen := spareAddr()
	putFile(t, s.dir, "nodes.yaml", fmt.Sprintf("nodes: {a: {addr: %q, listen: %q}}\nexchanges: {keep: {dir: parts, workers: {a: 1}}}",
		newLink(t, listen, 500<<10).addr, listen))
	putFile(t, s.dir, "many", bulk(30<<20))
	s.serve("a")
	s.send("keep many --job far")
	s.verdicts(map[string]string{"far": "^network: "})
}

func TestStatusShowsAFrozenNodeAsDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.serve("a")
	b := s.serve("b")
	b.signal(syscall.SIGSTOP)
	out := s.command("status", "").exits(1, "did not answer: b").stdout.String()
	if !regexp.MustCompile(`(?s)\na +\S+ +ready .*\nnode b is down: no answer within 3s\n`).MatchString(out) {
		t.Errorf("got\n%s", out)
	}
	b.signal(syscall.SIGCONT)
	s.status(0)
}

// Whichever of a node and a sender needs more sets the size.
func TestTheMemoryThatCheckNamesRunsEveryExchangeAtOnce(t *testing.T) {
	t.Parallel()
	for neediest, exchanges := range map[string]string{
		`node "a"`: `exchanges: {x: {route: key, workers: {a: 40, b: 1}}, y: {route: rebalance, workers: {a: 30}}}`,
		"a sender": `exchanges: {x: {exec: [cat], ack: line, workers: {a: 16, b: 16}}, y: {workers: {b: 1}}}`,
	} {
		t.Run(neediest, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, exchanges)
			settings := fileText(t, s.dir, "nodes.yaml")
			refusal := func(memory yamlfile.Size, command, args string) string {
				putFile(t, s.dir, "nodes.yaml", fmt.Sprintf("%smemory: %v\n", settings, memory))
				return strings.TrimPrefix(s.command(command, args).exits(2, neediest).stderr.String(), "shuffled "+command)
			}
			var enough yamlfile.Size
			_, named, _ := strings.Cut(refusal(1, "check", ""), "at least ")
			check(t, enough.Set(named))
			sameText(t, refusal(enough-32<<10, "serve", "--node b"), refusal(enough-32<<10, "check", ""))

			putFile(t, s.dir, "nodes.yaml", fmt.Sprintf("%smemory: %v\n", settings, enough))
			s.command("check", "").exits(0)
			s.serve("a")
			b := s.serve("b")
			const count = 10_000
			input := numbered("%0100d", 1, count)
			senders := []*child{s.send("x"), s.send("y")}
			for _, c := range senders {
				c.write(input)
			}
			if jobs := s.status(0).Jobs; len(jobs) != len(senders) {
				t.Errorf("status lists %+v", jobs)
			}
			for _, c := range senders {
				c.feed("").exits(0).balances(count, 0)
				sameLines(t, c.stdout.String(), input)
			}
			s.command("drain", "b").exits(0)
			b.exits(0)
		})
	}
}

func TestStatusRefusesBadSettings(t *testing.T) {
	wantRefusal(t, newStatusCommand(), "gone.yaml", "gone.yaml")
	wantRefusal(t, newStatusCommand(), "c.yaml --interval 0s", "--interval")
	wantRefusal(t, newStatusCommand(), configToCheck(t, `{tls: {dir: certs}, nodes: {a: {addr: "127.0.0.1:1"}}}`), "ca.crt")
}
