package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/loadtest/internal/cli"
	"github.com/shuffled/shuffled/loadtest/internal/driver"
	"github.com/shuffled/shuffled/loadtest/internal/report"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/veth"
)

type runFlags struct {
	json, check, quiet, veth bool
	report, qdisc, against   string
	scale                    float64
	repeats                  int
	only                     []string
	driver.Options
}

func newRunCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "loadtest SCENARIO...",
		Short: "Measure shuffled between real processes, beside its baselines",
		Long: `Measure shuffled between real processes, beside its baselines.

A scenario is a built-in name, a YAML file, or "all" for every built-in. Each
verifies that no record was lost, repeated or reordered, and prints a table.

Exit status: 0; 1 if a run failed, a record went astray or, with --check, a
target was missed; 2 for bad usage or a bad file; 130 if interrupted.`,
		Example: `  loadtest list
  loadtest straggler latency --check
  loadtest throughput --scale 0.5 --repeats 1 --only 100B,100B-bufio
  loadtest throughput --veth --qdisc 'netem delay 1ms'
  loadtest mine.yaml --report mine.html`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.checkUsage(cmd, args); err != nil {
				return err
			}
			if f.veth {
				link, err := veth.New(cmd.Context(), f.qdisc)
				if err != nil {
					return fmt.Errorf("--veth: %w", err)
				}
				defer link.Close()
				f.Link = link
			}
			scenarios, err := f.load(args)
			if err != nil {
				return err
			}
			return f.run(cmd, scenarios)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.json, "json", false, "print one JSON object for each scenario, not a table")
	flags.BoolVar(&f.check, "check", false, "exit 1 if a target is missed")
	flags.StringVar(&f.report, "report", "", "write an HTML page with plots to this `file`")
	flags.Float64Var(&f.scale, "scale", 1, "multiply the length of each run, and the times in it, by this `factor`")
	flags.IntVar(&f.repeats, "repeats", 0, "make each run `N` times, whatever the scenario says")
	flags.StringSliceVar(&f.only, "only", nil, "make only these `runs`, and the checks that need no others")
	flags.StringVar(&f.CPUProfiles, "cpuprofile", "", "write each node's CPU profile to this `folder`")
	flags.StringVar(&f.MemProfiles, "memprofile", "", "write each node's heap profile to this `folder`")
	flags.StringVar(&f.Agent, "agent", "", "run the consumers' nodes on the host of the agent at this `address`")
	flags.StringSliceVar(&f.Remote, "remote", nil, "with --agent or --veth, the `nodes` to run at the far end")
	flags.BoolVar(&f.veth, "veth", false, "run the nodes in two network namespaces, joined by a veth pair")
	flags.StringVar(&f.qdisc, "qdisc", "", "with --veth, tc's queueing `discipline` each way, such as 'netem delay 1ms loss 0.1%'")
	flags.StringVar(&f.against, "against", "", "also make each run with this other build of loadtest (a `program`), and compare")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "show no progress")
	return cmd
}

func (f *runFlags) checkUsage(cmd *cobra.Command, names []string) error {
	switch {
	case len(names) == 0:
		return errors.New(`name a scenario; "loadtest list" shows the built-in ones, and --help the rest`)
	case !(f.scale >= 0.001 && f.scale <= 1000):
		return errors.New("--scale must be from 0.001 to 1000")
	case cmd.Flags().Changed("repeats") && (f.repeats < 1 || f.repeats > scenario.MaxRepeats):
		return fmt.Errorf("--repeats must be from 1 to %d", scenario.MaxRepeats)
	case len(f.Remote) > 0 && f.Agent == "" && !f.veth:
		return errors.New("--remote needs --agent or --veth")
	case f.qdisc != "" && !f.veth:
		return errors.New("--qdisc needs --veth")
	case f.Agent != "" && (f.veth || f.against != ""):
		return errors.New("--veth and --against are for this host alone, without --agent")
	case f.against != "":
		if _, err := exec.LookPath(f.against); err != nil {
			return fmt.Errorf("--against: %w", err)
		}
	}
	return nil
}

// load finds all that is wrong with the scenarios and paths before anything runs.
func (f *runFlags) load(names []string) (scenarios []*scenario.Scenario, err error) {
	if i := slices.Index(names, "all"); i >= 0 {
		names = slices.Concat(names[:i], scenario.Builtins(), names[i+1:])
	}
	for _, name := range names {
		s, err := scenario.Open(name)
		if err != nil {
			return nil, err
		}
		if err := f.adjust(s); err != nil {
			return nil, err
		}
		scenarios = append(scenarios, s)
	}
	for _, dir := range []string{f.CPUProfiles, f.MemProfiles} {
		if dir != "" {
			err = errors.Join(err, os.MkdirAll(dir, 0o777))
		}
	}
	return scenarios, errors.Join(err, cli.CanWrite(f.report))
}

func (f *runFlags) adjust(s *scenario.Scenario) error {
	if len(f.only) > 0 {
		if err := s.Only(f.only); err != nil {
			return err
		}
	}
	if f.veth {
		s.AddRawTCP()
	}
	if f.against != "" {
		s.AddBuild(f.against)
	}
	if f.repeats > 0 {
		s.Repeat(f.repeats)
	}
	if f.scale != 1 {
		s.Scale(f.scale)
	}
	for _, r := range s.Runs {
		if err := r.Check(); err != nil {
			return fmt.Errorf("%s, run %s, at --scale %v: %w", s.Name, r.Name, f.scale, err)
		}
		if _, err := f.RemoteNodes(&r.Workload); err != nil {
			return fmt.Errorf("%s, run %s: %w", s.Name, r.Name, err)
		}
	}
	return nil
}

// run goes on after a scenario fails, so that one failure costs no other figures.
func (f *runFlags) run(cmd *cobra.Command, scenarios []*scenario.Scenario) error {
	page := f.newPage()
	var failures []error
	missed := 0
	for _, s := range scenarios {
		if cmd.Context().Err() != nil {
			failures = append(failures, cmd.Context().Err())
			break
		}
		options, finish := f.Options, func() {}
		if !f.quiet {
			options.Starting, finish = showProgress(cmd.ErrOrStderr(), s)
		}
		r, astray, err := driver.Run(cmd.Context(), s, options)
		finish()
		if failures = append(failures, err); astray {
			failures = append(failures, fmt.Errorf("%s: records went astray", s.Name))
		}
		missed += r.Missed()
		page.Sections = append(page.Sections, driver.Section(r))
		write := r.WriteTable
		if f.json {
			write = r.WriteJSON
		}
		if cmd.Context().Err() == nil {
			failures = append(failures, write(cmd.OutOrStdout()))
		}
	}
	failures = append(failures, report.Save(f.report, func(w io.Writer) error { return report.Write(w, page) }))
	if f.check && missed > 0 {
		failures = append(failures, fmt.Errorf("targets missed: %d", missed))
	}
	if err := errors.Join(failures...); err != nil {
		return cli.Failure(err)
	}
	return nil
}

func (f *runFlags) newPage() report.Page {
	page := report.NewPage("shuffled load test", "loadtest")
	if f.Agent != "" {
		page.Facts = append(page.Facts, report.Fact{Name: "Agent", Value: f.Agent})
	}
	if f.veth {
		page.Facts = append(page.Facts, report.Fact{Name: "Link", Value: strings.TrimSuffix(fmt.Sprintf("veth, MTU %d, %s", veth.MTU, f.qdisc), ", ")})
	}
	return page
}
