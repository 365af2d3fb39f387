package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func onRig(t *testing.T, test func(*testing.T, *rig)) {
	testnet.OnFakeClock(t, func(t *testing.T, net *testnet.Net) { test(t, newRig(t, net)) })
}

func steadily(ctx context.Context) { pass(ctx, 10*time.Millisecond) }
func atOnce(context.Context, int)  {}

func wantVerdict(t *testing.T, got Verdict, limit Limit, words string) {
	t.Helper()
	if got.Limit != limit || !strings.Contains(got.Reason, words) {
		t.Fatalf("got %+v, want the %s and %q", got, limit, words)
	}
}

func TestSurveyNamesAStuckWorker(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.run(flow{produce: steadily, work: func(ctx context.Context, subtask int) {
			if subtask == 1 {
				<-ctx.Done()
			}
		}})
		pass(r.Ctx, 10*time.Second)
		v := r.onlyJob().Verdict
		wantVerdict(t, v, LimitWorker, "worker 1 on node b has been stuck for 10s")
		if *v.Worker != (WorkerName{1, "b"}) || math.Round(v.Seconds) != 10 || v.HotKey != nil {
			t.Errorf("got %+v", v)
		}
	})
}

func TestSurveyNamesASlowWorkerAndItsHotKey(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.run(flow{produce: steadily, key: "\x1b[2J\xff", work: func(ctx context.Context, subtask int) {
			if subtask == 0 {
				pass(ctx, 50*time.Millisecond)
			}
		}})
		pass(r.Ctx, 8*time.Second)
		j := r.onlyJob()
		wantVerdict(t, j.Verdict, LimitWorker, "worker 0 on node a is busy 100% of the time, and has been behind for 8s")
		if rate := j.Workers[0].Rate; rate < 19 || rate > 21 {
			t.Errorf("a worker that takes 50 ms has a rate of %v", rate)
		}
		var text strings.Builder
		testnet.Check(t, r.survey().WriteText(&text, false))
		if !strings.Contains(text.String(), `hot key: "\x1b[2J\xff"`) || strings.ContainsRune(text.String(), '\x1b') {
			t.Errorf("the key is not shown as text:\n%q", text.String())
		}
	})
}

func TestSurveyBlamesASlowSender(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.run(flow{produce: steadily, work: atOnce})
		pass(r.Ctx, 4*time.Second)
		j := r.onlyJob()
		wantVerdict(t, j.Verdict, LimitSender, "as fast as they are sent")
		if len(j.Senders) != 1 || math.Abs(j.Senders[0].Rate-100) > 2 || math.Abs(j.Workers[0].Share-0.5) > 0.01 {
			t.Errorf("got %+v", j)
		}
	})
}

func TestSurveyBlamesTheNetwork(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		relay := r.Relay("b")
		r.run(flow{produce: steadily, work: atOnce})
		pass(r.Ctx, time.Second)
		relay.Allow(0)
		pass(r.Ctx, 10*time.Second)
		wantVerdict(t, r.onlyJob().Verdict, LimitNetwork, "down: b")
		if s := r.monitors["a"].snapshot().Jobs[0].Senders[0]; s.Blocked < 0.9 {
			t.Errorf("the sender does not report its wait: %+v", s)
		}
		relay.Mend()
	})
}

func TestAWorkerThatOwesAnAnswerIsStuck(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		r.start("b")
		w := r.job(m, "enrich", "one").Worker(0)
		for owed := range 5 { // being given more is no progress
			w.Owes(owed + 1)
			pass(r.Ctx, time.Second)
		}
		wantVerdict(t, r.onlyJob().Verdict, LimitWorker, "stuck for 5s")
		w.Add(1)
		w.Owes(4)
		wantVerdict(t, r.onlyJob().Verdict, LimitWorker, "behind for 5s")
		w.Owes(0)
		pass(r.Ctx, 3*time.Second)
		wantVerdict(t, r.onlyJob().Verdict, LimitSender, "no records")
	})
}

func TestAJobOutlastsItsOnlyNode(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		a := r.start("a")
		r.start("b")
		r.job(a, "enrich", "daily").Worker(0)
		counts := Counts{Read: 70, Done: 5, Rejected: 1}
		end := Report(r.Node("c"), Sender{Exchange: r.cfg.Exchanges["enrich"], Job: "daily", Nodes: r.cfg.NodeNames(), Counts: func() Counts { return counts }})
		pass(r.Ctx, time.Minute)
		a.Close()
		testnet.Check(t, a.node.Close())
		pass(r.Ctx, 10*time.Second)
		j := r.onlyJob()
		wantVerdict(t, j.Verdict, LimitNetwork, "down: a")
		if j.Records != 70 || j.Route != "load" || j.Age < 60 {
			t.Errorf("got %+v", j)
		}
		end(counts, errors.New("no node"))
		if c := r.survey(); len(c.Jobs) > 0 || len(c.Ended) != 1 || c.Ended[0].Outcome != Failed || c.Ended[0].Records != 6 || c.Ended[0].Read != 70 {
			t.Errorf("got %+v", c)
		}
	})
}

func TestRequestsToANodeThatHasGoneHoldNoRecordUp(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		sender := r.Node("c")
		meter := newSenderMeter(sender, Sender{Exchange: r.cfg.Exchanges["enrich"]})
		testnet.Check(t, r.Output(sender, transport.OutputConfig{Exchange: "/job", To: []transport.Endpoint{{Node: "b"}}}).Write(0, []byte("{}")))
		for range 10 {
			pass(r.Ctx, samplePeriod)
			if blocked := meter.report(Counts{}).Blocked; blocked > 0 {
				t.Fatalf("the sender says that it waits for a share of %v", blocked)
			}
		}
	})
}

