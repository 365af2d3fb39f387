package transport

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/node"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/watermark"
)

// Defaults for [Config].
const (
	DefaultMemory    = 64 << 20
	DefaultMaxRecord = 16 << 20
)

const (
	minBufferSize = 1 << 10
	maxRecord     = 1 << 30
)

// Config describes a node. The zero value is a node with a random name that does
// not listen.
type Config struct {
	// Name is how other nodes know this one: up to 255 bytes of UTF-8 without
	// control characters. By default it is random.
	Name string
	// Listen is the TCP address to accept peers on. A node that only dials needs
	// none.
	Listen string
	// Peers has the addresses of the nodes that this one may dial, by name. It is
	// enough for one node of a pair to know the other. See also [Node.SetPeer].
	Peers map[string]string

	// Memory is the size in bytes of the pool of buffers that the node's outputs and
	// inputs share, 64 MiB by default. Only what is used is allocated.
	//
	// Records larger than a buffer lie outside the pool. Each output and input may hold
	// one, and beyond those the whole node may hold half of Memory, up to 1 GiB.
	// docs/guarantees.md lists everything else that lies outside the pool.
	Memory int64
	// Latency bounds the queues in time. It is about how long a record waits in the queue
	// of a busy consumer, after up to two fifths of that at the producer. By default each
	// input finds its own value: 4 ms, and up to 50 ms if it would otherwise keep running
	// dry.
	//
	// It is not a timeout for filling buffers. Up to about 4,000 records a second, for one
	// output and for one link, each is sent at once. Above that, part-filled buffers go
	// every millisecond. On a node with many busy outputs that grows to at most 16 ms, or
	// to twice a Latency that is set.
	Latency time.Duration

	// SpillDir is the folder for the files of outputs that have a [Storage]. It is made if
	// need be, and nodes of different names may share it.
	SpillDir string
	// SpillLimit is the most bytes that the node has in those files. Zero is no limit.
	SpillLimit int64

	// TLS turns on TLS 1.3 with mutual authentication. It needs a certificate,
	// valid for Name and for both ends of a connection, and the authority in
	// RootCAs, which also verifies clients unless ClientCAs is set. A peer's
	// certificate must be valid for the name that it claims.
	TLS *tls.Config
	// Insecure lets a node without TLS listen and dial beyond loopback, where anyone who can
	// connect is then believed. Set it on a network that you trust, or if Listener and Dial
	// bring a security of their own.
	Insecure bool

	// OpenTimeout is how long a subtask waits for its other ends to open, 30 s by
	// default. If negative, it waits until its context ends.
	OpenTimeout time.Duration
	// LivenessTimeout is how long a link may be silent before it counts as
	// broken, 5 s by default. Heartbeats keep an idle or stalled one talking.
	LivenessTimeout time.Duration
	// ReconnectTimeout is how long a broken link has to mend before its channels
	// fail, 30 s by default.
	ReconnectTimeout time.Duration

	// BufferSize is the size of each buffer, from 1 KiB to 1 MiB and 32 KiB by
	// default. Peers must agree on it.
	BufferSize int
	// MaxRecord is the size of the largest record, up to 1 GiB and 16 MiB by default.
	MaxRecord int
	// MaxChannels is how many channels, each from one producer to one consumer, one peer
	// may have open to this node, 4,194,304 by default. Half of them may be waiting for
	// their inputs to open.
	//
	// If it is set, it also limits the outputs that those channels come from, the channels
	// that are replayed to one peer, and the producers that an elastic input has at one time.
	// All are otherwise 65,536.
	MaxChannels int
	// HighWatermark is the count of a connection's unsent bytes at which data
	// stops, and LowWatermark that at which it starts again. The defaults are
	// 512 KiB, and half the high mark.
	HighWatermark, LowWatermark int
	// EventLoops is the number of loops that connections are spread over. The
	// default is half of GOMAXPROCS, from 1 to 8.
	EventLoops int

	// Listener is used in place of Listen, and closed with the node.
	Listener net.Listener
	// Dial is used in place of TCP to reach an address in Peers. Its context allows 5 s, and
	// 30 s more for an address that has a host name to look up.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
	// Logger is told what happens to links, and which peers are refused. It is called on
	// a goroutine of its own, and if it falls behind, lines are dropped and counted. By
	// default nothing is logged.
	Logger *slog.Logger

	files store.FS // for tests
}

