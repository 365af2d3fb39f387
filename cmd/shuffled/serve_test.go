//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestServeAndCheckRefuseTooLittleMemoryAlike(t *testing.T) {
	t.Parallel()
	const exchanges = "\nexchanges: {e: {exec: [cat], ack: line, workers: {a: 3}}}"
	s := newSite(t, "memory: 64KiB"+exchanges)
	_, why, _ := strings.Cut(s.command("check", "").exits(2).stderr.String(), ": ")
	s.command("serve", "--node a").exits(2, why)

	sizes := regexp.MustCompile(`\d+[KM]iB`).FindAllString(why, -1)
	s = newSite(t, "memory: "+sizes[len(sizes)-1]+exchanges)
	s.command("check", "").exits(0)
	s.serve("a")
	input := numbered("%d", 1, 20_000)
	sameLines(t, s.send("e").feed(input).exits(0).stdout.String(), input)
}

func TestNodesRefuseWhatTheirConfigDoesNotSay(t *testing.T) {
	t.Parallel()
	s := newSite(t, `start-wait: 2s
exchanges: {e: {exec: [echo, "$HOME; id"], workers: {a: 1}}, far: {route: key, workers: {a: 1, b: 1}}}`)
	a := s.serve("a")
	absent, alone := s.send("far").feed("x\n"), s.send("e --job pair --sender 0/2").feed("")
	s.command("serve", "--node a").exits(1, "in use")
	s.command("serve", "--node c").exits(2, `"c"`)
	s.send("e --job ../out").exits(2, "cannot be a name")
	s.send("e --sender 1/2").exits(2, "needs --job")
	s.send("e --job j --sender 2/2").exits(2, "I/N")
	absent.exits(1, `node "b"`)
	alone.exits(1, "sender")

	own := strings.Replace(fileText(t, s.dir, "nodes.yaml"), "start-wait: 2s", "", 1) // from here on, nothing is to time out
	putFile(t, s.dir, "nodes.yaml", strings.Replace(own, "[echo,", "[touch,", 1))
	s.send("e").feed("").exits(2, `exec is ["echo" "$HOME; id"] here, and ["touch" "$HOME; id"] at the sender`)
	putFile(t, s.dir, "nodes.yaml", own)
	sameText(t, s.send("e").feed("").exits(0).stdout.String(), "$HOME; id\n")
	putFile(t, s.dir, "nodes.yaml", strings.Replace(own, "{a: 1}}, far", "{a: 2}}, other", 1))
	s.send("e").feed("").exits(2, "workers is [a:1] here, and [a:2] at the sender")
	s.send("other").feed("").exits(2, `"other"`)

	for line := range strings.Lines(a.stderr.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the log has %q", line)
		}
	}
}

func TestDrainNeedsTheNodesOwnAuthority(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tls: {dir: certs}\nexchanges: {e: {workers: {b: 1}}}")
	s.command("certs", "--out certs").exits(0)
	b := s.serve("b")
	stranger := &site{t: t, dir: t.TempDir()}
	putFile(t, stranger.dir, "nodes.yaml", fileText(t, s.dir, "nodes.yaml")+"start-wait: 3s\n")
	stranger.command("certs", "--out certs").exits(0)
	stranger.command("drain", "b").exits(1, "certificate")
	s.send("e").feed("still here\n").exits(0).balances(1, 0)
	s.command("drain", "b").exits(0)
	b.exits(0)
}

func TestADrainingNodeFinishesAKeyedJobUnlessSignalledAgain(t *testing.T) {
	t.Parallel()
	for _, again := range []bool{false, true} {
		s := newSite(t, "exchanges: {e: {route: key, exec: [cat], workers: {b: 2}}}")
		b, c := s.serve("b"), s.send("e --job once")
		c.write("before\n")
		c.await(c.stdout, "before\n", 1)
		s.send("e --job once").feed("").exits(2, "already has sender 0/1")
		b.signal(syscall.SIGTERM)
		b.await(b.stderr, "draining", 1)
		if again {
			b.signal(syscall.SIGTERM)
			b.exits(130)
			c.exits(1, `node "b"`)
			continue
		}
		c.feed("after\n").exits(0).balances(2, 0)
		b.exits(0)
	}
}

func TestADrainingNodeFinishesALoadRoutedJobThatWritesParts(t *testing.T) {
	t.Parallel()
	s := newSite(t, "exchanges: {e: {exec: [sh, w.sh], dir: parts, workers: {b: 1}}}")
	putFile(t, s.dir, "w.sh", `while read -r x; do echo $x; echo "had $x" >&2; done`)
	b, c := s.serve("b"), s.send("e --job j")
	b.await(b.stderr, "job started", 1)
	b.signal(syscall.SIGTERM)
	b.await(b.stderr, "draining", 1)
	for n := 1; n <= 5; n++ {
		c.write(numbered("%d", n, n))
		c.await(c.stderr, "had ", n)
	}
	c.feed("").exits(0).balances(5, 0)
	b.exits(0)
	sameText(t, fileText(t, s.dir, "parts", "j", "part-00000"), numbered("%d", 1, 5))
}

