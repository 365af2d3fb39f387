package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/keying"
	"github.com/shuffled/shuffled/internal/yamlfile"
	"github.com/shuffled/shuffled/transport"
)

// The routes, spelt as in flags and files.
const (
	RouteLoad        = "load"
	RouteRebalance   = "rebalance"
	RouteKey         = "key"
	RouteBroadcast   = "broadcast"
	RouteForward     = "forward"
	RouteRescale     = "rescale"
	RouteLoadRescale = "load-rescale"
)

// AckLine is the Ack under which a worker answers each record with one line.
const AckLine = "line"

// DefaultRetries is how often a record is redelivered after crashing a worker.
const DefaultRetries = 2

// MaxWorkers bounds the workers of one exchange, so that a slip of the finger starts no fork bomb.
const MaxWorkers = 4096

// MaxBatch bounds the records that a worker may read before it answers any.
const MaxBatch = 1 << 16

// An Exchange holds the settings of a job, from a config file or from the
// flags of shuffled run. A zero field was not given.
type Exchange struct {
	Route     string `yaml:"route"` // never empty after Validate
	Format    string `yaml:"format"`
	Delimiter string `yaml:"delimiter"`
	Quoting   string `yaml:"quoting"`
	Header    bool   `yaml:"header"`
	NoHeader  bool   `yaml:"no-header"`
	SkipRows  int    `yaml:"skip-rows"`

	OutputFormat string `yaml:"output-format"`

	Key       string `yaml:"key"`
	Hash      string `yaml:"hash"`
	KeyType   string `yaml:"key-type"`
	KeyGroups int    `yaml:"key-groups"`
	Table     string `yaml:"table"`

	Sort   bool   `yaml:"sort"` // see Sorted
	SortBy string `yaml:"sort-by"`

	Spill      string        `yaml:"spill"` // see Spills; for sorting, it is on each node
	SpillLimit yamlfile.Size `yaml:"spill-limit"`

	Exec      []string `yaml:"exec"`
	Ack       string   `yaml:"ack"`
	Batch     int      `yaml:"batch"`
	Prefetch  int      `yaml:"prefetch"` // 0 follows the worker's rate
	KeepOrder bool     `yaml:"keep-order"`
	Retries   *int     `yaml:"retries"` // see MaxRetries

	Timeout    time.Duration `yaml:"timeout"`
	RetryDelay time.Duration `yaml:"retry-delay"`
	MaxRejects *int          `yaml:"max-rejects"`
	OKExit     ExitStatuses  `yaml:"ok-exit"`

	Compress string `yaml:"compress"` // never empty after Validate
	Dir      string `yaml:"dir"`
	OutDir   string `yaml:"out-dir"` // the flag's name for Dir, where Load moves it
	Force    bool   `yaml:"force"`
	Rejects  string `yaml:"rejects"` // on the sender's machine

	// The rest is set only by Load.

	Name string `yaml:"-"`
	// Standing says that the exchange runs for as long as its nodes do, and that Workers
	// counts the places for its consumers.
	Standing bool `yaml:"standing"`
	// Workers is the number of workers on each node.
	Workers map[string]int `yaml:"workers"`
	// WorkDir is where workers start, so that paths in Exec are relative to the config too.
	WorkDir string `yaml:"-"`
}

// A settingError is a fault that one setting can be blamed for.
type settingError struct {
	setting string
	error
}

func blame(setting, format string, args ...any) error {
	return settingError{setting, fmt.Errorf(format, args...)}
}

// Validate fills in Route and Compress, and reports the first setting that is
// wrong or does not go with the others, in the words of the command line. It
// leaves Workers to Load, and the key table to Placement.
func (e *Exchange) Validate() error {
	for _, name := range []*string{&e.Route, &e.Format, &e.OutputFormat, &e.Quoting, &e.Hash, &e.KeyType, &e.Ack, &e.Compress} {
		*name = strings.ToLower(*name)
	}
	if e.Key != "" {
		e.Route = cmp.Or(e.Route, RouteKey)
	}
	e.Route, e.Compress = cmp.Or(e.Route, RouteLoad), cmp.Or(e.Compress, "none")
	return cmp.Or(e.checkValues(), e.checkFormat(), e.checkKey(), e.checkSort(), e.checkSpill(), e.checkAck(), e.checkFailures(), e.checkOutput())
}

func (e *Exchange) checkValues() error {
	for _, s := range []struct {
		name, value string
		known       []string
	}{
		{"route", e.Route, []string{RouteLoad, RouteRebalance, RouteKey, RouteBroadcast, RouteForward, RouteRescale, RouteLoadRescale}},
		{"format", e.Format, []string{string(format.Lines), string(format.CSV), string(format.TSV), string(format.JSONL)}},
		{"output-format", e.OutputFormat, []string{string(format.Lines), string(format.CSV), string(format.TSV), string(format.JSONL), string(format.Raw)}},
		{"quoting", e.Quoting, []string{"double", "backslash", "none"}},
		{"hash", e.Hash, []string{"xxhash", "flink", "kafka"}},
		{"key-type", e.KeyType, []string{"string", "int", "long"}},
		{"ack", e.Ack, []string{AckLine}},
		{"compress", e.Compress, []string{"none", "s2", "zstd"}},
	} {
		if s.value != "" && !slices.Contains(s.known, s.value) {
			return blame(s.name, "unknown --%s %q: use %s", s.name, s.value, strings.Join(s.known, ", "))
		}
	}
	for _, s := range []struct {
		name  string
		value int
	}{{"skip-rows", e.SkipRows}, {"key-groups", e.KeyGroups}, {"batch", e.Batch}, {"prefetch", e.Prefetch}, {"retries", e.MaxRetries()}} {
		if s.value < 0 {
			return blame(s.name, "--%s cannot be negative", s.name)
		}
	}
	return nil
}