// protocol checks the settings and fills in the defaults.
func (c *Config) protocol() (node.Config, error) {
	memory := cmp.Or(c.Memory, DefaultMemory)
	size := cmp.Or(c.BufferSize, buffer.DefaultSize)
	lc := node.Config{
		Config: stream.Config{
			Name: c.Name, BufferSize: size, Encrypted: c.TLS != nil,
			Liveness: cmp.Or(c.LivenessTimeout, 5*time.Second), Reconnect: cmp.Or(c.ReconnectTimeout, 30*time.Second),
		},
		MaxRecord: cmp.Or(c.MaxRecord, DefaultMaxRecord), MaxChannels: cmp.Or(c.MaxChannels, 1<<22), MaxTrunks: cmp.Or(c.MaxChannels, 1<<16),
		LargeBudget: int(min(memory/2, 1<<30)), LocalLinks: max(runtime.GOMAXPROCS(0)/2, 1),
		Latency: c.Latency, OpenTimeout: cmp.Or(c.OpenTimeout, 30*time.Second),
	}
	if lc.Name == "" {
		lc.Name = strings.ToLower(rand.Text()[:16])
	}
	gate, err := watermark.New(c.HighWatermark, c.LowWatermark)
	switch {
	case err != nil:
		return lc, invalid("%v", err)
	case !wire.ValidName(lc.Name):
		return lc, badName("node", lc.Name)
	case size < minBufferSize || size > wire.MaxBuffer:
		return lc, invalid("BufferSize is %d, and must be from %d to %d", size, minBufferSize, wire.MaxBuffer)
	case lc.MaxRecord < 0 || lc.MaxRecord > maxRecord:
		return lc, invalid("MaxRecord is %d, and must be from 1 to %d", lc.MaxRecord, maxRecord)
	case memory < 0 || lc.MaxChannels < 0 || c.EventLoops < 0 || lc.Latency < 0 || lc.Liveness < 0 || lc.Reconnect < 0:
		return lc, invalid("of the sizes and times, only OpenTimeout may be negative")
	case c.Listen != "" && c.Listener != nil:
		return lc, invalid("Listen and Listener are both set")
	}
	lc.Slabs = newSlabs(memory, size)
	lc.Gate, lc.Pool = *gate, buffer.NewPool(memory, size)
	return lc, nil
}

// newSlabs returns the memory that links are read into: half as much as the pool has, up to 64 MiB. A
// slab is large, so that a list of records lies in few, and holds several of the largest frames.
func newSlabs(pool int64, bufferSize int) *memory.Slabs {
	total := int(min(pool/2, 64<<20))
	size := max(min(max(total/16, 256<<10), 1<<20), 4*bufferSize)
	return memory.NewSlabs(max(total/size, 1), size)
}

func (c *Config) eventLoops() int {
	return cmp.Or(c.EventLoops, min(max(runtime.GOMAXPROCS(0)/2, 1), 8))
}

// mutualTLS returns the settings for both ends of a connection, or nil.
func (c *Config) mutualTLS() (*tls.Config, error) {
	if c.TLS == nil {
		return nil, nil
	}
	t := c.TLS.Clone()
	switch {
	case t.InsecureSkipVerify:
		return nil, invalid("TLS.InsecureSkipVerify would let any node in")
	case t.RootCAs == nil:
		return nil, invalid("TLS.RootCAs is not set, and the system's authorities would let strangers in")
	case len(t.Certificates) == 0 && (t.GetCertificate == nil || t.GetClientCertificate == nil):
		return nil, invalid("TLS has no certificate for this node")
	}
	t.MinVersion, t.ClientAuth, t.ClientCAs = tls.VersionTLS13, tls.RequireAndVerifyClientCert, cmp.Or(t.ClientCAs, t.RootCAs)
	t.DynamicRecordSizingDisabled = true
	t.SessionTicketsDisabled = true // a resumed session would skip the caller's own checks
	return t, nil
}

func badName(what, name string) error {
	return invalid("the %s name %.300q must be 1 to %d bytes of UTF-8 without control characters", what, name, wire.MaxName)
}

// checkSubtask checks what outputs and inputs have in common.
func checkSubtask(exchange string, subtask int, latency time.Duration, ready chan<- struct{}) error {
	switch {
	case latency < 0:
		return invalid("Latency is negative")
	case !wire.ValidName(exchange):
		return badName("exchange", exchange)
	case subtask < 0 || subtask > wire.MaxIndex:
		return invalid("subtask %d is out of range", subtask)
	case ready != nil && cap(ready) == 0:
		return invalid("the Ready channel needs a buffer, or signals would be lost")
	}
	return nil
}
