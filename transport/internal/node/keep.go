package node

import (
	"github.com/shuffled/shuffled/transport/internal/disk"
	"github.com/shuffled/shuffled/transport/internal/registry"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// OpenKeep opens an output that is kept, with a share of so many buffers. Unless it fails, it
// takes cfg.Log over.
func (n *Node) OpenKeep(cfg disk.KeepConfig, from Supply, minimum int) (k *disk.Keep, err error) {
	share, err := n.open(from, minimum)
	if err != nil {
		return nil, err
	}
	w := n.Clock.Begin()
	defer w.Finish()
	err = n.Registry.AddOutput(w, cfg.Exchange, cfg.Attempt, cfg.Subtask, share, func(gone work.Task) registry.Output {
		k = disk.NewKeep(cfg, share, &n.large, n.Clock, gone)
		return k
	})
	if err != nil {
		share.Close()
	}
	return k, err
}
