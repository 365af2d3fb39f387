package main

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

func newJobsCommand() *cobra.Command {
	var asJSON bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "jobs CONFIG",
		Short: "List recent jobs, and why any of them failed",
		Long: `List the running jobs, and the ended ones that the nodes remember, oldest first.
One that has failed comes with the reason, and the last lines that its worker
wrote to standard error.

Each node remembers its last 100 failed jobs and 100 others, until it exits. A
node that does not answer is warned of, and the exit status is 1 if none does.`,
		Example: "  shuffled jobs shuffled.yaml\n  shuffled jobs shuffled.yaml --json | jq 'select(.outcome == \"failed\")'",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if timeout <= 0 {
				return config.Usagef("--timeout must be more than 0")
			}
			survey, stop, err := newSurvey(args[0], timeout)
			if err != nil {
				return err
			}
			defer stop()
			cluster := survey(cmd.Context())
			for _, n := range cluster.Nodes {
				if n.State == admin.Down {
					fmt.Fprintf(cmd.ErrOrStderr(), "warning: node %s is down: %s\n", n.Name, n.Error)
				}
			}
			if err := cluster.Silence(); len(cluster.Down()) == len(cluster.Nodes) {
				return err
			} else if err != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: %v\n", err)
			}
			return printJobs(cmd.OutOrStdout(), cluster.History, asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each job, on a line of its own")
	cmd.Flags().DurationVar(&timeout, "timeout", answerTimeout, "how long a node has to answer")
	return cmd
}

func printJobs(w io.Writer, jobs []admin.Summary, asJSON bool) error {
	switch {
	case asJSON:
		for _, j := range jobs {
			if err := json.NewEncoder(w).Encode(j); err != nil {
				return err
			}
		}
		return nil
	case len(jobs) == 0:
		_, err := fmt.Fprintln(w, "the nodes know of no job")
		return err
	}
	return admin.WriteSummaries(w, jobs)
}
