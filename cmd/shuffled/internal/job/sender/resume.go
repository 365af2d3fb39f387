package sender

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/dustin/go-humanize/english"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/journal"
	"github.com/shuffled/shuffled/internal/outfile"
)

const (
	// saveEvery is the pause between two saves of the journal.
	saveEvery = 200 * time.Millisecond
	// journaled is the age at which a run that is ahead of its turn goes into the journal.
	// At full speed nearly all have been printed by then, and are not written twice.
	journaled = 2
)

// A keeper keeps a sender's journal. It belongs to the goroutine of keep from start
// until stop.
type keeper struct {
	sender  *sender
	journal *journal.Journal
	found   journal.State
	// named says that the last run had given the output its name when it died.
	named bool

	cancel  context.CancelFunc
	keeping sync.WaitGroup
}

func (s *sender) journalPath() string { return outfile.Beside(outfile.Target(s.Output), "journal") }

// newKeeper opens the journal, and cuts the output back to what that vouches for.
func newKeeper(s *sender) (*keeper, error) {
	job := journal.Job{Settings: s.settings()}
	for _, path := range s.Files {
		input, err := journal.Describe(path)
		if err != nil {
			return nil, err
		}
		job.Inputs = append(job.Inputs, input)
	}
	path := s.journalPath()
	j, err := journal.Open(path, job)
	if err != nil {
		return nil, cannotResume(path, err)
	}
	k := &keeper{sender: s, journal: j, found: j.State}
	if err := k.recover(); err != nil {
		j.Close()
		return nil, cannotResume(path, err)
	}
	s.spec.Resume = resumeToken(path)
	if j.Found {
		s.Console.Warn(fmt.Sprintf("going on from %s, after %s", path, english.Plural(int(k.found.Done+k.found.Rejected), "record", "")))
	}
	return k, nil
}

// resumeToken returns what tells the nodes that two runs are of one job. The sender that
// has the output's lock is the only one of them that is alive.
func resumeToken(journalPath string) uint64 {
	folder, _ := filepath.Abs(filepath.Dir(journalPath)) // the journal has just been opened there
	folder, _ = filepath.EvalSymlinks(folder)
	machine, _ := os.Hostname()
	token := xxhash.New()
	fmt.Fprintln(token, machine, folder, filepath.Base(journalPath))
	return max(token.Sum64(), 1)
}

func cannotResume(journal string, err error) error {
	if _, absent := os.Stat(journal); absent != nil {
		return fmt.Errorf("cannot keep a journal: %w", err)
	}
	return config.Usagef("cannot go on from %s: %w; remove it to start again", journal, err)
}

// settings returns what decides which records there are, and what their answers look
// like. The rest, such as the number of workers or the timeout, may change between runs.
func (s *sender) settings() map[string]string {
	e, set := s.Exchange, map[string]string{}
	for name, value := range map[string]any{
		"the command": fmt.Sprintf("%q", e.Exec), "--route": e.Route, "--keep-order": e.KeepOrder,
		"--format": s.spec.Format, "--delimiter": e.Delimiter, "--quoting": e.Quoting, "--no-header": e.NoHeader, "--skip-rows": e.SkipRows,
		"--output-format": e.OutputFormat,
	} {
		if text := fmt.Sprint(value); text != "" && value != false && value != 0 {
			set[name] = text
		}
	}
	if !s.Embedded {
		set["the exchange"] = strconv.Quote(e.Name)
	}
	return set
}

func (k *keeper) recover() error {
	s, found := k.sender, &k.found
	if lanes := len(found.Lanes); lanes > 0 && lanes != len(s.producers) {
		return fmt.Errorf("it is of %d producers, and the job has %d", lanes, len(s.producers))
	}
	if found.Rejects > 0 && s.Exchange.Rejects != found.RejectsFile {
		return fmt.Errorf("--rejects has changed: the records rejected so far are in %s", found.RejectsFile)
	}
	err := s.file.Cut(found.Output)
	if final, absent := os.Stat(s.file.Final); err != nil && found.Finished && absent == nil && final.Size() == found.Output {
		k.named = true
		return nil
	}
	return err
}

// earlier returns the state that the job goes on from. The keeper may be nil.
func (k *keeper) earlier() journal.State {
	if k == nil {
		return journal.State{}
	}
	return k.found
}

