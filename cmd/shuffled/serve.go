package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/console"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/daemon"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
)

// logLinger is how long the last lines of its log may keep a node from exiting.
const logLinger = time.Second

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

func newServeCommand() *cobra.Command {
	var node, logLevel string
	cmd := &cobra.Command{
		Use:   "serve CONFIG --node NAME",
		Short: "Run a node's workers for whichever jobs are sent",
		Long: `Run one node of the config until it is drained.

SIGTERM or Ctrl-C drains the node, as shuffled drain does. A second one abandons
its jobs. SIGHUP reads the config and the certificates again, for new jobs. The
log goes to standard error, as JSON unless that is a terminal.`,
		Example:               "  shuffled serve nodes.yaml --node a",
		Args:                  cobra.ExactArgs(1),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			level, known := logLevels[logLevel]
			if !known {
				return usageErrorf("unknown --log-level %q: use debug, info, warn, error", logLevel)
			}
			if node == "" {
				return usageErrorf("say which node this is with --node")
			}
			// Go would exit 2 after a panic, which stands for a bad config and stops systemd's restarts.
			debug.SetTraceback("crash")
			log := console.NewLog(cmd.ErrOrStderr(), level)
			defer log.Flush(logLinger)
			ctx, drain, release := twoSignals(cmd.Context())
			defer release()
			reload := make(chan os.Signal, 1)
			signal.Notify(reload, syscall.SIGHUP)
			err := daemon.Serve(ctx, drain, daemon.Options{
				Path: args[0], Node: node, Version: buildVersion(), Reload: reload, Logger: log.Logger(), DroppedLines: log.Dropped,
			})
			if errors.Is(err, errInterrupted) {
				log.Logger().Warn("interrupted again; the running jobs are abandoned", "node", node)
				return exitInterrupted
			}
			return err
		},
	}
	cmd.Flags().StringVar(&node, "node", "", "be the node called `NAME`")
	cmd.Flags().StringVar(&logLevel, "log-level", "info", "log from `LEVEL` up: debug, info, warn or error")
	complete(cmd, map[string][]string{"log-level": {"debug", "info", "warn", "error"}})
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("node", completeName((*config.Config).NodeNames)))
	return cmd
}

// twoSignals returns contexts that end at the second and at the first signal to stop.
func twoSignals(parent context.Context) (second, first context.Context, release func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	// A node outlives whatever reads its log.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	second, endSecond := context.WithCancelCause(parent)
	first, endFirst := context.WithCancelCause(parent)
	go func() {
		for _, end := range []context.CancelCauseFunc{endFirst, endSecond} {
			select {
			case <-signals:
			case <-second.Done():
			}
			end(errInterrupted)
		}
	}()
	return second, first, func() {
		signal.Stop(signals)
		endSecond(nil)
	}
}

func newDrainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "drain CONFIG NODE",
		Short: "Take a node out of service without losing a record",
		Long: `Ask a node to take no new job, and wait until it has none left. It then exits.

It leaves jobs that are routed by load as soon as its workers have finished the
records that they hold. Other jobs, and those that write parts, run to their ends.`,
		Example:               "  shuffled drain nodes.yaml b",
		Args:                  cobra.ExactArgs(2),
		ValidArgsFunction:     completeName((*config.Config).NodeNames),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(args[0])
			if err != nil {
				return usageError{err}
			}
			target, err := cfg.Node(args[1])
			if err != nil {
				return usageError{err}
			}
			own, err := daemon.DialToDrain(cfg)
			if err != nil {
				return err
			}
			defer own.Close()
			ctx, release := interruptible(cmd.Context())
			defer release()
			switch err := sender.Drain(ctx, own, target.Name, cfg.StartWait); {
			case err != nil && ctx.Err() != nil:
				return exitInterrupted
			case err != nil:
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "node %s is drained\n", target.Name)
			return err
		},
	}
}
