//go:build unix && long

package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

var soakFor = flag.Duration("soak", 10*time.Minute, "how long TestSoak goes on")

const soakSettings = `tls: {dir: certs}
pprof: true
memory: 16MiB
exchanges:
  acked: {exec: [cat], ack: line, workers: {a: 2, b: 2, c: 2}}
  plain: {exec: [cat], workers: {a: 1, b: 1, c: 1}}
  keyed: {route: key, exec: [cat], workers: {a: 2, b: 1, c: 1}}
  broken: {exec: [sh, -c, "echo no >&2; exit 7"], workers: {a: 1}}
`

// A soak is three nodes behind links that can be cut. Node a is never restarted, so that it shows leaks.
type soak struct {
	*fleet
	links   map[string]*link
	rounds  int
	records int
	mishaps map[string]int
}

func (s *soak) writeConfig() {
	text := "nodes:\n"
	for node, l := range s.links {
		text += fmt.Sprintf("  %s: {addr: %q, listen: %q, admin: %q}\n", node, l.addr, s.addr(node), s.addr(node+"/admin"))
	}
	putFile(s.t, s.dir, "nodes.yaml", text+soakSettings+fmt.Sprintf("  extra%d: {workers: {a: 1}}\n", s.rounds))
}

// round has one mishap befall jobs that are under way, and checks all of their records.
func (s *soak) round() {
	s.rounds++
	mishap := []string{"none", "cut", "cut", "reload", "reload", "renew", "drain", "kill"}[rand.IntN(8)]
	s.mishaps[mishap]++
	exchanges := []string{"acked", "plain", "keyed"}
	if mishap == "kill" {
		exchanges = exchanges[:1] // the others are not meant to survive one
	}
	count := 1000 + rand.IntN(10_000)
	half := func(i int) string { return numbered(fmt.Sprint(s.rounds, "-%d"), i*count, (i+1)*count-1) }
	var jobs []*child
	for _, e := range exchanges {
		jobs = append(jobs, s.send(e))
	}
	for _, c := range jobs {
		c.write(half(0))
		c.await(c.stdout, "\n", 1)
	}
	victim := []string{"b", "c"}[rand.IntN(2)]
	var drain *child
	switch mishap {
	case "cut":
		s.links[[]string{"a", "b", "c"}[rand.IntN(3)]].cut()
	case "reload":
		s.writeConfig()
		for node := range s.links {
			s.reload(node, `"reloaded"`)
		}
		s.send(fmt.Sprint("extra", s.rounds)).feed("x\n").exits(0).balances(1, 0)
	case "renew":
		s.command("certs", "--renew").exits(0)
	case "drain":
		drain = s.command("drain", victim)
		s.running[victim].await(s.running[victim].stderr, "draining", 1)
	case "kill":
		s.kill(victim)
		s.up(victim)
	}
	for _, c := range jobs {
		c.feed(half(1))
	}
	for _, c := range jobs {
		sameLines(s.t, c.exits(0).stdout.String(), half(0)+half(1))
		c.stdout = nil // or the test would hold every record to its end
		s.records += 2 * count
	}
	if drain != nil {
		drain.exits(0)
		s.running[victim].exits(0)
		s.up(victim)
	}
	s.send("broken").feed("x\n").exits(1, "exit status 7")
	s.answers("a", "/status.json", 200, "ended_jobs")
}

func (s *soak) inUse(metric string) float64 {
	s.answers("a", "/debug/pprof/heap?gc=1", 200, "")
	return s.metricOf("a", metric)
}

// go test ./cmd/shuffled -tags long -run TestSoak -timeout 30m -v
func TestSoak(t *testing.T) {
	s := &soak{fleet: newFleet(t, "a", ""), links: map[string]*link{}, mishaps: map[string]int{}}
	for _, node := range []string{"a", "b", "c"} {
		s.links[node] = newLink(t, s.addr(node), rate.Inf)
	}
	s.writeConfig()
	s.command("certs", "").exits(0)
	s.up("a b c")
	var live []*trickle
	for i := range 3 {
		live = append(live, newTrickle(s.send(fmt.Sprintf("acked --job live --sender %d/3", i)), "%d"))
	}
	live[2].flows().stop()

	began := time.Now()
	run := func(until time.Duration) {
		for time.Since(began) < until {
			s.round()
			live[0].flows()
		}
	}
	run(*soakFor / 10)
	slack := map[string]float64{"go_goroutines": 12, "process_open_fds": 8, "go_memstats_heap_alloc_bytes": 4 << 20}
	early := map[string]float64{}
	for metric := range slack {
		early[metric] = s.inUse(metric)
	}
	run(*soakFor)
	for metric := range slack {
		var late float64
		eventually(t, func() error {
			if late = s.inUse(metric); late > early[metric]+slack[metric] {
				return fmt.Errorf("%s has grown from %.0f to %.0f", metric, early[metric], late)
			}
			return nil
		})
		t.Logf("%s: %.0f after a tenth of the time, and %.0f at the end", metric, early[metric], late)
	}
	for _, sender := range live {
		s.records += strings.Count(sender.stop(), "\n")
	}
	for _, sender := range live {
		sender.finish()
	}
	t.Logf("%d rounds, %d records, mishaps %v", s.rounds, s.records, s.mishaps)
}
