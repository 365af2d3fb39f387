package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/internal/certs"
)

func newCertsCommand() *cobra.Command {
	var out string
	var renew bool
	cmd := &cobra.Command{
		Use:   "certs CONFIG --out DIR",
		Short: "Write a CA and certificates for a config's nodes and senders",
		Long: `Write a CA, a certificate for each node, and one for senders and operators.

Point the config at them with tls: {dir: DIR}. Every machine needs ca.crt. A node
also needs its node-NAME.crt and .key, and send, status and drain need client.crt
and client.key. Only this command needs ca.key: keep it off the nodes. With
roles: true under tls, drain needs operator.crt and operator.key instead.

Run it again to add new nodes under the same CA. Only --renew replaces files: it
signs each certificate anew for the key that it has. Running nodes and senders
take up the new ones by themselves.`,
		Example:               "  shuffled certs shuffled.yaml --out certs\n  shuffled certs shuffled.yaml --out certs --renew",
		DisableFlagsInUseLine: true,
		Args:                  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(args[0])
			if err != nil {
				return config.Usage(err)
			}
			if out == "" && cfg.TLS != nil {
				out = cfg.TLS.Dir
			}
			if out == "" {
				return config.Usagef("give the folder to write to with --out")
			}
			issued, err := certs.Issue(out, certs.Order{Nodes: cfg.NodeNames(), Operator: cfg.TLS != nil && cfg.TLS.Roles, Renew: renew})
			for _, c := range issued {
				fmt.Fprintf(cmd.OutOrStdout(), "%-5s %s and %s, valid until %s\n", c.Action, c.Cert, c.Key, c.Expires.Format(time.DateOnly))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write to `DIR` (default: the config's tls dir)")
	cmd.Flags().BoolVar(&renew, "renew", false, "give the certificates that are there another two years")
	return cmd
}
