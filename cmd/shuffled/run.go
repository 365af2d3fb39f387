package main

import (
	"cmp"
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/keying"
)

// maxNodes bounds embedded nodes, each of which has a pool and event loops.
const maxNodes = 256

const spillLimitHelp = "let at most `SIZE` wait in the --spill folder (default: no limit)"

type runFlags struct {
	exchange config.Exchange
	layout   job.Layout
	keys     keying.Settings
	retries  int
	input    inputFlags
	output   outputFlags
}

func newRunCommand() *cobra.Command {
	f := runFlags{layout: job.Layout{Memory: config.DefaultMemory}}
	cmd := &cobra.Command{
		Use:   "run [flags] [FILE...] [-- COMMAND [ARG...]]",
		Short: "Spread records over workers on this machine",
		Long: `Read records from files, folders or standard input, and spread them over workers.

Each worker is one long-lived COMMAND that gets records on standard input, and
has SHUFFLED_SUBTASK (from 0), SHUFFLED_SUBTASKS, SHUFFLED_JOB and SHUFFLED_NODE
in its environment. Their output is merged in whole records. Without a command,
records pass through.

` + exitStatusHelp,
		Example: `  shuffled run -j 4 --ok-exit 0,1 access.log -- grep -c ' 404 '
  shuffled run --key user_id --out-dir parts events.csv
  shuffled run --key user_id --sort-by time:n events.csv -- uniq
  shuffled run --ack line --keep-order urls.txt -- python3 -u fetch.py`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := f.settle(cmd, args)
			if err != nil {
				return err
			}
			o := sender.Options{Exchange: &f.exchange}
			if err := f.input.settle(cmd, &o, files); err != nil {
				return err
			}
			return runJob(cmd, f.output, o, func(ctx context.Context, o sender.Options) (sender.Counts, error) {
				return job.Run(ctx, f.layout, o)
			})
		},
	}
	f.add(cmd)
	return cmd
}

func (f *runFlags) add(cmd *cobra.Command) {
	flags, e := cmd.Flags(), &f.exchange
	flags.SortFlags = false
	flags.IntVarP(&f.layout.Workers, "workers", "j", 0, "run `N` workers (default: the CPUs)")
	flags.IntVar(&f.layout.Nodes, "nodes", 0, "put the workers on `N` embedded nodes, reached over loopback TCP")
	flags.StringVar(&e.Route, "route", "", "route by `R`: load (default), rebalance, key, broadcast, or with each file a producer forward, rescale, load-rescale")
	flags.StringVar(&e.Format, "format", "", "read records as `F`: lines, csv, tsv or jsonl (default: by extension, else lines)")
	flags.StringVar(&e.Delimiter, "delimiter", "", "split columns at the character `C` (default: as the header shows)")
	f.input.add(cmd, e)
	flags.StringVar(&e.Key, "key", "", "route by `K`: a column's name or number, a JSON path or a field's number, or several with commas between")
	flags.BoolVar(&e.Sort, "sort", false, "give each worker its records grouped by key, in the order of the keys' bytes")
	flags.StringVar(&e.SortBy, "sort-by", "", "sort, and within a key by `K`; K:n compares numbers, K:r reverses, K:nr does both")
	flags.StringVar(&e.Spill, "spill", "", "let records for a worker that is behind wait in `DIR`, so that the others go on; --sort sorts there")
	flags.Var(&e.SpillLimit, "spill-limit", spillLimitHelp)
	addTableFlags(cmd, &f.keys)
	addKeyTypeFlag(cmd, &f.keys)
	flags.StringVar(&e.Dir, "out-dir", "", "write each worker's output to `DIR`/part-00000 and so on")
	flags.BoolVar(&e.Force, "force", false, "replace earlier parts in --out-dir")
	flags.StringVar(&e.Ack, "ack", "", "with `line`, the worker answers each record with exactly one line")
	flags.IntVar(&e.Batch, "batch", 0, "let a worker read `N` records before it answers any")
	flags.IntVar(&e.Prefetch, "prefetch", 0, "give a worker at most `N` unanswered records (default: follows its rate)")
	flags.IntVar(&f.retries, "retries", config.DefaultRetries, "redeliver a record `N` times after it crashes a worker")
	flags.DurationVar(&e.RetryDelay, "retry-delay", 0, "wait `D`, such as 2s, before a record's first retry, and twice as long before each further one")
	flags.DurationVar(&e.Timeout, "timeout", 0, "take a record that its worker has been on for `D`, such as 30s, to have crashed it")
	flags.Var(&e.OKExit, "ok-exit", "count the exit statuses in `LIST`, such as 0,1, as a worker's success")
	f.output.add(cmd, e)
	flags.Var(&f.layout.Memory, "memory", "give each node a pool of `SIZE`, and as much to sort in")
	flags.StringVar(&e.Compress, "compress", "", "compress between nodes with `C`: none (default), s2 or zstd")
	complete(cmd, map[string][]string{
		"route": {
			config.RouteLoad, config.RouteRebalance, config.RouteKey, config.RouteBroadcast,
			config.RouteForward, config.RouteRescale, config.RouteLoadRescale,
		},
		"format": {"lines", "csv", "tsv", "jsonl"}, "hash": {"xxhash", "flink", "kafka"}, "key-type": {"string", "int", "long"},
		"ack": {config.AckLine}, "compress": {"none", "s2", "zstd"},
	})
}

// settle checks the flags and fills in their defaults. It returns the files.
func (f *runFlags) settle(cmd *cobra.Command, args []string) ([]string, error) {
	e, l := &f.exchange, &f.layout
	if err := requirePositive(cmd, "workers", "nodes", "key-groups", "batch", "prefetch"); err != nil {
		return nil, err
	}
	for _, name := range []string{"key", "sort-by", "spill", "out-dir", "rejects", "table"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return nil, config.Usagef("--%s is empty", name)
		}
	}
	files := args
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		files, e.Exec = args[:dash], args[dash:]
		if len(e.Exec) == 0 {
			return nil, config.Usagef("give a command after --")
		}
	}
	e.Hash, e.KeyType, e.KeyGroups, e.Table = f.keys.Hash, f.keys.KeyType, f.keys.Groups, f.keys.TableFile
	if cmd.Flags().Changed("retries") {
		e.Retries = &f.retries
	}
	if err := cmp.Or(f.output.settle(cmd, e), e.Validate()); err != nil {
		return nil, config.Usage(err)
	}
	switch {
	case l.Workers > 0:
	case e.Table != "":
		placement, err := e.Placement(0)
		if err != nil {
			return nil, config.Usage(err)
		}
		l.Workers = placement.Table.Subtasks()
	default:
		l.Workers = runtime.GOMAXPROCS(0)
	}
	switch {
	case l.Workers > config.MaxWorkers:
		return nil, config.Usagef("%d workers are too many: the limit is %d", l.Workers, config.MaxWorkers)
	case l.Nodes > maxNodes:
		return nil, config.Usagef("%d nodes are too many: the limit is %d", l.Nodes, maxNodes)
	}
	return files, nil
}
