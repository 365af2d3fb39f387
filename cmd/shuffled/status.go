package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/console"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/daemon"
)

// answerTimeout is how long a node has to answer, unless --timeout says otherwise.
const answerTimeout = 3 * time.Second

type statusOptions struct {
	watch, json       bool
	terminal          bool // standard output is one
	interval, timeout time.Duration
}

func newStatusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status CONFIG",
		Short: "Show the nodes, their jobs, and what holds each job up",
		Long: `Show the nodes, their running jobs, and what holds each job up: a worker, the
network or the sender. The last few jobs that have ended follow.

It asks over the nodes' own connections, so they need no admin address. The exit
status is 0 when every node answers, stalled or not, and 1 when one does not.`,
		Example: "  shuffled status shuffled.yaml --watch\n  shuffled status shuffled.yaml --json | jq '.jobs[].verdict'",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.interval <= 0 || o.timeout <= 0 {
				return config.Usagef("--interval and --timeout must be more than 0")
			}
			o.terminal = console.IsTerminal(cmd.OutOrStdout())
			survey, stop, err := newSurvey(args[0], o.timeout)
			if err != nil {
				return err
			}
			defer stop()
			if o.watch {
				return o.keepWatch(cmd.Context(), cmd.OutOrStdout(), survey)
			}
			cluster := survey(cmd.Context())
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if err := o.print(cmd.OutOrStdout(), cluster); err != nil {
				return err
			}
			return cluster.Silence()
		},
	}
	f := cmd.Flags()
	f.BoolVarP(&o.watch, "watch", "w", false, "keep showing it until interrupted")
	f.BoolVar(&o.json, "json", false, "print one JSON object, or with --watch one per line")
	f.DurationVar(&o.interval, "interval", time.Second, "time between updates under --watch")
	f.DurationVar(&o.timeout, "timeout", answerTimeout, "how long a node has to answer")
	return cmd
}

// newSurvey returns a function that asks the nodes of a config how they are, until stop.
func newSurvey(path string, timeout time.Duration) (survey func(context.Context) *admin.Cluster, stop func(), err error) {
	cfg, err := config.Load(path)
	if err != nil {
		return nil, nil, config.Usage(err)
	}
	own, id, err := daemon.DialToAsk(cfg)
	if err != nil {
		return nil, nil, config.Usage(err)
	}
	return func(ctx context.Context) *admin.Cluster {
		cluster := admin.Survey(ctx, own, cfg, timeout)
		cluster.WarnOfExpiry("this machine's senders", id.Expires())
		return cluster
	}, func() { own.Close() }, nil
}

func (o statusOptions) print(w io.Writer, c *admin.Cluster) error {
	if o.json {
		return json.NewEncoder(w).Encode(c)
	}
	return c.WriteText(w, o.terminal)
}

// keepWatch redraws a terminal, and appends to anything else. An interrupt is
// how it is meant to end, so that is no error.
func (o statusOptions) keepWatch(ctx context.Context, w io.Writer, survey func(context.Context) *admin.Cluster) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	tick := time.NewTicker(o.interval)
	defer tick.Stop()
	for {
		cluster := survey(ctx)
		if ctx.Err() != nil {
			return nil
		}
		var frame bytes.Buffer // written at once, so that it does not flicker
		if !o.json {
			before := "\n"
			if o.terminal {
				before = "\x1b[H\x1b[2J"
			}
			frame.WriteString(before + cluster.Time.Local().Format(time.DateTime) + "\n")
		}
		if err := o.print(&frame, cluster); err != nil {
			return err
		}
		if _, err := frame.WriteTo(w); err != nil {
			return err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return nil
		}
	}
}
