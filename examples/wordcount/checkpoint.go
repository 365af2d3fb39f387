package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/shuffled/shuffled/transport"
)

// A checkpoint is known by its attempt too. Two attempts may reach one barrier in different states,
// and their parts must not be mixed. Number 0 is the start of the job.
type checkpoint struct {
	Number  int64
	Attempt uint64
}

// A snapshot is one subtask's part of a checkpoint. It leaves out the event times that the barrier
// overtook, since the sources go on to emit later ones.
type snapshot struct {
	State  state
	Unread []unread
}

type unread struct {
	Input  int
	Record json.RawMessage
}

func (t *task) path(c checkpoint) string {
	return filepath.Join(t.plan.Dir, fmt.Sprintf("%d-%d-%s-%d.json", c.Number, c.Attempt, t.stage, t.subtask))
}

// save outlasts the death of a process. To outlast that of a machine, it would have to sync.
func (t *task) save(barrier *transport.Event) error {
	s := snapshot{State: t.state}
	for u := range barrier.Overtaken() {
		if u.Event == nil {
			s.Unread = append(s.Unread, unread{u.Input, u.Record})
		}
	}
	path := t.path(checkpoint{barrier.Value, t.plan.Attempt})
	if err := os.WriteFile(path+".part", encode(s), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".part", path)
}

// restore loads the state, and returns the records that are to come first.
func (t *task) restore() ([]unread, error) {
	s := snapshot{State: state{Counts: counts{}, Topics: map[int64]string{}}}
	if t.plan.From.Number > 0 && !t.isNew() {
		data, err := os.ReadFile(t.path(t.plan.From))
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(data, &s); err != nil {
			return nil, err
		}
	}
	t.state = s.State
	return s.Unread, nil
}

// lastCheckpoint returns the last that the sink has saved.
func lastCheckpoint(dir string) (last checkpoint) {
	files, _ := os.ReadDir(dir) // an earlier checkpoint is as right
	for _, f := range files {
		var c checkpoint
		_, err := fmt.Sscanf(f.Name(), "%d-%d-join-0.json\n", &c.Number, &c.Attempt)
		if err == nil && c.Number > last.Number {
			last = c
		}
	}
	return last
}
