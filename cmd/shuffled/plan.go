package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/keying"
	"github.com/shuffled/shuffled/router"
)

// A rescalePlan is what plan prints. Scripts depend on its JSON names.
type rescalePlan struct {
	Groups int           `json:"groups"`
	Moved  int           `json:"moved"`
	From   int           `json:"from"`
	To     int           `json:"to"`
	Owners []int         `json:"owners"`
	Moves  []router.Move `json:"moves"`
}

func newPlanCommand() *cobra.Command {
	var (
		s      keying.Settings
		to     int
		save   string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "plan [flags] (--from N | --table FILE) --to M",
		Short: "Plan a rescale that moves the fewest key groups",
		Long: `Plan the fewest moves of key groups that leave M subtasks balanced.

Shrinking removes the highest-numbered subtasks. Keeping their number evens out
an unbalanced table. Pass a saved table to other commands with --table.`,
		Example: `  shuffled plan --from 4 --to 6 --save six.json
  shuffled plan --table six.json --to 5 --json`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := requirePositive(cmd, "from", "to", "key-groups"); err != nil {
				return err
			}
			switch {
			case (s.Workers == 0) == (s.TableFile == ""):
				return config.Usagef("give either --from or --table to start from")
			case to == 0:
				return config.Usagef("give the new number of subtasks with --to")
			case save == "" && cmd.Flags().Changed("save"):
				return config.Usagef("--save needs a file name")
			}
			old, err := keying.Table(s)
			if err != nil {
				return config.Usage(err)
			}
			next, moves, err := old.Rescale(to, router.Weights{})
			if err != nil {
				return config.Usage(err)
			}
			if save != "" {
				if err := keying.Save(save, next); err != nil {
					return err
				}
			}
			plan := rescalePlan{
				Groups: next.Groups(), Moved: len(moves), From: old.Subtasks(), To: to, Owners: next.Owners(),
				Moves: append([]router.Move{}, moves...), // an array even when empty
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(plan)
			}
			return plan.print(cmd.OutOrStdout())
		},
	}
	addTableFlags(cmd, &s)
	flags := cmd.Flags()
	flags.IntVar(&s.Workers, "from", 0, "start from the hash's own table for `N` subtasks")
	flags.IntVar(&to, "to", 0, "end with `M` subtasks")
	flags.StringVar(&save, "save", "", "write the new table to `FILE`")
	flags.BoolVar(&asJSON, "json", false, "print the plan as one JSON object, with every move")
	return cmd
}

func (p rescalePlan) print(w io.Writer) error {
	rows := make([]struct{ after, gains, loses int }, max(p.From, p.To))
	for _, s := range p.Owners {
		rows[s].after++
	}
	for _, m := range p.Moves {
		rows[m.From].loses++
		rows[m.To].gains++
	}
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(tw, "%d to %d subtasks moves %d of %d key groups (%.1f%%)\n\n",
		p.From, p.To, p.Moved, p.Groups, 100*float64(p.Moved)/float64(p.Groups))
	fmt.Fprintln(tw, "SUBTASK\tBEFORE\tLOSES\tGAINS\tAFTER")
	for s, r := range rows {
		fmt.Fprintf(tw, "%d\t%d\t%d\t%d\t%d\n", s, r.after-r.gains+r.loses, r.loses, r.gains, r.after)
	}
	return tw.Flush()
}
