// Package sizing works out how much memory a config's nodes need, so that check
// and serve refuse the same configs in the same words. It owns the count of what
// a node opens, and leaves each subtask's minimum to the transport.
package sizing

import (
	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/admin"
	"github.com/shuffled/shuffled/internal/config"
	"github.com/shuffled/shuffled/internal/yamlfile"
	"github.com/shuffled/shuffled/transport"
)

// Need is the memory of one node while it runs one job of each of its exchanges.
// It leaves out the workers' own processes and the Go runtime.
type Need struct {
	Workers int
	// Minimum is the smallest pool that lets all those jobs start.
	Minimum yamlfile.Size
	// Worst is the config's pool, full, and beside it the most that records
	// larger than a buffer can take.
	Worst yamlfile.Size
}

// Of returns what a node needs.
func Of(cfg *config.Config, node string) Need {
	var need Need
	input, output := transport.InputConfig{}.MinBuffers(), transport.OutputConfig{To: make([]transport.Endpoint, 1)}.MinBuffers()
	buffers := admin.NodeBuffers(len(cfg.Nodes), cfg.Nodes[node].Admin != "") + input + output
	subtasks := 0
	for _, e := range cfg.Exchanges {
		if workers := e.Workers[node]; workers > 0 {
			need.Workers += workers
			buffers += (workers + 1) * (input + output)
			subtasks += 2 * workers
		}
	}
	need.Minimum = yamlfile.Size(buffers) * buffer.DefaultSize
	need.Worst = cfg.Memory + min(cfg.Memory/2, 1<<30) + yamlfile.Size(subtasks)*transport.DefaultMaxRecord
	return need
}

// Check refuses a config whose memory is too little for any of its nodes, and
// names a size that will do for all.
func Check(cfg *config.Config) error {
	var neediest string
	var most Need
	for _, node := range cfg.NodeNames() {
		if need := Of(cfg, node); need.Minimum > most.Minimum {
			neediest, most = node, need
		}
	}
	if cfg.Memory < most.Minimum {
		return cfg.Errorf("memory", "%v is too little for the %d workers of node %q; set memory to at least %v", cfg.Memory, most.Workers, neediest, most.Minimum)
	}
	return nil
}
