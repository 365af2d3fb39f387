// Command peers measures shuffled beside gRPC, yamux, smux, NATS, Apache Flink,
// Timely Dataflow, GNU parallel and split, in one run. Its manual is README.md.
package main

import (
	"maps"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/loadtest/internal/cli"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
	"github.com/shuffled/shuffled/loadtest/peers/internal/stacks"
)

func main() {
	intercept()
	cli.Main(newCommand())
}

// intercept never returns in a process that was started as a node.
func intercept() {
	all := worker.Stacks()
	maps.Copy(all, stacks.All())
	worker.Intercept(all)
}

func newCommand() *cobra.Command {
	var p plan
	cmd := &cobra.Command{
		Use:   "peers [WORKLOAD...]",
		Short: "Measure shuffled beside its alternatives",
		Long: `Measure shuffled beside its alternatives, in one run.

Workloads: ` + strings.Join(workloadNames(), ", ") + `
Peers:     ` + strings.Join(peerNames(), ", ") + `

The default is all of both. Flink needs a JDK and Maven, Timely needs Rust,
and the python workloads need Python.

Exit status: 0; 1 if a run failed or, with --check, a target was missed; 2 for
bad usage or a missing program; 130 if interrupted.`,
		Example: `  peers --check --report peers.html
  peers throughput --peers grpc,nats --repeats 1
  peers keyed-64x64 --peers flink,grpc-nodes
  peers shell --scale 0.1`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := p.complete(args); err != nil {
				return err
			}
			if err := p.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr()); err != nil {
				return cli.Failure(err)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&p.peers, "peers", nil, "compare with these `peers` only")
	flags.Float64Var(&p.scale, "scale", 1, "multiply the length of each run, and the shell workload's rows, by this `factor`")
	flags.IntVar(&p.repeats, "repeats", 0, "make each run `N` times, whatever the workload says")
	flags.BoolVar(&p.json, "json", false, "print one JSON object for each workload, not a table")
	flags.BoolVar(&p.check, "check", false, "exit 1 if a target is missed")
	flags.StringVar(&p.report, "report", "", "write an HTML page with plots to this `file`")
	flags.StringVar(&p.svg, "svg", "", "write a plot of the keyed and throughput workloads to this `file`")
	flags.BoolVarP(&p.quiet, "quiet", "q", false, "show no progress")
	cmd.AddCommand(newPlotCommand())
	return cmd
}
