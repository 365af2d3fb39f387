package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/internal/cli/certs"
	"github.com/shuffled/shuffled/internal/cli/config"
)

func newCertsCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "certs CONFIG --out DIR",
		Short: "Write a CA and certificates for a config's nodes and senders",
		Long: `Write a CA, a certificate for each node, and one for senders and operators.

Point the config at them with tls: {dir: DIR}. Every machine needs ca.crt. A node
also needs its node-NAME.crt and .key, and send, status and drain need client.crt
and client.key. Only this command needs ca.key: keep it off the nodes.

No file is ever replaced. Run it again to add new nodes under the same CA, or,
after removing a certificate and its key, to renew them.`,
		Example:               "  shuffled certs shuffled.yaml --out certs",
		DisableFlagsInUseLine: true,
		Args:                  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(args[0])
			if err != nil {
				return usageErrorf("%w", err)
			}
			if out == "" && cfg.TLS != nil {
				out = cfg.TLS.Dir
			}
			if out == "" {
				return usageErrorf("give the folder to write to with --out")
			}
			issued, err := certs.Issue(out, cfg.NodeNames())
			for _, c := range issued {
				verb := "wrote"
				if c.Kept {
					verb = "kept "
				}
				fmt.Fprintf(cmd.OutOrStdout(), "%s %s and %s, valid until %s\n", verb, c.Cert, c.Key, c.Expires.Format(time.DateOnly))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write to `DIR` (default: the config's tls dir)")
	return cmd
}
