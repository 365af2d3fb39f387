package daemon

import (
	"fmt"
	"slices"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/reserve"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/worker"
	"github.com/shuffled/shuffled/internal/yamlfile"
	"github.com/shuffled/shuffled/transport"
)

const (
	// pipeBuffers is the bytes through which a worker's three pipes are read and written.
	pipeBuffers = 3 * 64 << 10
	// windowBuffers is the most that an input borrows before any record has flowed,
	// which is under TLS.
	windowBuffers = 128
	// A node reads its links into slabs, which take half as much as its pool, up to maxSlabs.
	maxSlabs = 64 << 20
)

// Need is the memory of one node while it runs one job of each of its exchanges,
// each from one sender. It leaves out the workers' processes and the Go runtime.
type Need struct {
	Workers int
	// Minimum is the smallest pool that lets all those jobs start.
	Minimum yamlfile.Size
	// Worst is the config's pool and the slabs, full, and beside them the most that
	// records larger than a buffer can take.
	Worst yamlfile.Size
}

func outputBuffers(consumers int, reroute bool) int {
	return transport.OutputConfig{To: make([]transport.Endpoint, consumers), Reroute: reroute}.MinBuffers()
}

// reserveBuffers returns the buffers that a node keeps from its jobs, to answer with.
func reserveBuffers(cfg *config.Config, node string) int {
	return admin.ReserveBuffers(len(cfg.Nodes), cfg.Nodes[node].Admin != "") + reserve.OutputBuffers
}

// NodeNeed returns what a node needs.
func NodeNeed(cfg *config.Config, node string) Need {
	// Beyond one for each subtask, large records share a budget of half the pool.
	need := Need{Worst: cfg.Memory + min(cfg.Memory/2, maxSlabs) + cfg.Memory/2}
	// Requests come in on one input, and questions on another.
	buffers := reserveBuffers(cfg, node) + 2*reserve.InputBuffers
	sorts, serves := false, false
	for _, e := range cfg.Exchanges {
		switch workers := e.Workers[node]; {
		case e.Standing && cfg.Nodes[node].API != "":
			need.Workers += workers
			// It has an input, and an output each way for each node.
			outputs := 2 * len(cfg.APINodes())
			buffers += reserve.InputBuffers + outputs*reserve.OutputBuffers
			need.Worst += yamlfile.Size(1+outputs) * protocol.MaxMessage
			serves = true
		case workers > 0:
			need.Workers += workers
			// Each worker has an input, and they share an output to the sender.
			buffers += workers*reserve.InputBuffers + reserve.OutputBuffers
			need.Worst += yamlfile.Size(workers)*worstOfWorker(e) + protocol.MaxMessage
			sorts = sorts || e.Sorted()
		}
	}
	if sorts {
		need.Worst += cfg.Memory // which all of the node's sorters share
	}
	if serves {
		need.Worst += cfg.Memory // which all of the node's producing clients share
	}
	need.Minimum = yamlfile.Size(buffers) * buffer.DefaultSize
	return need
}

// worstOfWorker returns the most that one worker makes its node hold outside the pool.
func worstOfWorker(e *config.Exchange) yamlfile.Size {
	size := yamlfile.Size(pipeBuffers + protocol.MaxMessage) // the record that is arriving
	if len(e.Exec) > 0 && (e.Dir == "" || e.Ack != "") {
		size += protocol.MaxMessage // a line of its output
	}
	if e.Sorted() {
		size += 2 * protocol.MaxMessage // records larger than its share, from two runs
	}
	if e.Ack != "" {
		size += worker.MaxUnanswered + yamlfile.Size(max(e.Batch, 1))*protocol.MaxMessage // what it has yet to answer
	}
	return size
}

// SenderNeed returns the smallest pool with which a sender can feed any exchange.
// On the routes that make each file a producer, it allows a file for each worker.
func SenderNeed(cfg *config.Config) yamlfile.Size {
	most := 0
	for _, e := range cfg.Exchanges {
		if e.Standing {
			continue
		}
		subtasks := e.Subtasks()
		workers, reroute := len(subtasks), e.Ack != "" && protocol.Elastic(e, false)
		data := outputBuffers(workers, reroute)
		if protocol.Pointwise(e) {
			data = max(data, workers*outputBuffers(1, reroute))
		}
		if e.Spills() {
			data *= transport.OutputConfig{Storage: transport.Spill}.MinBuffers() / reserve.OutputBuffers
		}
		nodes := len(slices.Compact(subtasks))
		reports := nodes * reserve.OutputBuffers
		// The inputs for replies open first, and borrow: a window each, but no more
		// than three quarters of what is spare.
		borrowed := min(nodes*windowBuffers, 3*(data+reports))
		most = max(most, data+borrowed+nodes*(reserve.InputBuffers+reserve.OutputBuffers)+reports)
	}
	return yamlfile.Size(most) * buffer.DefaultSize
}

// CheckMemory refuses a config whose memory is too little for any of its nodes or for a
// sender, and names a size that will do for all.
func CheckMemory(cfg *config.Config) error {
	neediest, most := "a sender", SenderNeed(cfg)
	for _, node := range cfg.NodeNames() {
		if need := NodeNeed(cfg, node); need.Minimum > most {
			neediest, most = fmt.Sprintf("node %q", node), need.Minimum
		}
	}
	if cfg.Memory < most {
		return cfg.Errorf("memory", "%v is too little for %s; it must be at least %v", cfg.Memory, neediest, most)
	}
	return nil
}
