package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shuffled/shuffled/internal/yamlfile"
	"github.com/shuffled/shuffled/loadtest/internal/measure"
)

// Bounds on what a workload can cost. An agent holds its callers to them too.
const (
	// MaxLength bounds one run.
	MaxLength = time.Hour

	minDuration = 2 * measure.Bin
	maxNodes    = 32
	maxStages   = 8
	maxSubtasks = 1024
	maxBins     = 1 << 24 // in the timelines of all consumers
	maxRecord   = 16 << 20
	maxMemory   = 16 << 30
	maxKeys     = 1 << 20
	maxKeyState = 1 << 24 // keys times subtasks, where each pair is tracked
	maxFaults   = 10_000
	minRate     = 1e-3
	maxRate     = 1e9
)

var (
	stacks = []string{Shuffled, TCP, Bufio, Creditless, File}
	routes = []string{Forward, Rebalance, Rescale, Load, LoadRescale, Key, Bucket, Broadcast, LeastBacklog}
	tables = []string{TableDefault, TableLocal, TableFlink, TableModulo}
	codecs = []string{"none", "s2", "zstd"}
)

// A flaw is what is wrong with one setting.
type flaw struct{ setting, cause string }

func flawf(setting, format string, args ...any) *flaw {
	return &flaw{setting, fmt.Sprintf(format, args...)}
}

// must returns a flaw unless ok.
func must(ok bool, setting, format string, args ...any) *flaw {
	if ok {
		return nil
	}
	return flawf(setting, format, args...)
}

// within is written so that NaN is not.
func within[T cmp.Ordered](setting string, v, low, high T) *flaw {
	return must(v >= low && v <= high, setting, "must be from %v to %v, not %v", low, high, v)
}

func validRate(setting string, v float64) *flaw {
	return must(v == 0 || v >= minRate && v <= maxRate, setting,
		"must be from %v to %.0f records a second, or 0 for no limit", minRate, maxRate)
}

func unknown(setting, v string, known []string) *flaw {
	return flawf(setting, "unknown value %q; %s", v, yamlfile.Suggest(v, known))
}

func oneOf(setting, v string, known []string) *flaw {
	if slices.Contains(known, v) {
		return nil
	}
	return unknown(setting, v, known)
}

// Check reports the first thing that is wrong with a workload that did not come
// straight from a file. It allows any stack, since a program may add its own.
func (w *Workload) Check() error {
	if f := w.check(); f != nil {
		return fmt.Errorf("%s: %s", f.setting, f.cause)
	}
	return nil
}

func (w *Workload) check() *flaw {
	// Each step relies on the bounds that the earlier ones have checked.
	for _, step := range []func() *flaw{w.checkShape, w.checkValues, w.checkFaults, w.checkTogether, w.checkStages, w.checkQueries, w.checkStorage, w.checkBaseline, w.checkOther} {
		if f := step(); f != nil {
			return f
		}
	}
	return nil
}

func (w *Workload) checkShape() *flaw {
	if len(w.Stages) > maxStages {
		return flawf("stages", "there can be at most %d", maxStages)
	}
	for i, layer := range w.Layers() {
		setting := fmt.Sprint("stages.", i-1)
		switch i {
		case 0:
			setting = "producers"
		case len(w.Stages) + 1:
			setting = "consumers"
		}
		for _, node := range slices.Sorted(maps.Keys(layer)) {
			if f := cmp.Or(
				must(validName.MatchString(node), setting+"."+node, "a node's name is letters, digits, - and _"),
				within(setting+"."+node, layer[node], 1, maxSubtasks),
			); f != nil {
				return f
			}
		}
		if f := cmp.Or(
			must(layer.Count() >= 1 && layer.Count() <= maxSubtasks, setting, "needs 1 to %d subtasks by node, as in {a: 2}", maxSubtasks),
			must(w.Route != Forward || layer.Count() == w.Producers.Count(), setting,
				"the forward route needs as many subtasks here (%d) as producers (%d)", layer.Count(), w.Producers.Count()),
		); f != nil {
			return f
		}
	}
	return must(len(w.Nodes()) <= maxNodes, "consumers", "there can be at most %d nodes", maxNodes)
}