func TestSurveyShowsANodeGoDownAndComeBack(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.start("a").SetState(Draining)
		for range 3 {
			began := time.Now()
			c := r.survey()
			if c.Nodes[0].State != Draining || c.Nodes[1].State != Down || c.Nodes[1].Error == "" || time.Since(began) > time.Second {
				t.Fatalf("after %v got %+v", time.Since(began), c.Nodes)
			}
			b := r.start("b")
			if c := r.survey(); len(c.Down()) > 0 {
				t.Fatalf("b is up, but got %+v", c.Nodes)
			}
			b.Close()
			testnet.Check(t, b.node.Close())
		}
	})
}

func TestANodeWithoutAMonitorTimesOut(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.start("a")
		r.Node("b")
		if got := r.survey().Nodes[1].Error; got != "no answer within 3s" {
			t.Errorf("got %q", got)
		}
	})
}

func TestANodeAnswersWithItsPoolFull(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		m := r.start("a", func(c *transport.Config) { c.Memory = 1 << 20 })
		r.start("b")
		for subtask := 0; ; subtask++ {
			in, err := m.node.OpenInput(r.Ctx, transport.InputConfig{Exchange: "x", Subtask: subtask, Elastic: true})
			if errors.Is(err, transport.ErrMemory) {
				break
			}
			testnet.Check(t, err)
			defer in.Close()
		}
		for range 5 {
			if c := r.survey(); len(c.Down()) > 0 {
				t.Fatalf("got %+v", c.Nodes)
			}
			if page, err := (&surveyCache{monitor: m}).get(); err != nil || strings.Count(string(page), `"ready"`) != 2 {
				t.Fatalf("the page gets %s: %v", page, err)
			}
		}
	})
}

func TestBadMessagesLeaveTheInboxWorking(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		r.start("b")
		r.job(m, "users", "daily")
		out := r.Output(r.Node("c"), transport.OutputConfig{Exchange: inboxExchange, To: []transport.Endpoint{{Node: "a"}}})
		r.Send(out, [][]byte{
			nil, []byte("{"), []byte(`{"report": 7}`), make([]byte, 1<<20),
			[]byte(`{"protocol": 1, "report": {"exchange": "users", "job": "daily"}}`),
			[]byte(`{"protocol": 2, "report": {"exchange": "users", "job": "other"}}`),
		}).Wait()
		if j := r.onlyJob(); len(j.Senders) != 0 {
			t.Errorf("got %+v", j.Senders)
		}
	})
}

func TestASenderThatEndsStaysCounted(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.job(r.start("a"), "users", "daily").Worker(0)
		end := Report(r.Node("c"), Sender{Exchange: r.cfg.Exchanges["users"], Job: "daily", Counts: func() Counts { return Counts{Read: 7} }})
		pass(r.Ctx, 2*time.Second)
		if j := r.onlyJob(); len(j.Senders) != 1 || j.Records != 7 {
			t.Errorf("with node b down, got %+v", j)
		}
		end(Counts{Read: 7, Done: 7}, nil)
		pass(r.Ctx, time.Minute)
		if j := r.onlyJob(); j.Records != 7 || j.Senders[0].Silent != 0 {
			t.Errorf("got %+v", j)
		}
	})
}

func TestTheLargestAnswerFitsInARecord(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		long := strings.Repeat("<", 2*maxReason)
		keys := slices.Repeat([]HotKey{{Key: long, Records: math.MaxUint64}}, maxKeys+1)
		start := func(name string, senders int, outcome Outcome) *Job {
			j := m.StartJob(r.cfg.Exchanges["users"], name, senders, senders)
			for index := range senders {
				node := fmt.Sprintf("%0200d%s", index, name)
				j.Admit(index, node, 0)
				m.hear(transport.Endpoint{Node: node}, &report{Exchange: "users", Job: name, SenderStatus: SenderStatus{Keys: keys}, Outcome: outcome, Reason: long})
			}
			return j
		}
		for i := range 3 * pastJobs {
			j := start(fmt.Sprint("past", i), 10, []Outcome{Failed, Succeeded}[i%2])
			w := j.Worker(0)
			for range 2 * stderrLines {
				w.Stderr([]byte(long))
			}
			w.Failed()
			j.End([]error{errors.New(long), nil}[i%2])
		}
		const jobs = 8
		for i := range jobs {
			start(fmt.Sprint(i), 256, "")
		}
		s := m.snapshot()
		if data, err := json.Marshal(s); err != nil || len(data) > transport.DefaultMaxRecord {
			t.Errorf("the answer has %d bytes: %v", len(data), err)
		}
		if s.Node.Omitted == 0 || s.Node.Omitted+len(s.Jobs) != jobs || len(s.Traces) != 2*pastJobs+len(s.Jobs) {
			t.Errorf("%d jobs are listed and %d left out, with %d traces", len(s.Jobs), s.Node.Omitted, len(s.Traces))
		}
	})
}

func TestParseSnapshot(t *testing.T) {
	for answer, want := range map[string]string{
		`{"protocol": 2, "node": {"state": "ready"}}`: "<nil>",
		`{"node": "changed", "protocol": 1}`:          "speaks version 1 of the status protocol, and this shuffled speaks 2",
		`{"protocol": 2, "jobs": 5}`:                  "unreadable",
		`{}`:                                          "no status",
	} {
		if _, err := parseSnapshot([]byte(answer)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", answer, err, want)
		}
	}
}
