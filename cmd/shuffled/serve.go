package main

import (
	"errors"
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
				return config.Usagef("unknown --log-level %q: use debug, info, warn, error", logLevel)
			}
			if node == "" {
				return config.Usagef("say which node this is with --node")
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
