package worker

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

func (n *shuffledNode) openProducer(ctx context.Context, s *Source) (func() error, error) {
	out, err := n.openOutput(ctx, 0, s.Subtask)
	if err != nil {
		return nil, err
	}
	w, err := n.writer(out, s)
	if err != nil {
		return nil, err
	}
	if n.OpenFirst != "" {
		// An input delivers a time only once it has come on every channel.
		w.Cues = append(w.Cues, Cue{0, func() error {
			return out.Emit(transport.All, transport.Event{Kind: transport.EventTime, Value: 1})
		}})
	}
	n.addCheckpoints(&w, out, s)
	return func() error {
		if err := s.Run(w); err != nil {
			return err
		}
		if err := out.Finish(ctx); err != nil || n.Storage != scenario.Keep {
			return err
		}
		return n.announceKept(ctx, s)
	}, nil
}

func (n *shuffledNode) writer(out *transport.Output, s *Source) (Writer, error) {
	switch n.Route {
	case scenario.Forward:
		w, err := router.Forward(out, n.Producers.Count(), n.Consumers.Count())
		if n.WholeBuffers && n.Size > buffer.DefaultSize {
			return giver(out), err
		}
		if n.WholeBuffers {
			return Writer{Reserve: w.Reserve, Write: func(record []byte) error { return out.Commit(len(record)) }}, err
		}
		return Writer{Write: w.Write}, err
	case scenario.Broadcast:
		return Writer{Write: router.Broadcast(out).Write}, nil
	case scenario.Rebalance, scenario.Rescale:
		w := router.Rebalance(out)
		return Writer{Write: w.Write, Cues: n.memberCues(out, true, func() { *w = *router.Rebalance(out) })}, nil
	case scenario.LeastBacklog:
		w := newLeastBacklog(out, n.Job)
		return Writer{Write: w.write, Cues: n.memberCues(out, true, w.reset)}, nil
	case scenario.Key:
		return n.keyWriter(out, s)
	case scenario.Bucket:
		return n.bucketWriter(out)
	}
	// On a load route a consumer leaves by itself, and producers need not know.
	return Writer{Write: router.ByLoad(out).Write, Cues: n.memberCues(out, false, func() {})}, nil
}

// giver makes records in memory of its own, which it hands over and gets back.
func giver(out *transport.Output) Writer {
	var mu sync.Mutex
	var spare [][]byte // the last is the likeliest to be in the cache
	return Writer{
		Reserve: func(size int) (record []byte, _ error) {
			mu.Lock()
			defer mu.Unlock()
			if len(spare) == 0 {
				return make([]byte, size), nil
			}
			record, spare = spare[len(spare)-1], spare[:len(spare)-1]
			return record, nil
		},
		Write: func(record []byte) error {
			return out.Give(0, record, func() {
				mu.Lock()
				defer mu.Unlock()
				spare = append(spare, record)
			})
		},
	}
}

// memberCues tell an output of consumers that join and, if asked, that leave.
func (n *shuffledNode) memberCues(out *transport.Output, leaves bool, changed func()) (cues []Cue) {
	for _, f := range n.Schedule(scenario.DoJoin, scenario.DoLeave) {
		if f.Do == scenario.DoLeave && !leaves {
			continue
		}
		cues = append(cues, Cue{f.At, func() error {
			defer changed()
			if f.Do == scenario.DoJoin {
				return out.SetConsumers(slices.Concat(out.Consumers(), n.layers[1][*f.Consumer:][:1]))
			}
			return out.SetConsumers(slices.DeleteFunc(out.Consumers(), func(e transport.Endpoint) bool { return e.Subtask == *f.Consumer }))
		}})
	}
	return cues
}

func (n *shuffledNode) keyWriter(out *transport.Output, s *Source) (Writer, error) {
	cfg := router.KeyConfig{Spread: n.Spread}
	if len(n.Stages) == 0 { // the tables are of the consumers
		cfg.Table = n.tables[0]
	}
	w, err := router.ByKey(out, cfg)
	writer := Writer{Write: n.writeByKey(w)}
	for i, f := range n.Schedule(scenario.DoRescale) {
		writer.Cues = append(writer.Cues, Cue{f.At, func() error {
			s.switched()
			return w.Rescale(int64(i+1), n.tables[i+1], n.layers[1][:f.To])
		}})
	}
	return writer, err
}

func (n *shuffledNode) writeByKey(w *router.KeyWriter) func([]byte) error {
	// The key lies amid a cache line of its own, which no other producer writes to.
	scratch := &new([16][8]byte)[8]
	population := n.population
	return func(record []byte) error {
		id, _ := measure.Header(record)
		return w.Write(scenario.KeyBytes(scratch, population.Key(id)), record)
	}
}

func (n *shuffledNode) bucketWriter(out *transport.Output) (Writer, error) {
	w, err := router.ByBucket(out)
	tables := make([]string, n.Keys/scenario.BucketsPerTable+1)
	for i := range tables {
		tables[i] = tableName(i)
	}
	return Writer{Write: func(record []byte) error {
		id, _ := measure.Header(record)
		key := n.population.Key(id)
		return w.Write(tables[key/scenario.BucketsPerTable], key%scenario.BucketsPerTable, record)
	}}, err
}

func tableName(i int) string { return "table-" + strconv.Itoa(i) }

// BucketOwner returns the consumer to which [router.ByBucket] promises to send a key.
func BucketOwner(key, consumers int) int {
	first := xxhash.Sum64String(tableName(key/scenario.BucketsPerTable)) % uint64(consumers)
	return (int(first) + key%scenario.BucketsPerTable) % consumers
}

// leastBacklog binds each record as it is written, to whichever of the next few
// channels has the fewest waiting at the sender. It is the rule of Flink's
// adaptive partitioner, on this stack's queues.
type leastBacklog struct {
	out     *transport.Output
	to      []transport.Endpoint
	backlog []uint64 // bytes, by channel
	last    int
	// Asking for the backlogs takes a lock, so an unpaced producer asks only every
	// so many records, and counts its own in between.
	askEvery, untilAsked int
}

func newLeastBacklog(out *transport.Output, j *Job) *leastBacklog {
	w := &leastBacklog{out: out, askEvery: 256}
	if j.Paced() {
		w.askEvery = 1
	}
	w.reset()
	return w
}

func (w *leastBacklog) reset() {
	w.to = w.out.Consumers()
	w.backlog = make([]uint64, len(w.to))
	w.last, w.untilAsked = w.out.Subtask()%len(w.backlog), 0
}

func (w *leastBacklog) write(record []byte) error {
	const scanned = 4
	if w.untilAsked == 0 {
		w.untilAsked = w.askEvery
		for _, c := range w.out.Stats().Channels {
			if i := slices.Index(w.to, c.Other); i >= 0 {
				w.backlog[i] = c.Backlog.Bytes
			}
		}
	}
	w.untilAsked--
	best := -1
	for i, c := 0, w.last; i < scanned; i++ {
		if c++; c == len(w.backlog) {
			c = 0
		}
		if best < 0 || w.backlog[c] < w.backlog[best] {
			best = c
		}
	}
	w.last = best
	w.backlog[best] += uint64(len(record))
	return w.out.Write(best, record)
}
