package job

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/host"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/parts"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/reserve"
	"github.com/shuffled/shuffled/internal/yamlfile"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// wideBuffers is how many times the usual size an embedded node's buffers are, if
// memory is ample. Larger blocks wake the workers less often.
const wideBuffers = 4

// A Layout says where Run puts the workers.
type Layout struct {
	Workers int
	// Nodes is how many embedded nodes share them, over loopback TCP. With none,
	// they are on the sender's own node.
	Nodes  int
	Memory yamlfile.Size // of each node
}

// Run is sender.Send to nodes that live in this process for the length of the job. It
// fills in the exchange's Name and Workers. When it returns, no worker is left.
func Run(ctx context.Context, l Layout, o sender.Options) (sender.Counts, error) {
	e := o.Exchange
	e.Name, e.Workers = "run", l.place()
	o.Job, o.Sender, o.Senders, o.StartWait, o.Embedded = "run", 0, 1, config.DefaultStartWait, true
	need := l.need(e, len(o.Files))
	if l.Memory < need {
		return sender.Counts{}, config.Usagef("--memory %v is too little for %d workers, who need %v", l.Memory, l.Workers, need)
	}
	if e.Dir != "" && !e.Force {
		if err := parts.Check(e.Dir); errors.Is(err, parts.ErrExists) {
			return sender.Counts{}, config.Usagef("%w; --force replaces it", err)
		}
	}

	settings := transport.Config{Name: localNode, Memory: int64(l.Memory), MaxRecord: protocol.MaxMessage}
	if l.Memory >= 8*wideBuffers*need && e.Ack == "" && !e.ByLoad() {
		settings.BufferSize = wideBuffers * buffer.DefaultSize
	}
	own, err := transport.NewNode(sender.Spilling(settings, e))
	if err != nil {
		return sender.Counts{}, err
	}
	defer own.Close()
	for name := range e.Workers {
		node := own
		if name != localNode {
			settings.Name, settings.Listen = name, "127.0.0.1:0"
			if node, err = transport.NewNode(settings); err != nil {
				return sender.Counts{}, err
			}
			defer node.Close()
			own.SetPeer(name, node.Addr())
		}
		h, err := host.New(node, host.Config{
			Exchange:  func(string) (*config.Exchange, error) { return e, nil },
			StartWait: o.StartWait, Embedded: true, Logger: slog.New(slog.DiscardHandler), Monitor: admin.Unwatched(),
		})
		if err != nil {
			return sender.Counts{}, err
		}
		defer h.Close()
	}
	return sender.Send(ctx, own, o)
}

const localNode = "local"

// place returns the number of workers on each node that has any.
func (l Layout) place() map[string]int {
	if l.Nodes == 0 {
		return map[string]int{localNode: l.Workers}
	}
	nodes, workers := min(l.Nodes, l.Workers), map[string]int{}
	for i := range nodes {
		workers[fmt.Sprintf("node-%04d", i)] = (l.Workers + nodes - 1 - i) / nodes
	}
	return workers
}

// need returns the least memory with which every node can open its subtasks.
func (l Layout) need(e *config.Exchange, files int) yamlfile.Size {
	session, nodes := reserve.InputBuffers+reserve.OutputBuffers, len(e.Workers)
	hosting := session + reserve.InputBuffers*((l.Workers+nodes-1)/nodes)
	sending, producers := nodes*session, 1
	if protocol.Pointwise(e) {
		producers = max(files, 1)
	}
	for i := range producers {
		first, end := router.Pointwise(i, producers, l.Workers)
		sending += transport.OutputConfig{To: make([]transport.Endpoint, end-first), Storage: sender.Storage(e)}.MinBuffers()
	}
	if l.Nodes == 0 {
		return yamlfile.Size(hosting+sending) * buffer.DefaultSize
	}
	return yamlfile.Size(max(hosting, sending)) * buffer.DefaultSize
}
