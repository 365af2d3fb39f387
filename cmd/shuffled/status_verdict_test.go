//go:build unix

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
)

var verdictWithin = flag.Duration("verdict-within", 0, "fail a verdict that is not right from so long after its job's start, for as long again")

// A cause is something that holds a job up, and the verdict that it should lead to.
type cause struct {
	worker  string // a shell script, which is given the route
	record  string // in which %d stands for its number
	perTick int    // records, ten times a second
	verdict string // a pattern for limit, reason and hot key
}

const slowWorker = `while read -r x; do sleep 0.5; echo "$x"; done`

var (
	wideRecord = "%d" + strings.Repeat(".", 4000)
	causes     = map[string]cause{
		"worker": {"case $1$SHUFFLED_SUBTASK in load* | *0) ;; *) exec cat ;; esac\n" + slowWorker, "%d", 5,
			`^worker: (worker 0 on node a is busy|2 of 2 workers are busy).* hot=$`},
		"hot-key": {slowWorker, "whale", 5, `^worker: worker \d on node a .* hot=whale$`},
		"network": {"exec cat", wideRecord, 10, `^network: .* hot=$`},
		"sender":  {"exec cat", "%d", 1, `^sender: the workers take records as fast as they are sent hot=$`},
		"output":  {"exec cat", wideRecord, 3, `^sender: .* standard output hot=$`},
	}
	allRoutes = []string{"load", "rebalance", "key", "broadcast", "forward", "rescale", "load-rescale"}
)

func TestTheVerdictNamesTheCauseOnEveryRoute(t *testing.T) {
	t.Parallel()
	for turn, name := range slices.Sorted(maps.Keys(causes)) {
		c := causes[name]
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			routes := allRoutes
			if name == "hot-key" {
				routes = []string{"key"}
			}
			s, listen := &site{t: t, dir: t.TempDir()}, spareAddr()
			addr := listen
			if name == "network" {
				addr = newLink(t, listen, 50<<10).addr
			}
			config, want := fmt.Sprintf("nodes: {a: {addr: %q, listen: %q}}\nexchanges:\n", addr, listen), map[string]string{}
			for i, route := range routes {
				workers := 2
				if route == "forward" {
					workers = 1
				}
				for suffix, ack := range map[string]string{"": "", "-ack": "ack: line,"} {
					// A cause meets each route either with or without ack, and both only against the clock.
					if *verdictWithin == 0 && len(routes) > 1 && (ack == "") == ((turn+i)%2 == 0) {
						continue
					}
					config += fmt.Sprintf("  %s: {route: %s, %s exec: [sh, w.sh, %[2]s], workers: {a: %[4]d}}\n", route+suffix, route, ack, workers)
					want[route+suffix] = c.verdict
				}
			}
			putFile(t, s.dir, "nodes.yaml", config)
			putFile(t, s.dir, "w.sh", c.worker)
			s.serve("a")
			for exchange := range want {
				s.pace(exchange, c, name != "output")
			}
			s.settles(want)
		})
	}
}

// Records go round it, so that the input sets the pace.
func TestOneSlowWorkerOfALoadRouteIsNotTheLimit(t *testing.T) {
	t.Parallel()
	s := newSite(t, "exchanges: {plain: {exec: [sh, w.sh], workers: {b: 4}}, acked: {exec: [sh, w.sh], ack: line, workers: {b: 4}}}")
	putFile(t, s.dir, "w.sh", "[ $SHUFFLED_SUBTASK = 0 ] || exec cat\n"+slowWorker)
	s.serve("b")
	const verdict = "^sender: .* go round worker 0 on node b"
	s.pace("plain", cause{record: "%d", perTick: 10}, true)
	s.pace("acked", cause{record: "%d", perTick: 10}, true)
	s.settles(map[string]string{"plain": verdict, "acked": verdict})
}

// pace starts a sender, and feeds it until the test ends.
func (s *site) pace(exchange string, c cause, read bool) {
	sender := prepare(s.t, s.dir, "send", "nodes.yaml", exchange)
	if sender.cmd.Stdout = nil; !read {
		_, err := sender.cmd.StdoutPipe()
		check(s.t, err)
	}
	sender.start()
	go func() {
		for n, tick := 0, time.Tick(100*time.Millisecond/time.Duration(c.perTick)); ; n++ {
			line := c.record + "\n"
			if _, err := io.WriteString(sender.stdin, strings.Replace(line, "%d", fmt.Sprint(n), 1)); err != nil {
				return
			}
			<-tick
		}
	}()
}

// settles waits until the job of each exchange has had a verdict that matches, three
// times running and over a whole window of rates.
func (s *site) settles(want map[string]string) {
	s.t.Helper()
	watch := s.command("status", "--watch --json --interval 250ms --timeout 30s")
	streak, since, last, seen := map[string]int{}, map[string]float64{}, map[string]string{}, 0
	eventually(s.t, func() error {
		lines := strings.Split(watch.stdout.String(), "\n")
		for ; seen < len(lines)-1; seen++ {
			var cluster admin.Cluster
			check(s.t, json.Unmarshal([]byte(lines[seen]), &cluster))
			for _, j := range cluster.Jobs {
				e, got := j.Exchange, fmt.Sprintf("%s: %s hot=", j.Verdict.Limit, j.Verdict.Reason)
				if j.Verdict.HotKey != nil {
					got += j.Verdict.HotKey.Key
				}
				switch last[e] = got; {
				case want[e] == "":
				case !regexp.MustCompile(want[e]).MatchString(got):
					streak[e], since[e] = 0, j.Age
					if *verdictWithin > 0 && j.Age > verdictWithin.Seconds() {
						s.t.Fatalf("after %.1f s, %s has %q: %+v", j.Age, e, got, j)
					}
				case j.Age > max(3, 2*verdictWithin.Seconds()):
					if streak[e]++; streak[e] == 3 {
						delete(want, e)
					}
				}
			}
		}
		for e := range want {
			return fmt.Errorf("%s has %q, want %s; %d jobs are unsettled", e, last[e], want[e], len(want))
		}
		return nil
	})
	s.t.Logf("the last wrong verdict came after %.1f s", slices.Max(append(slices.Collect(maps.Values(since)), 0)))
	watch.signal(syscall.SIGINT)
	watch.exits(0)
}
