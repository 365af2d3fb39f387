package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway/client"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/stdio"
	"github.com/shuffled/shuffled/internal/certs"
)

func newReceiveCommand() *cobra.Command {
	var node string
	var subtask uint32
	cmd := &cobra.Command{
		Use:   "receive CONFIG EXCHANGE --node NAME [--subtask N]",
		Short: "Print the records of a standing exchange",
		Long: `Take a place in a standing exchange, print each record on a line, and acknowledge
what has been written. It runs until it is interrupted, and outlasts a restart of
its node that takes less than the config's reconnect-wait.

Exit status: 1, it failed; 2, usage or config; 130, interrupted.`,
		Example:               "  shuffled receive standing.yaml frames --node b",
		Args:                  cobra.ExactArgs(2),
		ValidArgsFunction:     completeName((*config.Config).ExchangeNames),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			var place *uint32
			if cmd.Flags().Changed("subtask") {
				place = &subtask
			}
			o, err := receiveOptions(args[0], args[1], node, place)
			if err != nil {
				return config.Usage(err)
			}
			return receive(cmd, o, place)
		},
	}
	cmd.Flags().StringVar(&node, "node", "", "take a place on the node called `NAME`")
	cmd.Flags().Uint32Var(&subtask, "subtask", 0, "take place `N`, as shuffled check numbers them (default: any that is free)")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("node", func(cmd *cobra.Command, args []string, text string) ([]string, cobra.ShellCompDirective) {
		return completeName((*config.Config).APINodes)(cmd, args[:min(len(args), 1)], text)
	}))
	return cmd
}

func receiveOptions(path, exchange, node string, subtask *uint32) (o client.Options, err error) {
	cfg, err := config.Load(path)
	if err != nil {
		return o, err
	}
	e, err := cfg.Exchange(exchange)
	switch {
	case err != nil:
		return o, err
	case !e.Standing:
		return o, fmt.Errorf("exchange %q is for jobs, whose output goes to shuffled send; only one with standing: true can be received from", e.Name)
	case node == "":
		return o, errors.New("say with --node on which node to take a place")
	}
	if _, err := cfg.Node(node); err != nil {
		return o, err
	}
	switch first, count := e.SubtasksOn(node); {
	case count == 0:
		return o, fmt.Errorf("exchange %q has no places on node %q", e.Name, node)
	case subtask != nil && (int(*subtask) < first || int(*subtask) >= first+count):
		return o, fmt.Errorf("--subtask %d is not on node %q, which has places %d to %d", *subtask, node, first, first+count-1)
	}
	return clientOptions(cfg, e, []string{node})
}

func clientOptions(cfg *config.Config, e *config.Exchange, nodes []string) (client.Options, error) {
	id, err := certs.ForClient(cfg.TLS)
	return client.Options{Config: cfg, Exchange: e.Name, Nodes: nodes, TLS: id.TLS(nil)}, err
}

func receive(cmd *cobra.Command, o client.Options, subtask *uint32) error {
	ctx, release := interruptible(cmd.Context())
	defer release()
	// Dying of a closed pipe would lose the acknowledgements of what has been written.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	out := bufio.NewWriterSize(stdio.Writer(cmd.OutOrStdout()), 64<<10)
	write := func(records []*api.Record) error {
		for _, r := range records {
			_, _ = out.Write(r.Value) // Flush returns the first error
			_ = out.WriteByte('\n')
		}
		return out.Flush()
	}
	ended := make(chan error, 1)
	unlessStuck(ctx, func() { ended <- client.Consume(ctx, o, subtask, write) })
	if ctx.Err() != nil {
		return exitInterrupted
	}
	return <-ended
}