// start puts the sender's books as they were, and saves them from then on. The keeper
// may be nil.
func (k *keeper) start() error {
	if k == nil {
		return nil
	}
	s, o := k.sender, k.sender.output
	s.done.Store(k.found.Done)
	o.written, o.headed = k.found.Output, k.found.Headed
	for i, lane := range k.found.Lanes {
		p := s.producers[i]
		p.setAside, p.refusedBefore = lane.Refused, lane.Refused
		for _, ids := range lane.Settled {
			p.earlier.settleAll(ids[0], ids[1]-ids[0])
			if o.order != nil {
				o.order.lanes[i].next = ids[1]
			}
		}
	}
	if err := k.journal.Runs(func(r journal.Run) error {
		s.producers[r.Producer].earlier.settleAll(r.First, r.Count)
		return o.order.hold(&o.order.lanes[r.Producer], r.First, heldRun{count: r.Count, age: journaled}, r.Answers)
	}); err != nil {
		return err
	}
	for i := range o.settled {
		o.settled[i] = s.producers[i].earlier.clone()
	}
	ctx, cancel := context.WithCancel(s.ctx)
	k.cancel = cancel
	k.keeping.Go(func() {
		for wait.Sleep(ctx, saveEvery) {
			if err := k.save(false, false); err != nil {
				s.fail(err)
			}
		}
	})
	return nil
}

// stop saves all that has been done, and whether that is the whole job.
func (k *keeper) stop(finished bool) error {
	if k.cancel == nil {
		return nil
	}
	k.cancel()
	k.keeping.Wait()
	return k.save(true, finished)
}

// save syncs the output and the rejects, and only then lets the journal vouch for them.
func (k *keeper) save(last, finished bool) error {
	s, before := k.sender, k.journal.State
	state, kept, err := k.snapshot(last)
	if err != nil {
		return err
	}
	state.Finished = finished || k.named
	if !kept && state.Output == before.Output && state.Rejects == before.Rejects && !last {
		return nil
	}
	if state.Rejects > before.Rejects {
		err = s.rejects.sync()
	}
	if state.Rejects > 0 {
		state.RejectsFile = s.Exchange.Rejects
	}
	if err = cmp.Or(err, writeError(s.file.Sync())); err != nil {
		return err
	}
	if err := k.journal.Save(state); err != nil {
		return fmt.Errorf("cannot keep the journal: %w", err)
	}
	return nil
}

// snapshot returns the books at one moment, and whether it gave the journal any runs.
func (k *keeper) snapshot(last bool) (state journal.State, kept bool, err error) {
	s, o := k.sender, k.sender.output
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.flushLocked(); err != nil {
		return state, false, err
	}
	state = journal.State{Output: o.written, Done: s.done.Load(), Headed: o.headed, Lanes: make([]journal.Lane, len(s.producers))}
	s.rejects.writing.Lock()
	state.Rejects, state.Rejected = s.rejects.size, s.rejects.count.Load()
	for i, p := range s.producers {
		state.Lanes[i].Refused = p.setAside
	}
	s.rejects.writing.Unlock()

	for i := range state.Lanes {
		if o.order == nil {
			state.Lanes[i].Settled = o.settled[i].ranges()
			continue
		}
		l := &o.order.lanes[i]
		if l.next > 0 {
			state.Lanes[i].Settled = [][2]uint64{{0, l.next}}
		}
		for first, run := range l.held {
			if run.age == journaled {
				continue
			}
			// A rejected record is in the rejects already.
			run.age++
			if run.age == journaled || run.size == 0 || last {
				answers, err := o.order.read(run)
				if err == nil {
					err = k.journal.Keep(journal.Run{Producer: i, First: first, Count: run.count, Answers: answers})
				}
				if err != nil {
					return state, false, fmt.Errorf("cannot keep the journal: %w", err)
				}
				run.age, kept = journaled, true
			}
			l.held[first] = run
		}
	}
	return state, kept, nil
}

// finish names the output of a job that has succeeded, and then removes the journal.
func (k *keeper) finish() error {
	if file := k.sender.file; k.named {
		file.Discard()
	} else if err := file.Commit(); err != nil {
		return writeError(err)
	}
	return k.journal.Remove()
}
