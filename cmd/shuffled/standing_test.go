//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

func newStandingSite(t *testing.T, settings string) *site {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir(), admin: spareAddr()}
	putFile(t, s.dir, "nodes.yaml", fmt.Sprintf("nodes:\n  a: {addr: %q, api: %q, admin: %q}\n  b: {addr: %q, api: %q}\n%s\n",
		spareAddr(), spareAddr(), s.admin, spareAddr(), spareAddr(), settings))
	return s
}

func TestSendAndReceiveByKeyUnderTLS(t *testing.T) {
	s := newStandingSite(t, "tls: {dir: certs}\nexchanges: {x: {standing: true, key: user, workers: {a: 1, b: 1}}}")
	s.command("certs", "").exits(0)
	if out := s.command("check", "").exits(0).stdout.String(); !strings.Contains(out, "key, standing") {
		t.Errorf("check printed %s", out)
	}
	s.serve("a")
	s.serve("b")
	rows := numbered("u%[1]d,first", 1, 500) + numbered("u%[1]d,second", 1, 500)
	putFile(t, s.dir, "in.csv", "user,n\r\n"+strings.ReplaceAll(rows, "\n", "\r\n"))
	sender := s.send("x in.csv")
	first := s.command("receive", "x --node a")
	eventually(t, func() error {
		if text := s.command("status", "--timeout 30s").exits(0).stdout.String(); !strings.Contains(text, "place 1 on node b is empty") {
			return fmt.Errorf("status printed %s", text)
		}
		return nil
	})
	second := s.command("receive", "x --node b --subtask 1")
	sender.exits(0, "1,000 records acknowledged")
	s.command("receive", "x --node b").exits(1, "no free place")

	response, err := http.Get("http://" + s.admin + "/metrics")
	check(t, err)
	defer response.Body.Close()
	if metrics, _ := io.ReadAll(response.Body); !strings.Contains(string(metrics), `shuffled_place_taken{exchange="x",subtask="0"} 1`) {
		t.Errorf("the metrics are %s", metrics)
	}
	var got string
	for _, c := range []*child{first, second} {
		c.signal(syscall.SIGINT)
		out := c.exits(130).stdout.String()
		firsts, _, _ := strings.Cut(out, ",second")
		if n := strings.Count(firsts, "first"); n == 0 || n != strings.Count(out, "second") {
			t.Errorf("a key's records are apart or out of order: %s", out)
		}
		got += out
	}
	sameLines(t, got, rows)
}

func TestSendAndReceiveOutlastRestarts(t *testing.T) {
	s := newStandingSite(t, "exchanges: {x: {standing: true, workers: {b: 1}}}")
	a, b := s.serve("a"), s.serve("b")
	sender, receiver := s.send("x"), s.command("receive", "x --node b")
	sender.write("one\n")
	receiver.await(receiver.stdout, "one\n", 1)
	s.command("drain", "b").exits(0)
	b.exits(0)
	sender.write("two\n")
	s.serve("b")
	a.signal(syscall.SIGKILL)
	sender.feed("three\n").exits(0, "3 records acknowledged")
	receiver.await(receiver.stdout, "three\n", 1)
	if got := receiver.stdout.String(); !strings.Contains(got, "two\nthree\n") {
		t.Errorf("received %q", got)
	}
}

func TestMistakesWithStandingExchanges(t *testing.T) {
	s := newStandingSite(t, "start-wait: 200ms\nexchanges:\n  job: {workers: {a: 1}}\n"+
		"  x: {standing: true, key: 1, hash: flink, key-type: int, workers: {a: 1}}")
	s.command("receive", "job --node a").exits(2, "is for jobs")
	s.command("receive", "x").exits(2, "--node")
	s.command("receive", "x --node b").exits(2, "no places")
	s.command("receive", "x --node a --subtask 1").exits(2, "places 0 to 0")
	s.send("x -o out").exits(2, "--output is for jobs")
	s.send("x").feed("1\n").exits(1, "no node has taken a client", "0 records acknowledged")
	s.serve("a")
	s.serve("b")
	s.command("receive", "x --node a")
	s.send("x").feed("1\n").exits(0, "1 record acknowledged")
	s.send("x").feed("1\n2\nthree\n4\n").exits(1, "2 records acknowledged", "three")
}
