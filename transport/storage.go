package transport

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/disk"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
)

// Storage says what an output puts in its node's [Config.SpillDir].
type Storage uint8

// The kinds of storage.
const (
	// NoStorage makes writes wait for a consumer that is behind.
	NoStorage Storage = iota
	// Spill puts the records of a slow or absent consumer on disk once the output's memory is
	// full, so that writes go on. Consumers need not know. Records for [Any] never spill.
	Spill
	// Keep puts everything on disk, until [Node.Release]. Finish returns once it is durable,
	// and consumers read it through [Node.OpenReplay], as often as they need. Of the
	// endpoints in [OutputConfig.To], only the subtasks count. It needs
	// [OutputConfig.Producers]. Sync, SetConsumers and SetPolicy are refused.
	Keep
)

// buffers returns how many an output is guaranteed for the sake of its storage.
func (s Storage) buffers() int {
	if s == NoStorage {
		return 0
	}
	return 4
}

// Further causes of an [Error].
var (
	// ErrDisk means that a file could not be written or read, or is damaged. The message
	// names it.
	ErrDisk = store.ErrDisk
	// ErrQuota means that an output needs more than [Config.SpillLimit] leaves it.
	ErrQuota = store.ErrQuota
	// ErrNotKept means that an output to be replayed has been released, or was never finished.
	ErrNotKept = store.ErrNotKept
)

const defaultSpillTimeout = time.Minute

func (c *Config) openDir(name string) (*store.Dir, error) {
	switch {
	case c.SpillLimit < 0:
		return nil, invalid("SpillLimit is negative")
	case c.SpillDir == "":
		return nil, nil
	}
	dir, err := store.Open(cmp.Or(c.files, store.OS), c.SpillDir, name, c.SpillLimit)
	if err != nil {
		return nil, fmt.Errorf("node %q: %w", name, err)
	}
	return dir, nil
}

// openCore opens the output, with a log if it is to have one.
func (o *Output) openCore(cfg *OutputConfig, live send.Config, to []fault.Endpoint) (_ outputCore, err error) {
	n := o.node
	switch {
	case cfg.Storage == NoStorage:
	case cfg.Storage > Keep:
		err = invalid("there is no storage %d", cfg.Storage)
	case n.dir == nil:
		err = invalid("Storage is set, and the node has no SpillDir")
	case cfg.Storage == Spill:
		return o.openSpill(cfg, live, to)
	default:
		return o.openKeep(cfg, to)
	}
	if err != nil {
		return nil, err
	}
	return n.core.OpenOutput(live, to, o.supply)
}

func (o *Output) openSpill(cfg *OutputConfig, live send.Config, to []fault.Endpoint) (*send.Output, error) {
	log, err := o.node.dir.Spill()
	if err != nil {
		return nil, err
	}
	live.DiskBuffers = cfg.Storage.buffers()
	live.Disk = disk.NewSpill(disk.SpillConfig{
		Log: log, BufferSize: o.node.bufferSize, Timeout: cmp.Or(cfg.SpillTimeout, defaultSpillTimeout), Logger: o.node.logger,
	})
	return o.node.core.OpenOutput(live, to, o.supply)
}

func (o *Output) openKeep(cfg *OutputConfig, to []fault.Endpoint) (*disk.Keep, error) {
	if cfg.Reroute {
		return nil, invalid("an output that is kept cannot be load-routed, and so cannot reroute")
	}
	n := o.node
	m := store.Manifest{
		Key:       store.Key{Exchange: cfg.Exchange, Attempt: cfg.Attempt, Subtask: cfg.Subtask},
		Producers: cfg.Producers, Codec: uint8(cfg.Compression), BufferSize: n.bufferSize,
	}
	listed := make(map[int]bool, len(to))
	for _, e := range to {
		if listed[e.Subtask] {
			return nil, invalid("consumer %d is listed twice, and those of a kept output are told apart by subtask alone", e.Subtask)
		}
		listed[e.Subtask] = true
		m.Channels = append(m.Channels, store.Channel{Consumer: e.Subtask})
	}
	log, err := n.dir.Keep(m)
	if err != nil {
		return nil, err
	}
	kept := disk.KeepConfig{Key: m.Key, To: to, BufferSize: n.bufferSize, Log: log, Table: &o.table, Ready: cfg.Ready, Logger: n.logger}
	k, err := n.core.OpenKeep(kept, o.supply, cfg.minBuffers(n.bufferSize))
	if err != nil {
		log.Close() // it has no files yet
	}
	return k, err
}

// A KeptOutput is an output that was finished under [Keep], and has not been released.
type KeptOutput struct {
	Exchange string
	Attempt  uint64
	Subtask  int
	Bytes    int64          // on disk
	Records  map[int]uint64 // by the consumer's subtask
}

// Kept lists the node's kept outputs, with those that an earlier process of the same name left
// in its [Config.SpillDir]. Any that cannot be read are named in the error, beside the list of
// the others.
func (n *Node) Kept() ([]KeptOutput, error) {
	if n.dir == nil {
		return nil, nil
	}
	manifests, err := n.dir.List()
	all := convert(manifests, func(m *store.Manifest) KeptOutput {
		k := KeptOutput{m.Exchange, m.Attempt, m.Subtask, m.Bytes(), make(map[int]uint64, len(m.Channels))}
		for _, c := range m.Channels {
			k.Records[c.Consumer] = c.Records
		}
		return k
	})
	slices.SortFunc(all, func(a, b KeptOutput) int {
		return cmp.Or(cmp.Compare(a.Exchange, b.Exchange), cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Subtask, b.Subtask))
	})
	return all, err
}

// Release deletes what this node keeps of one attempt of an exchange, if anything. Consumers
// that are still reading it fail. Outputs that have not finished are left alone.
func (n *Node) Release(exchange string, attempt uint64) error {
	if n.dir == nil {
		return nil
	}
	// Its readers are to hear why, and not that files are missing. More may begin until it is unlisted.
	n.replays.Stop(exchange, attempt)
	defer n.replays.Stop(exchange, attempt)
	return n.dir.Release(exchange, attempt)
}

func (n *Node) onDisk() int64 {
	if n.dir == nil {
		return 0
	}
	return n.dir.Used()
}

func (n *Node) closeDir() error {
	if n.dir == nil {
		return nil
	}
	return n.dir.Close()
}
