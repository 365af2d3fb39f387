package main

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"github.com/shuffled/shuffled/internal/yamlfile"
	"github.com/shuffled/shuffled/loadtest/internal/cli"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/peers/internal/compare"
	"github.com/shuffled/shuffled/loadtest/peers/internal/flink"
	"github.com/shuffled/shuffled/loadtest/peers/internal/python"
	"github.com/shuffled/shuffled/loadtest/peers/internal/shell"
	"github.com/shuffled/shuffled/loadtest/peers/internal/timely"
)

// A plan is what the command line asks for.
type plan struct {
	peers              []string
	scale              float64
	repeats            int
	json, check, quiet bool
	report, svg        string

	workloads []compare.Workload
	python    []python.Workload
	shell     bool
}

func peerNames() []string {
	return slices.Concat(compare.Peers, []string{python.JetStream, shell.Parallel, shell.Split})
}

func workloadNames() []string {
	names := []string{compare.Throughput, compare.Keyed, python.Family}
	for _, w := range compare.Workloads() {
		names = append(names, w.Name)
	}
	for _, w := range python.Workloads() {
		names = append(names, w.Name)
	}
	return append(names, shell.Name)
}

// complete fills in the defaults, and finds all that is wrong before anything runs.
func (p *plan) complete(names []string) (err error) {
	if names, err = choose("workload", names, workloadNames()); err != nil {
		return err
	}
	if p.peers, err = choose("peer", p.peers, peerNames()); err != nil {
		return err
	}
	p.shell = slices.Contains(names, shell.Name)
	for _, w := range compare.Workloads() {
		if slices.Contains(names, w.Name) || slices.Contains(names, w.Family) {
			p.workloads = append(p.workloads, w)
		}
	}
	for _, w := range python.Workloads() {
		if slices.Contains(names, w.Name) || slices.Contains(names, python.Family) {
			p.python = append(p.python, w)
		}
	}
	switch {
	case !(p.scale >= 0.001 && p.scale <= 10):
		return errors.New("--scale must be from 0.001 to 10")
	case p.repeats < 0 || p.repeats > scenario.MaxRepeats:
		return fmt.Errorf("--repeats must be from 1 to %d", scenario.MaxRepeats)
	case p.svg != "" && !slices.ContainsFunc(p.workloads, func(w compare.Workload) bool { return w.Family != "" }):
		return errors.New("--svg needs a throughput or keyed workload")
	}
	return errors.Join(p.findPrograms(), cli.CanWrite(p.report), cli.CanWrite(p.svg))
}

// choose returns the names that were given, or all if none was.
func choose(what string, given, all []string) ([]string, error) {
	for _, name := range given {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("unknown %s %q; %s", what, name, yamlfile.Suggest(name, all))
		}
	}
	if len(given) == 0 {
		return all, nil
	}
	return given, nil
}

func (p *plan) findPrograms() error {
	for _, peer := range p.peers {
		var programs []string
		var install string
		runs := slices.ContainsFunc(p.workloads, func(w compare.Workload) bool { return slices.Contains(w.Stacks(p.peers), peer) })
		switch {
		case runs && compare.IsFlink(peer):
			programs, install = flink.Tools(), "a JDK, 17 or later, and Maven"
		case runs && peer == compare.Timely:
			programs, install = []string{timely.Tool}, "a current Rust toolchain"
		case p.shell && peer == shell.Parallel:
			programs, install = []string{peer}, "GNU parallel"
		case p.shell && peer == shell.Split:
			programs, install = []string{peer}, "GNU coreutils"
		}
		for _, program := range programs {
			if _, err := exec.LookPath(program); err != nil {
				return fmt.Errorf("peer %s needs %s; install %s, or name the other peers with --peers", peer, program, install)
			}
		}
	}
	if _, err := exec.LookPath(python.Tool); err != nil && len(p.python) > 0 {
		return fmt.Errorf("the %s workloads need %s; install it, or name the other workloads", python.Family, python.Tool)
	}
	return nil
}
