package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/console"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/stdio"
)

const exitStatusHelp = `Exit status: 0, every record confirmed; 1, the job failed; 2, usage or config;
3, finished with rejects; 130, interrupted.`

// outputFlags are the flags that run and send share, but for those of an exchange.
type outputFlags struct {
	path          string
	resume, quiet bool
	maxRejects    int
}

func (f *outputFlags) add(cmd *cobra.Command, e *config.Exchange) {
	flags := cmd.Flags()
	flags.BoolVar(&e.KeepOrder, "keep-order", false, "print answers in the order of the input")
	flags.StringVar(&e.Rejects, "rejects", "", "set aside in `FILE` the records that are malformed, oversize or keep crashing workers")
	flags.IntVar(&f.maxRejects, "max-rejects", 0, "fail once more than `N` records are rejected (default: any number)")
	flags.StringVarP(&f.path, "output", "o", "", "write the output to `FILE`, which has that name only once the job has finished")
	flags.StringVar(&e.OutputFormat, "output-format", "", "merge the workers' output as `F`: lines, csv, tsv, jsonl or raw (default: by the name of --output, else the input's)")
	complete(cmd, map[string][]string{"output-format": {"lines", "csv", "tsv", "jsonl", "raw"}})
	flags.BoolVar(&f.resume, "resume", false, "keep a journal beside the --output, and go on from it if there is one")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "show no progress and no summary")
}

// settle gives an exchange what the flags have for it.
func (f *outputFlags) settle(cmd *cobra.Command, e *config.Exchange) error {
	override(cmd, "max-rejects", &e.MaxRejects, &f.maxRejects)
	if cmd.Flags().Changed("output") && f.path == "" {
		return config.Usagef("--output is empty")
	}
	if f.path == "-" {
		f.path = ""
	}
	return nil
}

// runJob gives a job its signals and its console, and turns its end into an exit status.
func runJob(cmd *cobra.Command, f outputFlags, o sender.Options, run func(context.Context, sender.Options) (sender.Counts, error)) error {
	ctx, release := interruptible(cmd.Context())
	defer release()
	// A closed pipe must be an error, and not a death that leaves workers behind.
	// Ignoring the signal would do that too, but the workers would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	o.Output, o.Resume, o.Stderr, o.Suspender = f.path, f.resume, stdio.Writer(cmd.ErrOrStderr()), suspendable(ctx)
	c := console.New(o.Stderr, cmd.CommandPath(), f.quiet)
	if o.Exchange.Name != "" { // so it is from a config
		c.Reword = config.InSettings
	}
	o.Stdout, o.Console = c.Share(stdio.Writer(cmd.OutOrStdout())), c
	counts, err := run(ctx, o)
	summary, status := &counts, exitStatus(0)
	switch {
	case err != nil && ctx.Err() != nil:
		err, status = errInterrupted, exitInterrupted
	case errors.As(err, new(config.UsageError)) && counts.Read == 0:
		summary, status = nil, exitUsage
	case err != nil:
		status = exitFailed
	case counts.Rejected > 0:
		status = exitRejects
	}
	unlessStuck(ctx, func() { c.Close(summary, err) })
	if status != 0 {
		return status
	}
	return nil
}
