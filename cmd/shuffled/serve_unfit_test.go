//go:build unix

package main

import (
	"fmt"
	"strings"
	"testing"
)

const twoWays = `exchanges:
  acked: {exec: [cat], ack: line, workers: {a: 1, b: 1}}
  plain: {exec: [cat], workers: {a: 1, b: 1}}`

func TestAnUnfitNodeIsLeftOutUntilItIsMended(t *testing.T) {
	t.Parallel()
	const own, other = "tls: {dir: certs}\n", "tls: {dir: other}\n"
	for name, c := range map[string]struct {
		nodes, settings, node, says string
		before, after               string // the exchanges of the jobs that begin before and after it comes up
	}{
		"another config": {"a b", own + strings.ReplaceAll(twoWays, "b: 1", "b: 2"), "b", "workers is [a:1 b:2] here", "acked plain", "acked plain"},
		"no TLS":         {"a b", twoWays, "b", "TLS", "acked", "plain"},
		"another name":   {"a x=b", own, "x", "not b", "plain", "acked"},
		"another CA":     {"a b", other + twoWays, "b", "unknown authority", "plain", "acked"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, "a b", own+twoWays)
			f.configure("unfit.yaml", c.nodes, c.settings)
			f.command("certs", "").exits(0)
			if strings.HasPrefix(c.settings, "tls") {
				f.program("certs", "unfit.yaml").exits(0)
			}
			f.up("a")
			var jobs []*trickle
			begin := func(exchanges string) {
				for e := range strings.FieldsSeq(exchanges) {
					jobs = append(jobs, newTrickle(f.send(fmt.Sprint(e, " --job j", len(jobs))), "%d").flows())
				}
			}
			begin(c.before)
			f.start("unfit.yaml", c.node)
			begin(c.after)
			for _, j := range jobs {
				j.await(j.stderr, `node "b" is left out`, 1)
				j.flows()
			}
			f.kill(c.node)
			b := f.start("nodes.yaml", "b")
			b.await(b.stderr, "job started", len(jobs))
			f.drain("a")
			for _, j := range jobs {
				j.flows().finish(c.says)
				if n := strings.Count(j.stderr.String(), `node "b" is left out`); n != 1 {
					t.Errorf("there are %d warnings", n)
				}
			}
		})
	}
}

func TestAJobWaitsOutAStaleAddress(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a b", "exchanges: {e: {route: rebalance, exec: [cat], workers: {a: 1, b: 1}}}")
	f.configure("stale.yaml", "x=b", "")
	f.up("a")
	f.start("stale.yaml", "x")
	job := newTrickle(f.send("e"), "%d")
	job.await(job.stderr, `node "b" is needed`, 1)
	f.kill("x")
	f.up("b")
	job.flows().finish(`belongs to node "x"`)
}

// Its records would go to the workers of the job that has the name.
func TestASenderThatTakesARunningJobsNameIsNotLetOntoAnotherNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a b", twoWays)
	f.up("a")
	first := newTrickle(f.send("acked --job j"), "%d").flows()
	f.send("acked --job j").feed("stray\n").exits(2, "already has sender")
	f.configure("nodes.yaml", "a b", strings.ReplaceAll(twoWays, "b: 1", "b: 2"))
	f.send("acked --job j").feed("stray\n").exits(2, "is running under another config")
	first.finish()
}

func TestANodeWhosePoolIsFullAnswers(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a b", "memory: 1MiB\nexchanges: {e: {route: rebalance, exec: [cat], workers: {a: 2}}}")
	f.up("a b")
	var jobs []*child
	for full := false; !full; {
		c := f.send("e")
		c.write("x\n")
		eventually(t, func() error {
			if full = strings.Contains(c.stderr.String(), "no memory"); !full && c.stdout.String() == "" {
				return fmt.Errorf("job %d is neither served nor refused", len(jobs))
			}
			return nil
		})
		jobs = append(jobs, c)
	}
	waiting := jobs[len(jobs)-1]
	if listed := f.status(0).Jobs; len(listed) < len(jobs)-1 || len(jobs) < 3 {
		t.Errorf("of %d jobs, status lists %d", len(jobs), len(listed))
	}
	f.answers("a", "/status.json", 200, fmt.Sprintf(`"addr":%q,"state":"ready"`, f.addr("b")))

	jobs[0].feed("").exits(0)
	waiting.await(waiting.stdout, "x\n", 1)
	drains := []*child{f.command("drain", "a"), f.command("drain", "a")}
	f.running["a"].await(f.running["a"].stderr, "asked to drain", len(drains))
	f.answers("a", "/readyz", 503, "draining")
	f.status(0)
	for _, c := range jobs[1:] {
		c.feed("").exits(0)
	}
	for _, c := range drains {
		c.exits(0)
	}
}
