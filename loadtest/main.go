// Command loadtest measures the stack between real processes, beside baselines
// in the same run, and checks the figures against their targets. Its manual is
// docs/loadtest.md.
package main

import (
	"fmt"
	"net"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/loadtest/internal/cli"
	"github.com/shuffled/shuffled/loadtest/internal/harness"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

func main() {
	worker.Intercept(worker.Stacks())
	cli.Main(newCommand())
}

func newCommand() *cobra.Command {
	root := newRunCommand()
	root.AddCommand(newListCommand(), newShowCommand(), newAgentCommand())
	return root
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
				return cli.Failure(err)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&addr, "listen", "127.0.0.1:7600", "the `address` to listen on")
	return cmd
}
