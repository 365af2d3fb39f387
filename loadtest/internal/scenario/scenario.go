// Package scenario describes load tests: the YAML format, its checks, the
// built-in scenarios, and what follows from a description, such as when each
// fault strikes and which key each record has. It runs nothing.
package scenario

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shuffled/shuffled/internal/yamlfile"
)

// Version is the version of the format.
const Version = 1

// A Scenario is a workload, its variants, and the targets that they must meet.
type Scenario struct {
	Version  int    `yaml:"version"`
	Name     string `yaml:"name"`
	About    string `yaml:"about"`
	Repeats  int    `yaml:"repeats"`
	Workload `yaml:",inline"`
	Runs     []Run    `yaml:"runs"`
	Show     []string `yaml:"show"`
	Checks   []Check  `yaml:"checks"`
}

// A Workload is all that the nodes of one run need to know. Each setting is
// described in loadtest/README.md.
type Workload struct {
	Stack    string        `yaml:"stack"`
	Warmup   time.Duration `yaml:"warmup"`
	Duration time.Duration `yaml:"duration"`

	Producers   Placement   `yaml:"producers"`
	Stages      []Placement `yaml:"stages"`
	Consumers   Placement   `yaml:"consumers"`
	Active      int         `yaml:"active"`
	Route       string      `yaml:"route"`
	StageRoutes []string    `yaml:"stage-routes"`
	OpenFirst   string      `yaml:"open-first"`

	Size         Size    `yaml:"size"`
	MaxSize      Size    `yaml:"max-size"`
	LargeSize    Size    `yaml:"large-size"`
	LargeEvery   int     `yaml:"large-every"`
	WholeBuffers bool    `yaml:"whole-buffers"`
	Rate         float64 `yaml:"rate"`
	Load         float64 `yaml:"load"`
	Records      int64   `yaml:"records"`

	Queries     int `yaml:"queries"`
	QuerySize   int `yaml:"query-size"`
	CancelEvery int `yaml:"cancel-every"`

	Keys        int     `yaml:"keys"`
	Skew        float64 `yaml:"skew"`
	HotShare    float64 `yaml:"hot-share"`
	HotFor      int64   `yaml:"hot-for"`
	Spread      bool    `yaml:"spread"`
	Partitioned bool    `yaml:"partitioned"`
	Table       string  `yaml:"table"`

	Pace        []float64     `yaml:"pace"`
	CommitEvery int           `yaml:"commit-every"`
	Checkpoint  time.Duration `yaml:"checkpoint"`
	Overtake    bool          `yaml:"overtake"`

	RTT       time.Duration `yaml:"rtt"`
	Bandwidth Bandwidth     `yaml:"bandwidth"`
	Faults    []Fault       `yaml:"faults"`

	Memory    Size          `yaml:"memory"`
	Latency   time.Duration `yaml:"latency"`
	Checksums bool          `yaml:"checksums"` // stored files may have it; every frame is checked, whatever it says
	TLS       bool          `yaml:"tls"`
	Compress  string        `yaml:"compress"`
	Reroute   bool          `yaml:"reroute"`
	Storage   string        `yaml:"storage"`
	Buffer    Size          `yaml:"buffer"`

	// Other is a second exchange on the same nodes. See [Scenario.Resolve].
	Other *Workload `yaml:"-"`
}

// A Check sets a target for a metric, for the ratio of two, or for that ratio over
// another. Each metric is named as RUN.METRIC.
type Check struct {
	Name    string   `yaml:"name"`
	Value   string   `yaml:"value"`
	Over    string   `yaml:"over"`
	Against *Ratio   `yaml:"against"`
	Min     *Measure `yaml:"min"`
	Max     *Measure `yaml:"max"`
}

// A Ratio is one metric over another.
type Ratio struct {
	Value string `yaml:"value"`
	Over  string `yaml:"over"`
}

// The stacks that can carry a workload. All but the first are baselines.
const (
	Shuffled   = "shuffled"
	TCP        = "tcp"
	Bufio      = "bufio"
	Creditless = "creditless"
)

// The routes. LeastBacklog is a baseline; package router has the others.
const (
	Forward      = "forward"
	Rebalance    = "rebalance"
	Rescale      = "rescale"
	Load         = "load"
	LoadRescale  = "load-rescale"
	Key          = "key"
	Bucket       = "bucket"
	Broadcast    = "broadcast"
	LeastBacklog = "least-backlog"
)

// The sides that can open first.
const (
	ProducersFirst = "producers"
	ConsumersFirst = "consumers"
)

// A Placement says how many subtasks each node runs. They are numbered through
// the nodes in the order of their names.
type Placement map[string]int

// Nodes returns the node of each subtask.
func (p Placement) Nodes() (nodes []string) {
	for _, name := range slices.Sorted(maps.Keys(p)) {
		nodes = append(nodes, slices.Repeat([]string{name}, p[name])...)
	}
	return nodes
}

// On returns the subtasks of one node.
func (p Placement) On(node string) (subtasks []int) {
	for i, name := range p.Nodes() {
		if name == node {
			subtasks = append(subtasks, i)
		}
	}
	return subtasks
}

// Count returns the number of subtasks.
func (p Placement) Count() (n int) {
	for _, count := range p {
		n += count
	}
	return n
}

// Layers returns the producers, each stage, and the consumers.
func (w *Workload) Layers() []Placement {
	return slices.Concat([]Placement{w.Producers}, w.Stages, []Placement{w.Consumers})
}

// Nodes returns the names of all nodes, in order.
func (w *Workload) Nodes() []string {
	all := Placement{}
	for _, layer := range w.Layers() {
		maps.Copy(all, layer)
	}
	return slices.Sorted(maps.Keys(all))
}

// SendsTo returns the other nodes to which a node may send records.
func (w *Workload) SendsTo(node string) []string {
	to, layers := Placement{}, w.Layers()
	for i, layer := range layers[1:] {
		if layers[i][node] > 0 {
			maps.Copy(to, layer)
		}
	}
	delete(to, node)
	return slices.Sorted(maps.Keys(to))
}

// Pointwise reports whether each producer feeds only its own few consumers.
func (w *Workload) Pointwise() bool {
	return w.Route == Forward || w.Route == Rescale || w.Route == LoadRescale
}

// Largest returns the size of the largest record.
func (w *Workload) Largest() Size { return max(w.Size, w.MaxSize, w.LargeSize) }

// MeanSize returns the mean size of a record.
func (w *Workload) MeanSize() float64 {
	mean := float64(w.Size+max(w.Size, w.MaxSize)) / 2
	if w.LargeEvery > 0 {
		mean += (float64(w.LargeSize) - mean) / float64(w.LargeEvery)
	}
	return mean
}

// End is when measuring ends and the producers stop, counted from the start.
func (w *Workload) End() time.Duration { return w.Warmup + w.Duration }

// A Size is a number of bytes, written as 100B or 32KiB.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error { return (*yamlfile.Size)(s).UnmarshalText(text) }

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(s), 10), nil }

func (s Size) String() string { return yamlfile.Size(s).String() }

// A Bandwidth is a number of bytes a second, written as 10MB/s.
type Bandwidth int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bandwidth) UnmarshalText(text []byte) error {
	size := strings.TrimSuffix(string(text), "/s")
	if strings.Contains(size, "b") {
		return errors.New("bandwidth is in bytes, not bits; write 100 Mbit/s as 12.5MB/s")
	}
	return (*yamlfile.Size)(b).Set(size)
}

// MarshalText implements encoding.TextMarshaler.
func (b Bandwidth) MarshalText() ([]byte, error) { return Size(b).MarshalText() }