func (w *Workload) checkValues() *flaw {
	consumers := w.Consumers.Count()
	for i, rate := range w.Pace {
		if f := validRate(fmt.Sprint("pace.", i), rate); f != nil {
			return f
		}
	}
	return cmp.Or(
		within("warmup", w.Warmup, 0, MaxLength/2),
		within("duration", w.Duration, minDuration, MaxLength-w.Warmup),
		must(int64(w.End()/measure.Bin)*int64(consumers) <= maxBins, "duration",
			"with %d consumers a run can take %v at most", consumers, (maxBins*measure.Bin/time.Duration(consumers)).Truncate(time.Second)),
		within("active", w.Active, 1, consumers),
		oneOf("route", w.Route, routes),
		within("size", w.Size, measure.HeaderSize, maxRecord),
		within("max-size", cmp.Or(w.MaxSize, w.Size), w.Size, maxRecord),
		within("large-size", cmp.Or(w.LargeSize, w.Size), w.Size, maxRecord),
		within("large-every", w.LargeEvery, 0, 1<<30),
		oneOf("open-first", cmp.Or(w.OpenFirst, ProducersFirst), []string{ProducersFirst, ConsumersFirst}),
		validRate("rate", w.Rate),
		within("load", cmp.Or(w.Load, 1), 0.001, 10),
		within("records", w.Records, 0, 1<<40),
		within("keys", w.Keys, 1, maxKeys),
		within("skew", w.Skew, 0, 10),
		within("hot-share", w.HotShare, 0, 1),
		within("hot-for", w.HotFor, 0, 1<<40),
		oneOf("table", w.Table, tables),
		must(len(w.Pace) <= 1 || len(w.Pace) == consumers, "pace", "give one rate for all consumers, or one for each of the %d", consumers),
		within("commit-every", w.CommitEvery, 0, 1<<30),
		within("checkpoint", cmp.Or(w.Checkpoint, time.Second), measure.Bin, MaxLength),
		within("rtt", w.RTT, 0, 2*time.Second),
		must(w.Bandwidth == 0 || w.Bandwidth >= 1000, "bandwidth", "must be at least 1kB/s"),
		within("memory", w.Memory, 256<<10, maxMemory),
		within("latency", w.Latency, 0, time.Minute),
		within("buffer", cmp.Or(w.Buffer, 1<<10), 1<<10, maxRecord),
		oneOf("compress", w.Compress, codecs),
	)
}

// checkTogether refuses settings that contradict each other, or would be ignored.
func (w *Workload) checkTogether() *flaw {
	byLoad := w.Route == Load || w.Route == LoadRescale
	if f := cmp.Or(
		must(w.Rate == 0 || w.Load == 0, "load", "give rate or load, not both"),
		must(w.Load == 0 || len(w.Pace) > 0 && !slices.Contains(w.Pace, 0), "load", "is a fraction of the consumers' pace, so each needs one"),
		must(w.Records == 0 || w.Warmup == 0, "records", "a set number of records is timed from the first; add warmup: 0s"),
		must(w.Records == 0 || w.Checkpoint == 0 && !w.Has(DoJoin, DoLeave, DoRescale, DoKill), "records",
			"may run out before a checkpoint or a change of consumers is due; set only the duration"),
		must(w.LargeSize == 0 || w.LargeEvery > 0, "large-size", "needs large-every, to say how rare such records are"),
		must(w.LargeEvery == 0 || w.LargeSize > 0, "large-every", "needs large-size"),
		must(w.OpenFirst == "" || len(w.Stages) == 0 && !w.Has(DoJoin, DoLeave, DoRescale, DoKill), "open-first", "needs the same consumers throughout, and no stages"),
		must(w.Buffer == 0 || w.Stack == Bufio, "buffer", "needs stack: bufio"),
		must(!w.Overtake || w.Checkpoint > 0 && !w.WholeBuffers, "overtake", "needs checkpoint, and no whole-buffers"),
		must(!w.Spread || w.Route == Key && !w.Has(DoRescale), "spread", "needs route: key, and no rescale"),
		must(w.HotFor == 0 || w.HotShare > 0, "hot-for", "needs hot-share"),
		must(w.HotShare == 0 || !w.Partitioned, "hot-share", "is of every producer's records, so it cannot be partitioned"),
		must(w.Checkpoint == 0 || !w.Has(DoJoin, DoLeave, DoRescale, DoKill), "checkpoint", "needs the same consumers throughout"),
		must(w.Active == w.Consumers.Count() || w.Has(DoJoin, DoRescale), "active", "needs a join or rescale fault that brings in the others"),
		must(!w.WholeBuffers || w.Route == Forward && w.MaxSize == 0 && w.LargeSize == 0, "whole-buffers", "needs route: forward and one size"),
		must(w.Table != TableLocal || w.Partitioned, "table", "a local table needs partitioned: true"),
		must(!w.Reroute || byLoad, "reroute", "needs a load route, since other records are bound"),
		must(!w.Proxied() || len(w.Nodes()) > 1, "consumers", "with one node there is no link to delay, narrow or break"),
		must(w.CommitEvery == 0 || w.Keys*w.Consumers.Count() <= maxKeyState, "keys", "with commit-every, keys times consumers can be %d at most", maxKeyState),
		must(!w.Has(DoRescale) || w.Keys*w.Producers.Count() <= maxKeyState, "keys", "with rescaling, keys times producers can be %d at most", maxKeyState),
	); f != nil {
		return f
	}
	if w.Partitioned {
		if _, err := w.Population(); err != nil {
			return flawf("keys", "%v", err)
		}
	}
	return nil
}

