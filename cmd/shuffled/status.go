package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/shuffled/shuffled/internal/cli/admin"
	"github.com/shuffled/shuffled/internal/cli/config"
)

type statusOptions struct {
	watch, json       bool
	interval, timeout time.Duration
}

func newStatusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status CONFIG",
		Short: "Show the nodes, their jobs, and what holds each job up",
		Long: `Show the nodes, their running jobs, and what holds each job up: a worker, the
network or the sender.

It asks over the nodes' own connections, so they need no admin address. The exit
status is 0 when every node answers, stalled or not, and 1 when one is down.`,
		Example: "  shuffled status shuffled.yaml --watch\n  shuffled status shuffled.yaml --json | jq '.jobs[].verdict'",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.interval <= 0 || o.timeout <= 0 {
				return usageErrorf("--interval and --timeout must be more than 0")
			}
			cfg, err := config.Load(args[0])
			if err != nil {
				return usageErrorf("%w", err)
			}
			client, err := admin.NewClient(cfg)
			if err != nil {
				return usageErrorf("%w", err)
			}
			defer client.Close()
			survey := func(ctx context.Context) *admin.Cluster { return admin.Survey(ctx, client, cfg, o.timeout) }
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
			if down := cluster.Down(); len(down) > 0 {
				return fmt.Errorf("%d of %d nodes did not answer: %s", len(down), len(cluster.Nodes), strings.Join(down, ", "))
			}
			return nil
		},
	}
	f := cmd.Flags()
	f.BoolVarP(&o.watch, "watch", "w", false, "keep showing it until interrupted")
	f.BoolVar(&o.json, "json", false, "print one JSON object, or with --watch one per line")
	f.DurationVar(&o.interval, "interval", time.Second, "time between updates under --watch")
	f.DurationVar(&o.timeout, "timeout", 3*time.Second, "how long a node has to answer")
	return cmd
}

func (o statusOptions) print(w io.Writer, c *admin.Cluster) error {
	if o.json {
		return json.NewEncoder(w).Encode(c)
	}
	return c.WriteText(w)
}

// keepWatch redraws a terminal, and appends to anything else. An interrupt is
// how it is meant to end, so that is no error.
func (o statusOptions) keepWatch(ctx context.Context, w io.Writer, survey func(context.Context) *admin.Cluster) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	file, isFile := w.(*os.File)
	redraw := isFile && term.IsTerminal(int(file.Fd()))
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
			if redraw {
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
