//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
)

func (f *fleet) jobs() (jobs []admin.Summary) {
	f.t.Helper()
	for line := range strings.Lines(f.command("jobs", "--json --timeout 30s").exits(0).stdout.String()) {
		var j admin.Summary
		var fields map[string]any
		check(f.t, json.Unmarshal([]byte(line), &j))
		check(f.t, json.Unmarshal([]byte(line), &fields))
		for _, name := range strings.Fields("job exchange outcome records rejected restarts seconds reason") {
			if _, found := fields[name]; !found {
				f.t.Errorf("%s lacks %s", line, name)
			}
		}
		jobs = append(jobs, j)
	}
	return jobs
}

func TestEndedJobsLeaveATrace(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a b", `exchanges:
  picky: {format: jsonl, exec: [sh, picky.sh], ack: line, prefetch: 1, retries: 1, workers: {a: 1, b: 1}}
  broken: {route: rebalance, exec: [sh, -c, 'cat; [ $SHUFFLED_SUBTASK = 0 ] || { seq 20 >&2; echo "<b>oops" >&2; exit 7; }'], workers: {b: 2}}
  all: {route: broadcast, exec: [cat], workers: {a: 2, b: 2}}`)
	putFile(t, f.dir, "picky.sh", `while read -r x; do [ "$x" != 13 ] || { echo unlucky >&2; exit 1; }; echo $x; done`)
	f.command("jobs", "").exits(1, "did not answer", "node a is down: ")
	f.up("a b")
	f.send("picky --job nightly --rejects bad").feed(numbered("%d", 1, 20)).exits(3)
	f.send("picky --job nightly").feed("13\n").exits(1)
	f.send("broken --job seven").feed("1\n2\n").exits(1)
	f.send("all --job once").feed(numbered("%d", 1, 100)).exits(0)
	live := f.send("all --job live")
	live.write("x\n")

	want := []string{
		"nightly succeeded 20/20 1 []",
		"nightly failed 0/1 0 [unlucky unlucky]",
		"seven failed 0/2 0 [12 13 14 15 16 17 18 19 20 <b>oops]",
		"once succeeded 100/100 0 []",
		"live running 1/1 0 []",
	}
	var jobs []admin.Summary
	eventually(t, func() error {
		var got []string
		jobs = f.jobs()
		for _, j := range jobs {
			got = append(got, fmt.Sprint(j.Name, " ", j.Outcome, " ", j.Records, "/", j.Read, " ", j.Rejected, " ", j.Stderr))
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("jobs lists %q, want %q", got, want)
		}
		return nil
	})
	if jobs[0].Restarts == 0 || !strings.Contains(jobs[2].Reason, "exit status 7") || *jobs[2].Worker != (admin.WorkerName{Subtask: 1, Node: "b"}) {
		t.Errorf("got %+v", jobs)
	}
	for _, command := range []string{"status", "jobs"} {
		if text := f.command(command, "--timeout 30s").exits(0).stdout.String(); !strings.Contains(text, "exit status 7") || !strings.Contains(text, "[worker 1] <b>oops") {
			t.Errorf("%s prints\n%s", command, text)
		}
	}
	f.answers("a", "/status.json", 200, `"worker":{"subtask":1,"node":"b"},"stderr_withheld":true`)
}

func TestTotalsOutlastNodes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a b c", "exchanges: {e: {exec: [cat], ack: line, workers: {a: 1, b: 1, c: 1}}}")
	f.up("a b c")
	first := f.send("e --job j --sender 0/2")
	first.write(numbered("%d", 1, 1000))
	f.until("the missing sender's name", func(c admin.Cluster) bool {
		return len(c.Jobs) == 1 && strings.HasPrefix(c.Jobs[0].Verdict.Reason, "sender 1/2 has not come")
	})
	second := f.send("e --job j --sender 1/2").feed(numbered("%d", 1, 500))
	f.until("each node to have heard of all records", func(c admin.Cluster) bool {
		senders := c.Jobs[0].Senders
		return len(senders) == 2 && senders[0].Records == 1000 && senders[1].Records == 500 && senders[0].Rate+senders[1].Rate == 0
	})
	f.drain("b")
	f.kill("c")
	c := f.status(1)
	if c.Jobs[0].Records != 1500 || c.Nodes[1].State != admin.Drained || c.Nodes[2].State != admin.Down {
		t.Errorf("status has %+v", c)
	}
	first.feed("").exits(0)
	second.exits(0)
	if jobs := f.jobs(); len(jobs) != 1 || jobs[0].Outcome != admin.Succeeded || jobs[0].Records != 1500 {
		t.Errorf("jobs lists %+v", jobs)
	}
}
