package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/daemon"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
)

type sendFlags struct {
	own         config.Exchange // the settings that a sender may choose for itself
	job, sender string
	input       inputFlags
	output      outputFlags
}

func newSendCommand() *cobra.Command {
	var f sendFlags
	cmd := &cobra.Command{
		Use:   "send CONFIG EXCHANGE [FILE...] [flags]",
		Short: "Send records to an exchange's workers, as one job",
		Long: `Read records from files, folders or standard input, and send them to the workers
that the config gives the exchange. Output and summary are those of run.

Senders that give the same --job, and --sender 0/2 and --sender 1/2, feed the
same workers.

On a standing exchange there is no job and no output. The records go to its
consumers, and send ends once they have acknowledged them all.

` + exitStatusHelp,
		Example: `  shuffled send nodes.yaml enrich events.jsonl > enriched.jsonl
  shuffled send nodes.yaml users east.csv --job monday --sender 0/2 &
  shuffled send nodes.yaml users west.csv --job monday --sender 1/2`,
		Args:                  cobra.MinimumNArgs(2),
		ValidArgsFunction:     completeName((*config.Config).ExchangeNames),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(args[0])
			if err != nil {
				return config.Usage(err)
			}
			if err := daemon.CheckMemory(cfg); err != nil {
				return config.Usage(err)
			}
			o, err := f.options(cmd, cfg, args[1])
			if err != nil {
				return config.Usage(err)
			}
			if err := f.input.settle(cmd, &o, args[2:]); err != nil {
				return err
			}
			if o.Exchange.Standing {
				return sendStanding(cmd, cfg, o.Exchange, o.Files, f.output.quiet)
			}
			node, err := daemon.DialToSend(cfg, o.Exchange)
			if err != nil {
				return err
			}
			defer node.Close()
			return runJob(cmd, f.output, o, func(ctx context.Context, o sender.Options) (sender.Counts, error) {
				if f.job == "" && o.Exchange.Dir != "" {
					o.Console.Warn(fmt.Sprintf("this is job %s, which names the folder of its parts", o.Job))
				}
				return sender.Send(ctx, node, o)
			})
		},
	}
	cmd.Flags().StringVar(&f.job, "job", "", "call the job `NAME` (default: the time and a random suffix)")
	cmd.Flags().StringVar(&f.sender, "sender", "0/1", "be sender `I/N` of the job, counting from 0")
	cmd.Flags().StringVar(&f.own.Format, "format", "", "read records as `F`: lines, csv, tsv or jsonl (default: the exchange's)")
	cmd.Flags().StringVar(&f.own.Delimiter, "delimiter", "", "split columns at the character `C` (default: the exchange's)")
	cmd.Flags().StringVar(&f.own.Spill, "spill", "", "let records for a worker that is behind wait in `DIR`, so that the others go on (default: the exchange's)")
	cmd.Flags().Var(&f.own.SpillLimit, "spill-limit", spillLimitHelp)
	f.input.add(cmd, &f.own)
	f.output.add(cmd, &f.own)
	complete(cmd, map[string][]string{"format": {"lines", "csv", "tsv", "jsonl"}})
	return cmd
}

func (f *sendFlags) options(cmd *cobra.Command, cfg *config.Config, exchange string) (sender.Options, error) {
	shared, err := cfg.Exchange(exchange)
	if err != nil {
		return sender.Options{}, err
	}
	if err := checkStandingFlags(cmd, shared); err != nil {
		return sender.Options{}, err
	}
	e := *shared
	override(cmd, "format", &e.Format, f.own.Format)
	override(cmd, "delimiter", &e.Delimiter, f.own.Delimiter)
	override(cmd, "quoting", &e.Quoting, f.own.Quoting)
	if cmd.Flags().Changed("header") || cmd.Flags().Changed("no-header") {
		e.Header, e.NoHeader = f.own.Header, f.own.NoHeader
	}
	override(cmd, "output-format", &e.OutputFormat, f.own.OutputFormat)
	override(cmd, "skip-rows", &e.SkipRows, f.own.SkipRows)
	override(cmd, "keep-order", &e.KeepOrder, f.own.KeepOrder)
	override(cmd, "spill", &e.Spill, f.own.Spill)
	override(cmd, "spill-limit", &e.SpillLimit, f.own.SpillLimit)
	override(cmd, "rejects", &e.Rejects, f.own.Rejects)
	if err := cmp.Or(f.output.settle(cmd, &e), e.Validate()); err != nil {
		return sender.Options{}, errors.New(config.InSettings(err.Error()))
	}
	o := sender.Options{Exchange: &e, Job: f.job, Nodes: cfg.NodeNames(), StartWait: cfg.StartWait}
	if o.Sender, o.Senders, err = parseSender(f.sender); err != nil {
		return o, err
	}
	if !cmd.Flags().Changed("job") {
		if o.Senders > 1 {
			return o, fmt.Errorf("--sender %s needs --job, by which the senders find each other", f.sender)
		}
		o.Job = time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
	}
	if err := config.CheckName(o.Job); err != nil {
		return o, fmt.Errorf("--job: %w", err)
	}
	return o, nil
}

func parseSender(text string) (index, senders int, err error) {
	i, n, _ := strings.Cut(text, "/")
	if index, err = strconv.Atoi(i); err == nil {
		senders, err = strconv.Atoi(n)
	}
	if err != nil || index < 0 || index >= senders || senders > protocol.MaxSenders {
		return 0, 0, fmt.Errorf("--sender %q is not I/N, with N from 1 to %d and I from 0 to N-1", text, protocol.MaxSenders)
	}
	return index, senders, nil
}
