package admin

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestJudge(t *testing.T) {
	type (
		workers = []WorkerStatus
		senders = []SenderStatus
	)
	down, drained := []NodeStatus{{Name: "b", State: Down}}, []NodeStatus{{Name: "c", State: Drained}}
	for name, c := range map[string]struct {
		route   string
		workers workers
		senders senders
		missing []NodeStatus
		limit   Limit
		words   string
	}{
		"a narrow link":                       {"key", workers{{Rate: 5}, {Rate: 5}}, senders{{Blocked: 0.9}}, nil, LimitNetwork, "waits to send 90%"},
		"a silent sender":                     {"key", workers{{}}, senders{{Silent: 4}}, nil, LimitNetwork, "from sender 0 for 4s"},
		"a lost node that keys need":          {"key", workers{{Busy: 1}}, nil, down, LimitNetwork, "down: b"},
		"a lost node that load goes round":    {"load", workers{{Rate: 5}}, senders{{}}, down, LimitSender, "as fast as"},
		"a straggler that load goes round":    {"load", workers{{Rate: 90}, {Rate: 1, Busy: 1}}, senders{{}}, nil, LimitSender, "go round worker 1"},
		"a stuck worker that has records":     {"load", workers{{Rate: 90}, {Stuck: 9, Busy: 1}}, senders{{}}, nil, LimitWorker, "worker 1 on node a has been stuck for 9s"},
		"several that are stuck":              {"key", workers{{Stuck: 3}, {Stuck: 70}}, nil, nil, LimitWorker, "1m10s, the longest of 2"},
		"all busy under load":                 {"load", workers{{Rate: 9, Busy: 1}, {Rate: 2, Busy: 0.9}}, nil, nil, LimitWorker, "2 of 2 workers are busy; worker 1 on node a is slow"},
		"output that nobody reads":            {"load", workers{{Stuck: 9, Busy: 1, Held: 1}}, senders{{Blocked: 1, Writing: 1}}, nil, LimitSender, "standard output"},
		"a narrow way back":                   {"load", workers{{Busy: 1, Held: 0.8}}, senders{{Blocked: 1}}, nil, LimitNetwork, "the output of worker 0"},
		"output that waits for a straggler":   {"load", workers{{Busy: 1, Held: 1}, {Stuck: 5}}, senders{{Blocked: 1}}, nil, LimitWorker, "worker 1"},
		"two as busy under keys":              {"key", workers{{Busy: 1, Queued: 1}, {Busy: 0.98, Queued: 900}, {}}, nil, nil, LimitWorker, "worker 1 on node a and worker 0"},
		"a drained node that keys need":       {"key", nil, nil, append(down, drained...), LimitNetwork, "down: b, and on nodes that are drained: c"},
		"a full link beside a lost node":      {"load", workers{{Rate: 5}}, senders{{Blocked: 1}}, down, LimitNetwork, "waits to send"},
		"all on their first record":           {"load", workers{{Stuck: 5}, {Stuck: 6}}, nil, nil, LimitWorker, "none of the 2 workers has made progress for 5s"},
		"a link too full for any report":      {"load", workers{{Rate: 5, Fed: true}}, nil, nil, LimitNetwork, "no report from the sender"},
		"a sender that has ended":             {"load", workers{{Rate: 5}}, nil, nil, LimitSender, "as fast as"},
		"output that is confirmed late":       {"load", workers{{}}, senders{{Blocked: 1, Writing: 1}}, nil, LimitSender, "standard output"},
		"a narrow link that holds output too": {"key", workers{{Busy: 0.6, Held: 0.45}}, senders{{Blocked: 0.9}}, nil, LimitNetwork, "waits to send"},
		"a job that has just begun":           {"key", nil, nil, nil, LimitSender, "no records"},
	} {
		t.Run(name, func(t *testing.T) {
			for i, w := range c.workers {
				c.workers[i].Subtask, c.workers[i].Evidence = i, Tally{30 * w.Rate, 30}
			}
			j := JobStatus{Route: c.route}
			j.absorb("a", JobStatus{Age: 10, Workers: c.workers, Senders: c.senders})
			j.addUp()
			wantVerdict(t, judge(&j, c.missing), c.limit, c.words)
		})
	}
}

func TestRecordsGoRoundOnlyTheWorkersOfTheirOwnProducer(t *testing.T) {
	for producers, limit := range map[int]Limit{1: LimitSender, 2: LimitWorker} {
		j := JobStatus{Route: "load-rescale", Producers: producers, Senders: []SenderStatus{{}}, Workers: []WorkerStatus{
			{Subtask: 0, Rate: 1, Busy: 1, Evidence: Tally{9, 9}}, {Subtask: 1, Rate: 1, Busy: 1}, {Subtask: 2, Rate: 90}, {Subtask: 3, Rate: 90},
		}}
		j.addUp()
		wantVerdict(t, judge(&j, nil), limit, "worker 0")
	}
}

func TestTheWorkersThatMatterComeFirst(t *testing.T) {
	j := JobStatus{Route: "key", Workers: make([]WorkerStatus, 4096)}
	for i := range j.Workers {
		j.Workers[i].Subtask = i
	}
	j.Workers[4000].Stuck, j.Workers[3000].Stuck, j.Workers[2000].Busy, j.Workers[1000].Records = 9, 5, 0.6, 50
	j.addUp()
	j.Verdict = judge(&j, nil)
	j.Notable = notableWorkers(&j)
	for brief, rows := range map[bool]int{true: notable, false: len(j.Workers)} {
		var text strings.Builder
		j.writeText(&text, brief)
		got := regexp.MustCompile(`(?m)^  \d+`).FindAllString(text.String(), -1)
		if len(got) != rows || strings.Join(got[:5], "") != "  4000  3000  2000  1000  0" {
			t.Errorf("got %d rows, from %q on", len(got), got[:5])
		}
	}
}

func TestPrintable(t *testing.T) {
	if got, want := Printable("Zoë 東\t\x1b\u009b\u202e\xff\"\\"), `Zoë 東\t\x1b\u009b\u202e\xff"\`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	rapid.Check(t, func(t *rapid.T) {
		raw := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text")
		key := trimKeys([]HotKey{{Key: raw}})[0].Key
		if len(key) > maxKeyBytes || !utf8.ValidString(key) || strings.ContainsFunc(key, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Fatalf("got %q", key)
		}
		if again := trimKeys([]HotKey{{Key: key}})[0].Key; again != key {
			t.Fatalf("%q became %q on its second hop", key, again)
		}
	})
}
