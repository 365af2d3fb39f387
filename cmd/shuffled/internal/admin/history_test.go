package admin

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func lastReport(m *Monitor, sender, job string, outcome Outcome, reason string) {
	m.hear(transport.Endpoint{Node: sender}, &report{Exchange: "users", Job: job, SenderStatus: SenderStatus{Records: 10, Rejected: 1}, Outcome: outcome, Reason: reason})
}

func TestTheOutcomeOfAJobOnTwoNodes(t *testing.T) {
	lost := errors.New("lost")
	for name, c := range map[string]struct {
		first, second error // how the nodes' shares end
		word, want    Outcome
		reason        string
	}{
		"the sender did without a node":         {lost, lost, Succeeded, Succeeded, ""},
		"the sender failed after the nodes":     {nil, nil, Failed, Failed, "its own"},
		"no word, and the last node did well":   {lost, nil, "", Succeeded, ""},
		"no word, and the last node was failed": {nil, lost, "", Failed, "lost"},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, func(t *testing.T, r *rig) {
				a, b := r.start("a"), r.start("b")
				shares := []*Job{r.job(a, "users", "j"), r.job(b, "users", "j")}
				for i, err := range []error{c.first, c.second} {
					shares[i].Worker(i).Add(5)
					if jobs := r.survey().History; len(jobs) != 1 || jobs[0].Outcome != Running {
						t.Fatalf("got %+v", jobs)
					}
					pass(r.Ctx, time.Second)
					shares[i].End(err)
				}
				if c.word != "" {
					lastReport(b, "c", "j", c.word, c.reason)
				}
				pass(r.Ctx, time.Minute)
				jobs := r.survey().History
				if len(jobs) != 1 || jobs[0].Outcome != c.want || jobs[0].Reason != c.reason || jobs[0].Read != 10 || jobs[0].Seconds < 2 || jobs[0].Seconds > 3 {
					t.Errorf("got %+v", jobs)
				}
			})
		})
	}
}

func TestJobsOfOneNameAreToldApartByTheirSenders(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		a, b := r.start("a"), r.start("b")
		for _, sender := range []string{"monday", "monday", "monday", "tuesday"} {
			for _, m := range []*Monitor{a, b} {
				j := m.StartJob(r.cfg.Exchanges["users"], "nightly", 2, 2)
				j.Admit(0, sender, 0)
				j.End(errors.New(sender))
			}
			pass(r.Ctx, time.Second)
		}
		lastReport(a, "wednesday", "nightly", Failed, "refused")
		var reasons []string
		for _, j := range r.survey().History {
			reasons = append(reasons, j.Reason)
		}
		if !slices.Equal(reasons, []string{"monday", "tuesday", "refused"}) || len(a.past) != 3 {
			t.Errorf("got %q, of %d that node a keeps", reasons, len(a.past))
		}
	})
}

func TestAFailureOutlastsManySuccesses(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		j := r.job(m, "users", "bad")
		crashed, failed, bystander := j.Worker(0), j.Worker(1), j.Worker(2)
		crashed.Restarted()
		for i := range 25 {
			failed.Stderr(fmt.Appendf(nil, "secret %d\x1b", i))
		}
		failed.Failed()
		bystander.Failed()
		j.End(errors.New("two\nlines"))
		for i := range 5 * pastJobs {
			pass(r.Ctx, time.Millisecond)
			j := r.job(m, "users", fmt.Sprint(i))
			j.Worker(0)
			j.End(nil)
		}
		c := r.survey()
		bad := c.Ended[len(c.Ended)-1]
		if len(c.History) != pastJobs+1 || len(c.Ended) != lately+1 || bad.Reason != "two; lines" || bad.Restarts != 1 ||
			*bad.Worker != (WorkerName{1, "a"}) || len(bad.Stderr) != stderrLines || bad.Stderr[0] != `secret 15\x1b` {
			t.Errorf("of %d jobs, %d have ended lately, and the oldest of those is %+v", len(c.History), len(c.Ended), bad)
		}
		for _, r.cfg.ShowStderr = range []bool{false, true} {
			page, err := (&surveyCache{monitor: m}).get()
			if err != nil || strings.Contains(string(page), "secret") != r.cfg.ShowStderr {
				t.Errorf("with show-stderr %v the page gets %s: %v", r.cfg.ShowStderr, page, err)
			}
		}
	})
}

func TestOnlyANodeThatSaidSoLastIsDrained(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.start("a")
		for _, want := range []State{Drained, Down} {
			b := r.start("b")
			b.SayStarted()
			if pass(r.Ctx, time.Second); want == Drained {
				b.SayDrained()
			}
			b.Close()
			testnet.Check(t, b.node.Close())
			if got := r.survey().Nodes[1]; got.State != want {
				t.Errorf("got %+v, want %s", got, want)
			}
		}
	})
}
