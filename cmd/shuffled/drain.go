package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/daemon"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
)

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
				return config.Usage(err)
			}
			target, err := cfg.Node(args[1])
			if err != nil {
				return config.Usage(err)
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
