package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/daemon"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway"
	"github.com/shuffled/shuffled/internal/certs"
	"github.com/shuffled/shuffled/transport"
)

func newCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check CONFIG",
		Short: "Check a config, and print the memory that each node needs",
		Long: `Check a config as serve would, without starting or connecting to anything.

A fault is reported with its line, and the exit status is 2. Commands and
certificates that this machine lacks are only warned of, because the nodes may
run elsewhere. So is a certificate that expires within 30 days.`,
		Example: "  shuffled check shuffled.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(args[0])
			if err == nil {
				err = daemon.CheckMemory(cfg)
			}
			if err != nil {
				return config.Usage(err)
			}
			for _, warning := range lackingHere(cfg) {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: on this machine, %v\n", warning)
			}
			return printNeeds(cmd.OutOrStdout(), args[0], cfg)
		},
	}
}

// lackingHere returns what would stop a node that was started on this machine, now or soon.
func lackingHere(cfg *config.Config) []error {
	var lacking []error
	expiring := func(who string, id *certs.Identity) {
		if warning := certs.Warning(id.Expires(), time.Now()); warning != "" {
			lacking = append(lacking, fmt.Errorf("the certificate of %s %s", who, warning))
		}
	}
	for _, node := range cfg.NodeNames() {
		id, err := certs.ForNode(cfg.TLS, node)
		if err != nil {
			lacking = append(lacking, fmt.Errorf("node %q could not start: %w", node, err))
		}
		expiring(fmt.Sprintf("node %q", node), id)
	}
	// A node's machine need not have these, but one that is there should work.
	clients := map[string]func(*config.TLS) (*certs.Identity, error){"the senders": certs.ForClient}
	if cfg.TLS != nil && cfg.TLS.Roles {
		clients["the operator"] = certs.ForOperator
	}
	for _, who := range slices.Sorted(maps.Keys(clients)) {
		id, err := clients[who](cfg.TLS)
		if errors.As(err, new(x509.CertificateInvalidError)) {
			lacking = append(lacking, fmt.Errorf("%s could not connect: %w", who, err))
		}
		expiring(who, id)
	}
	for _, name := range cfg.ExchangeNames() {
		e := cfg.Exchanges[name]
		if len(e.Exec) == 0 {
			continue
		}
		command := e.Exec[0]
		if filepath.Base(command) != command && !filepath.IsAbs(command) {
			command = filepath.Join(e.WorkDir, command)
		}
		if _, err := exec.LookPath(command); err != nil {
			lacking = append(lacking, fmt.Errorf("the workers of exchange %q could not start: %w", name, err))
		}
	}
	return lacking
}

func printNeeds(w io.Writer, path string, cfg *config.Config) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(t, "%s is valid.\n\n", path)
	if len(cfg.Exchanges) > 0 {
		fmt.Fprintln(t, "EXCHANGE\tROUTE\tWORKERS")
		for _, name := range cfg.ExchangeNames() {
			e := cfg.Exchanges[name]
			var placed []string
			for _, node := range cfg.NodeNames() {
				switch first, n := e.SubtasksOn(node); {
				case n == 1:
					placed = append(placed, fmt.Sprintf("%d on %s", first, node))
				case n > 1:
					placed = append(placed, fmt.Sprintf("%d-%d on %s", first, first+n-1, node))
				}
			}
			route := e.Route
			if e.Standing {
				route += ", standing"
			}
			fmt.Fprintf(t, "%s\t%s\t%s\n", name, route, strings.Join(placed, ", "))
		}
		fmt.Fprintln(t)
	}
	fmt.Fprintln(t, "NODE\tADDRESS\tWORKERS\tNEEDS\tMEMORY\tWORST CASE")
	for _, node := range cfg.NodeNames() {
		need := daemon.NodeNeed(cfg, node)
		fmt.Fprintf(t, "%s\t%s\t%d\t%v\t%v\t%s\n", node, cfg.Nodes[node].Addr, need.Workers, need.Minimum, cfg.Memory,
			strings.ReplaceAll(humanize.IBytes(uint64(need.Worst)), " ", ""))
	}
	fmt.Fprintf(t, "\nA node needs that much memory to run one job of each exchange at once. In the\n"+
		"worst case every worker also reads and prints large records, of up to %s.\n"+
		"Garbage can double that unless GOMEMLIMIT is set, and the workers' own\n"+
		"processes come on top.", humanize.IBytes(transport.DefaultMaxRecord))
	if need := daemon.SenderNeed(cfg); need > 0 {
		fmt.Fprintf(t, " A sender needs %v.", need)
	}
	fmt.Fprintln(t)
	printAPIs(t, cfg)
	return t.Flush()
}

func printAPIs(t io.Writer, cfg *config.Config) {
	if len(cfg.APINodes()) == 0 {
		return
	}
	fmt.Fprintln(t, "\nNODE\tAPI\tPLACES")
	for _, node := range cfg.APINodes() {
		places := 0
		for _, e := range cfg.Exchanges {
			if e.Standing {
				places += e.Workers[node]
			}
		}
		fmt.Fprintf(t, "%s\t%s\t%d\n", node, cfg.Nodes[node].APIAddr(), places)
	}
	fmt.Fprintf(t, "\nEach serves up to %d clients of standing exchanges, whose own memory comes on top.\n", gateway.MaxClients)
}