func (e *Exchange) checkFormat() error {
	if _, _, err := format.ParseDelimiter(e.Delimiter); err != nil {
		return settingError{"delimiter", err}
	}
	all := e.FormatOptions()
	keyless, unsorted := all, all
	keyless.Key, keyless.SortBy, unsorted.SortBy = "", "", ""
	if err := keyless.Validate(); err != nil {
		return settingError{"format", err}
	}
	if err := unsorted.Validate(); err != nil {
		return settingError{"key", err}
	}
	if err := all.Validate(); err != nil {
		return settingError{"sort-by", err}
	}
	return nil
}

// A given says whether the user set a setting.
type given struct {
	name string
	set  bool
}

func firstGiven(settings ...given) (name string, found bool) {
	for _, s := range settings {
		if s.set {
			return s.name, true
		}
	}
	return "", false
}

func (e *Exchange) checkKey() error {
	name, found := firstGiven(given{"key", e.Key != ""}, given{"hash", e.Hash != ""},
		given{"key-type", e.KeyType != ""}, given{"key-groups", e.KeyGroups != 0}, given{"table", e.Table != ""})
	if found && e.Route != RouteKey {
		return blame(name, "--%s is for --route key, but the route is %s", name, e.Route)
	}
	return nil
}

func (e *Exchange) checkAck() error {
	name, found := firstGiven(given{"batch", e.Batch != 0}, given{"prefetch", e.Prefetch != 0}, given{"keep-order", e.KeepOrder},
		given{"retries", e.Retries != nil}, given{"timeout", e.Timeout != 0 && !e.Standing}, given{"retry-delay", e.RetryDelay != 0})
	switch {
	case e.Ack == "" && found:
		return blame(name, "--%s needs --ack line, which tells when a record is done", name)
	case e.Ack != "" && len(e.Exec) == 0:
		return blame("ack", "--ack line needs a command to answer the records")
	case e.Batch > MaxBatch:
		return blame("batch", "--batch %d is too large: the limit is %d", e.Batch, MaxBatch)
	case e.Prefetch > 0 && e.Prefetch < e.Batch:
		return blame("prefetch", "--prefetch %d would never let a worker have its --batch of %d", e.Prefetch, e.Batch)
	case e.MaxRetries() > 0 && !e.ByLoad():
		return blame("retries", "--retries is for --route load or load-rescale: on route %s no other worker takes a record over", e.Route)
	case e.KeepOrder && e.Route == RouteBroadcast:
		return blame("keep-order", "--keep-order needs one answer per record, but --route broadcast gives one per worker")
	}
	return nil
}

func (e *Exchange) checkOutput() error {
	switch {
	case len(e.Exec) > 0 && e.Exec[0] == "":
		return blame("exec", "the command's name is empty")
	case e.OutDir != "":
		return blame("out-dir", "this is another name for dir, which is already set")
	case e.KeepOrder && e.Dir != "":
		return blame("keep-order", "--keep-order orders one merged output, but --out-dir writes a file per worker")
	case e.OutputFormat == string(format.Raw) && e.Ack != "":
		return blame("output-format", "--ack line must tell answers apart, and --output-format raw has none")
	case e.Force && e.Dir == "":
		return blame("force", "--force replaces the parts in --out-dir, which is not set")
	}
	return nil
}

// ByLoad reports whether records go to whichever worker has room.
func (e *Exchange) ByLoad() bool { return e.Route == RouteLoad || e.Route == RouteLoadRescale }

// MaxRetries returns how often a record may be redelivered after a crash.
func (e *Exchange) MaxRetries() int {
	switch {
	case e.Retries != nil:
		return *e.Retries
	case e.Ack != "" && e.ByLoad():
		return DefaultRetries
	}
	return 0
}

// Compression returns how records are packed on their way between nodes.
func (e *Exchange) Compression() transport.Compression {
	return map[string]transport.Compression{"s2": transport.S2, "zstd": transport.Zstd}[e.Compress]
}

// FormatOptions returns how to read the input of a valid exchange.
func (e *Exchange) FormatOptions() format.Options {
	o := format.Options{Format: format.Format(e.Format), Key: e.Key, SortBy: e.SortBy, Header: e.Header, NoHeader: e.NoHeader, SkipRows: e.SkipRows}
	o.Delimiter, o.Spaced, _ = format.ParseDelimiter(e.Delimiter) // Validate reports a bad one
	_ = o.Quoting.UnmarshalText([]byte(e.Quoting))
	return o
}

// Placement returns where the key route puts keys among this many workers. It
// reads the table file, if there is one.
func (e *Exchange) Placement(workers int) (keying.Placement, error) {
	return keying.Resolve(keying.Settings{Hash: e.Hash, KeyType: e.KeyType, Groups: e.KeyGroups, TableFile: e.Table, Workers: workers})
}

// Subtasks returns the node of each subtask. They are numbered through the
// nodes in the order of their names.
func (e *Exchange) Subtasks() []string {
	var nodes []string
	for _, name := range slices.Sorted(maps.Keys(e.Workers)) {
		nodes = append(nodes, slices.Repeat([]string{name}, e.Workers[name])...)
	}
	return nodes
}

// SubtasksOn returns the first of a node's subtasks, and how many it has.
func (e *Exchange) SubtasksOn(node string) (first, count int) {
	for name, n := range e.Workers {
		if name < node {
			first += n
		}
	}
	return first, e.Workers[node]
}
