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
	"github.com/shuffled/shuffled/loadtest/peers/internal/shell"
)

// allSizes stands for the throughput workload of every record size.
const allSizes = "throughput"

// A plan is what the command line asks for.
type plan struct {
	peers              []string
	scale              float64
	repeats            int
	json, check, quiet bool
	report, svg        string

	workloads []compare.Workload
	shell     bool
}

func peerNames() []string {
	return slices.Concat(compare.Peers, []string{shell.Parallel, shell.Split})
}

func workloadNames() []string {
	names := []string{allSizes}
	for _, w := range compare.Workloads() {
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
		if slices.Contains(names, w.Name) || w.Size != "" && slices.Contains(names, allSizes) {
			p.workloads = append(p.workloads, w)
		}
	}
	switch {
	case !(p.scale >= 0.001 && p.scale <= 10):
		return errors.New("--scale must be from 0.001 to 10")
	case p.repeats < 0 || p.repeats > scenario.MaxRepeats:
		return fmt.Errorf("--repeats must be from 1 to %d", scenario.MaxRepeats)
	case p.svg != "" && !slices.ContainsFunc(p.workloads, func(w compare.Workload) bool { return w.Size != "" }):
		return errors.New("--svg needs a throughput workload")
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
		runs := func(w compare.Workload) bool { return slices.Contains(w.Stacks(p.peers), peer) }
		if compare.IsFlink(peer) && slices.ContainsFunc(p.workloads, runs) {
			programs = flink.Tools()
		} else if p.shell && !slices.Contains(compare.Peers, peer) {
			programs = []string{peer}
		}
		for _, program := range programs {
			if _, err := exec.LookPath(program); err != nil {
				return fmt.Errorf("peer %s needs %s; install it, or name the other peers with --peers", peer, program)
			}
		}
	}
	return nil
}
