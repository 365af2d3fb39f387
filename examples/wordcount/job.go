package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// Event time is the number of a line.
const (
	lineCount       = 4000
	windowSize      = 100
	checkpointEvery = 130
	rescaleAt       = 15 // a checkpoint's number

	splitters      = 2
	countersBefore = 2
	countersAfter  = 3
)

var (
	nodes  = []string{"a", "b", "c"}
	stages = map[string]func(*task) error{"lines": lines, "topics": topics, "split": split, "count": count, "join": join}

	placement = map[string][]transport.Endpoint{
		"lines":  {{Node: "a"}},
		"topics": {{Node: "b"}},
		"split":  {{Node: "b"}, {Node: "c", Subtask: 1}},
		"count":  {{Node: "a"}, {Node: "b", Subtask: 1}, {Node: "c", Subtask: 2}},
		"join":   {{Node: "c"}},
	}
)

// A row is the record of every exchange: a line, a word, a word's count or a topic.
type row struct {
	Time  int64
	Text  string
	Count int `json:",omitempty"`
}

// A state is what an operator keeps. Windows go by the time at which they start.
type state struct {
	Counts counts
	Topics map[int64]string
	Result []string
}

type counts map[int64]map[string]int

func (c counts) add(r row) {
	window := r.Time - r.Time%windowSize
	if c[window] == nil {
		c[window] = map[string]int{}
	}
	c[window][r.Text] += r.Count
}

// closedAt returns, in order, the windows that end by a time.
func (c counts) closedAt(now int64) []int64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(window int64) bool { return window+windowSize > now })
}

// text returns so many words, which are the same every time.
func text(seed int64, words int) string {
	ranks := rand.NewZipf(rand.New(rand.NewPCG(uint64(seed), uint64(words))), 1.1, 5, 29)
	all := make([]string, words)
	for i := range all {
		all[i] = fmt.Sprint("w", ranks.Uint64())
	}
	return strings.Join(all, " ")
}

func line(now int64) string     { return text(now, 5) }
func topic(window int64) string { return text(window, 1) }

func summary(window int64, topic string, counts map[string]int) string {
	total := 0
	for _, n := range counts {
		total += n
	}
	return fmt.Sprintf("window %d: %d of its %d words are %q", window, counts[topic], total, topic)
}

func lines(t *task) error {
	if err := t.openOutput(transport.OutputConfig{Exchange: "lines", Producers: 1, To: placement["split"]}); err != nil {
		return err
	}
	w := router.ByLoad(t.out)
	return t.produce(func(now int64) error { return w.Write(encode(row{Time: now, Text: line(now)})) })
}

func topics(t *task) error {
	if err := t.openOutput(transport.OutputConfig{Exchange: "topics", Producers: 1, To: placement["join"]}); err != nil {
		return err
	}
	return t.produce(func(now int64) error {
		if now%windowSize != 0 {
			return nil
		}
		return t.out.Write(0, encode(row{Time: now, Text: topic(now)}))
	})
}

func split(t *task) error {
	counters := placement["count"][:t.counters()]
	if err := t.openOutput(transport.OutputConfig{Exchange: "words", Producers: splitters, To: counters}); err != nil {
		return err
	}
	w, err := router.ByKey(t.out, router.KeyConfig{Table: tables[len(counters)]})
	if err != nil {
		return err
	}
	return t.operate(operator{
		inputs: []string{"lines"},
		row: func(_ int, r row) error {
			for word := range strings.FieldsSeq(r.Text) {
				if err := w.Write([]byte(word), encode(row{r.Time, word, 1})); err != nil {
					return err
				}
			}
			return nil
		},
		emitBarrier: func(e transport.Event) error {
			if e.Value == rescaleAt {
				return w.Rescale(rescaleAt, tables[countersAfter], placement["count"])
			}
			return t.out.Emit(transport.All, e)
		},
	})
}

func count(t *task) error {
	cfg := transport.OutputConfig{Exchange: "counts", Producers: t.counters(), To: placement["join"]}
	if t.isNew() {
		cfg.Producers, cfg.JoinAt = countersAfter, rescaleAt
	}
	if err := t.openOutput(cfg); err != nil {
		return err
	}
	return t.operate(operator{
		inputs: []string{"words"},
		row:    t.add,
		window: func(window int64) error {
			for word, n := range t.state.Counts[window] {
				if err := t.out.Write(0, encode(row{window, word, n})); err != nil {
					return err
				}
			}
			return nil
		},
		rescale: t.rescale,
	})
}

func (t *task) add(_ int, r row) error {
	t.state.Counts.add(r)
	return nil
}

// join is the sink. Its result is part of its state, so that a new attempt repeats none of it.
func join(t *task) error {
	return t.operate(operator{
		inputs: []string{"counts", "topics"},
		row: func(input int, r row) error {
			time.Sleep(t.plan.Delay)
			if input == 0 {
				t.state.Counts.add(r)
			} else {
				t.state.Topics[r.Time] = r.Text
			}
			return nil
		},
		window: func(window int64) error {
			t.state.Result = append(t.state.Result, summary(window, t.state.Topics[window], t.state.Counts[window]))
			delete(t.state.Topics, window)
			return nil
		},
	})
}