// checkBaseline refuses what the simple stacks cannot do.
func (w *Workload) checkBaseline() *flaw {
	if w.Stack == Shuffled || !slices.Contains(stacks, w.Stack) {
		return nil
	}
	lacks := func(ok bool, setting, what string) *flaw {
		return must(ok, setting, "the %s stack %s", w.Stack, what)
	}
	return cmp.Or(
		lacks(w.Route == Forward, "route", "needs route: forward"),
		lacks(len(w.Stages) == 0, "stages", "has no stages"),
		lacks(w.Stack == File || len(w.Producers) == 1 && len(w.Consumers) == 1 && len(w.Nodes()) == 2, "consumers", "needs the producers on one node and the consumers on another"),
		lacks(!w.Has(DoCut, DoDiscard, DoFlip), "faults", "cannot mend a broken link"),
		lacks(w.Compress == "none", "compress", "does not compress"),
		lacks(w.Latency == 0, "latency", "has no such setting"),
		lacks(w.OpenFirst == "", "open-first", "has no subtasks to open"),
		lacks(w.Checkpoint == 0, "checkpoint", "has no barriers"),
		lacks(w.Stack != TCP || w.MaxSize == 0, "max-size", "has no framing, so records are of one size"),
		lacks(w.Stack != TCP || w.LargeSize == 0, "large-size", "has no framing, so records are of one size"),
		lacks(w.Stack == TCP || !w.WholeBuffers, "whole-buffers", "writes records one by one"),
		lacks(w.Stack != Creditless || w.Largest() <= 16<<10, "size", "takes records of at most 16KiB"),
	)
}

// checkOther refuses a second exchange that needs nodes, links or faults of its own.
func (w *Workload) checkOther() *flaw {
	o := w.Other
	if o == nil {
		return nil
	}
	if f := cmp.Or(
		must(w.Stack == Shuffled && o.Stack == Shuffled, "beside", "needs the shuffled stack in both runs"),
		must(o.Other == nil && len(o.Faults) == 0 && !o.Reroute && o.OpenFirst == "", "beside", "needs a run without faults, reroute, open-first or beside"),
		must(w.Queries == 0 && o.Queries == 0, "beside", "needs runs without queries"),
		must(w.Records == 0 && o.Records == 0 && !w.Has(DoKill), "beside", "needs runs that last their whole duration: no records, and no kill"),
		must(o.Warmup == w.Warmup && o.Duration == w.Duration, "beside", "needs runs of one length"),
	); f != nil {
		return f
	}
	if f := o.check(); f != nil {
		return flawf("beside", "%s: %s", f.setting, f.cause)
	}
	for _, node := range o.Nodes() {
		unlinked := func(to string) bool { return !slices.Contains(w.SendsTo(node), to) }
		if !slices.Contains(w.Nodes(), node) || slices.ContainsFunc(o.SendsTo(node), unlinked) {
			return flawf("beside", "that run's node %s must be one of this run's, and send only where it does here", node)
		}
	}
	return nil
}
