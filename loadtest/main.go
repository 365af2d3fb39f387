// Command loadtest measures the stack between real processes, beside baselines
// in the same run, and checks the figures against their targets. Its manual is
// docs/loadtest.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/loadtest/internal/harness"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

// The exit statuses, as shuffled has them.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// A failure is an error of a command that was used correctly.
type failure struct{ error }

func main() {
	worker.Intercept(worker.Stacks())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRunCommand()
	root.AddCommand(newListCommand(), newShowCommand(), newAgentCommand())
	root.CompletionOptions.DisableDefaultCmd = true
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "loadtest: interrupted")
		return exitInterrupted
	}
	fmt.Fprintln(stderr, "loadtest:", err)
	if errors.As(err, new(failure)) {
		return exitFailed
	}
	return exitUsage
}

func newListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the built-in scenarios",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, name := range scenario.Builtins() {
				s, err := scenario.Open(name)
				if err != nil {
					return err
				}
				fmt.Fprintf(table, "%s\t%v\t%s\n", name, s.Length().Round(time.Second), s.About)
			}
			return table.Flush()
		},
	}
}

func newShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show SCENARIO",
		Short: "Print a built-in scenario's YAML, to start your own from",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := scenario.Source(args[0])
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
}

func newAgentCommand() *cobra.Command {
	var addr string
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run nodes for a loadtest on another host",
		Long: `Run nodes for a loadtest on another host, which is given --agent.

An agent runs only workloads, never commands, and sends their records only to
its own address and its caller's. It does not authenticate callers, so listen
beyond loopback only on a network that you trust.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := net.Listen("tcp", addr)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "listening on", l.Addr())
				err = harness.Agent(cmd.Context(), l, func(h harness.Hosts) []string { return worker.Args(h.Here, h.There) })
			}
			if err != nil {
				return failure{err}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&addr, "listen", "127.0.0.1:7600", "the `address` to listen on")
	return cmd
}
