package workload

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// A plan is the exchanges that run at once, and the settings of their nodes.
type plan struct {
	BufferSize int
	// Spare is how many buffers a node is left with beyond its subtasks' minimums.
	Spare     int
	Exchanges []exchange
}

type route string

const (
	byKey     route = "key"
	broadcast route = "broadcast"
	keyAndAll route = "key and broadcast"
	byLoad    route = "load"
)

// A mishap is what the first producer or consumer of an exchange does.
type mishap string

const (
	producerAborts mishap = "producer aborts"
	consumerAborts mishap = "consumer aborts"
	consumerLeaves mishap = "consumer leaves"
	consumerStops  mishap = "consumer stops" // until its node's other exchanges are over
)

// An exchange says what its producers write, so each consumer knows what is due next.
type exchange struct {
	Name                 string
	Producers, Consumers []string // their nodes
	Route                route
	Records              int // of each producer
	Sizes                []int
	Compression          transport.Compression
	Mishap               mishap

	Events, Pause, Batch, Defer, Sync, Reroute bool
	// Spill is for today's nodes. The released library, which this program is also built against, has none.
	Spill bool
}

func (x *exchange) output(producer int, to []transport.Endpoint) transport.OutputConfig {
	c := transport.OutputConfig{Exchange: x.Name, Subtask: producer, To: to, Compression: x.Compression, Reroute: x.Reroute}
	if x.Spill {
		c.Storage = transport.Spill
	}
	return c
}

const (
	// Producers emit a barrier, and a custom event and a time, before every so many records.
	barrierEvery = 50
	eventEvery   = 23
	// A mishap comes after so many records.
	mishapAfter = 5
)

// errMishap is what a subtask aborts with. The other ends know it by its code.
var errMishap = &transport.Cause{Code: 28, Text: "the disk is full"}

func (p *plan) tune(c *transport.Config) {
	// A quarter of a pool is never lent, so all of them can open whatever the first have borrowed.
	buffers := p.Spare
	for _, x := range p.Exchanges {
		output := x.output(0, make([]transport.Endpoint, len(x.Consumers)))
		buffers += 4 * (count(x.Producers, c.Name)*output.MinBuffers() + count(x.Consumers, c.Name)*transport.InputConfig{}.MinBuffers())
	}
	c.BufferSize, c.Memory = p.BufferSize, int64(max(buffers, 8)*p.BufferSize)
	// A starved machine must not look like a dead one.
	c.LivenessTimeout, c.OpenTimeout = 20*time.Second, -1
}

func count(nodes []string, name string) (n int) {
	for _, node := range nodes {
		if node == name {
			n++
		}
	}
	return n
}

// gated reports whether the outcome depends on all channels being open before records flow.
func (x *exchange) gated() bool { return x.Route == byLoad || x.fails() }

func (x *exchange) fails() bool {
	return x.Mishap == producerAborts || x.Mishap == consumerAborts && !x.Reroute
}

func scatter(producer, i int) int {
	h := uint64(producer<<32|i+1) * 0x9E3779B97F4A7C15
	return int((h ^ h>>29) * 0xBF58476D1CE4E5B9 >> 34)
}

// channel returns where a producer writes its record i.
func (x *exchange) channel(producer, i int) int {
	switch {
	case x.Route == byLoad:
		return transport.Any
	case x.Route == broadcast, x.Route == keyAndAll && i%16 < 2:
		return transport.All
	}
	return scatter(producer, i) % len(x.Consumers)
}

// due returns the first record from i on that a producer writes for the consumer.
func (x *exchange) due(producer, consumer, i int) int {
	for ; i < x.Records; i++ {
		if c := x.channel(producer, i); c == consumer || c < 0 {
			break
		}
	}
	return i
}

func (x *exchange) size(producer, i int) int { return x.Sizes[scatter(i, producer)%len(x.Sizes)] }

// record returns the number i, and then one byte over and over.
func (x *exchange) record(producer, i int) []byte {
	record := bytes.Repeat([]byte{byte(producer + i)}, x.size(producer, i))
	binary.BigEndian.PutUint32(record, uint32(i))
	return record
}

// number returns which of the producer's records this is, if it is one.
func (x *exchange) number(producer int, record []byte) (i int, ok bool) {
	if len(record) < 4 {
		return 0, false
	}
	i = int(binary.BigEndian.Uint32(record))
	return i, i < x.Records && len(record) == x.size(producer, i) && bytes.Count(record[4:], []byte{byte(producer + i)}) == len(record)-4
}