func TestAFinishedSenderStaysForTheOthers(t *testing.T) {
	t.Parallel()
	for name, mishap := range map[string]func(s *site, a *child){
		"link down": func(s *site, _ *child) { s.link.outage(s.t, 18) },
		"restart": func(s *site, a *child) {
			a.signal(syscall.SIGTERM)
			a.exits(0)
			s.serve("a")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "exchanges: {e: {exec: [cat], ack: line, workers: {a: 1}}}")
			a := s.serve("a")
			first, second := s.send("e --job j --sender 0/2").feed("0\n"), s.send("e --job j --sender 1/2")
			first.await(first.stdout, "0\n", 1)
			for n := 1; n <= 40; n++ {
				if n == 20 { // by now the first is only waiting
					mishap(s, a)
				}
				second.write(numbered("%d", n, n))
				second.await(second.stdout, "\n", n)
			}
			second.feed("").exits(0).balances(40, 0)
			first.exits(0).balances(1, 0)
		})
	}
}

func TestAFinishedSenderHasItsAnswersFlushedWhileAnotherIdles(t *testing.T) {
	t.Parallel()
	s := newSite(t, "exchanges: {e: {exec: [sed, s/^/x/], ack: line, workers: {b: 1}}}")
	s.serve("b")
	first, second := s.send("e --job j --sender 0/2").feed(numbered("%d", 1, 5000)), s.send("e --job j --sender 1/2")
	first.await(first.stdout, "\n", 5000)
	second.feed("").exits(0)
	sameText(t, first.exits(0).stdout.String(), numbered("x%d", 1, 5000))
}

func TestSendersShareTheExchangesRejectsFile(t *testing.T) {
	t.Parallel()
	s := newSite(t, "exchanges: {e: {format: jsonl, key: k, rejects: bad, workers: {b: 1}}}")
	s.serve("b")
	first, second := s.send("e --job j --sender 0/2").feed("{first\n"), s.send("e --job j --sender 1/2").feed("{second\n")
	first.exits(3).balances(0, 1)
	second.exits(3).balances(0, 1)
	sameLines(t, fileText(t, s.dir, "bad"), "{first\n{second\n")
}

func TestEachSenderGetsItsOwnAnswers(t *testing.T) {
	t.Parallel()
	s := newSite(t, `exchanges:
  acked: {exec: [sed, s/^/x/], ack: line, workers: {a: 1, b: 2}}
  plain: {exec: [sed, s/^/x/], workers: {a: 1, b: 2}}`)
	s.serve("a")
	s.serve("b")
	few, many := numbered("%d", 1, 3), numbered("%d", 4, 9000)
	first, second := s.send("acked --job j --sender 0/2 --keep-order").feed(few), s.send("acked --job j --sender 1/2 --keep-order").feed(many)
	sameText(t, first.exits(0).stdout.String(), numbered("x%d", 1, 3))
	sameText(t, second.exits(0).stdout.String(), numbered("x%d", 4, 9000))

	first, second = s.send("plain --job j --sender 0/2").feed(few), s.send("plain --job j --sender 1/2").feed(many)
	sameLines(t, first.exits(0).stdout.String(), numbered("x%d", 1, 9000))
	sameText(t, second.exits(0).stdout.String(), "")
	second.balances(8997, 0)
}

func TestANodeThatFinishesEarlyDoesNotStartTheJobAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, "exchanges: {e: {exec: [sh, w.sh], workers: {a: 1, b: 1}}}")
	putFile(t, s.dir, "w.sh", `echo started; cat >/dev/null; [ $SHUFFLED_SUBTASK = 0 ] || until [ -e go ]; do sleep 0.01; done`)
	a := s.serve("a")
	s.serve("b")
	c := s.send("e")
	c.await(c.stdout, "started\n", 2)
	c.feed("x\n")
	a.await(a.stderr, "job finished", 1)
	eventually(t, func() error {
		if jobs := s.status(0).Jobs; len(jobs) != 1 || jobs[0].Age < 1 {
			return fmt.Errorf("status lists %+v", jobs)
		}
		return nil
	})
	putFile(t, s.dir, "go", "")
	sameText(t, c.exits(0).stdout.String(), "started\nstarted\n")
}

func TestANodeJoinsAfterOneSenderHasFinished(t *testing.T) {
	t.Parallel()
	for _, ack := range []string{"", "ack: line,"} {
		s := newSite(t, "exchanges: {e: {exec: [sh, w.sh], "+ack+" workers: {a: 1, b: 1}}}")
		putFile(t, s.dir, "w.sh", `[ $SHUFFLED_SUBTASK = 0 ] && exec cat; read -r x && { echo late >&2; { echo $x; cat; } | sed s/x/y/; }; true`)
		s.serve("a")
		b := s.serve("b")
		first, second := s.send("e --job j --sender 0/2"), s.send("e --job j --sender 1/2")
		b.await(b.stderr, "job started", 1)
		s.command("drain", "b").exits(0)
		b.exits(0)
		first.feed("0\n").await(first.stdout, "0\n", 1)
		s.serve("b")
		next := 1
		eventually(t, func() error {
			if strings.Contains(first.stderr.String(), "late") {
				return nil
			}
			second.write(numbered("%d", next, next+9))
			next += 10
			return errors.New("node b has had no record")
		})
		second.feed("").exits(0).balances(next-1, 0)
		sameLines(t, first.exits(0).stdout.String()+second.stdout.String(), numbered("%d", 0, next-1))
	}
}
