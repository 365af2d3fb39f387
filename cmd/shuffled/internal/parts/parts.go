// Package parts writes a job's output as one file for each worker, which has its
// name only once the job has succeeded.
//
// It owns the names in the folder and the order of syncs and renames. Deciding
// that the job has succeeded, on every node, is left to the caller.
package parts

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// Marker is the file that says that a folder's parts are complete.
const Marker = "_SUCCESS"

// ErrExists means that a folder holds the output of an earlier job.
var ErrExists = errors.New("holds the output of an earlier job")

var partName = regexp.MustCompile(`^part-[0-9]{5}(\.(csv|tsv|jsonl))?$`)

// A Set is the parts that one node writes to a folder, which other nodes may
// share. Every node must finish Clear before any calls Name, and Name before any
// calls Seal. A Set belongs to one goroutine, and so does each of its parts.
type Set struct {
	dir, ext string
	force    bool
	unnamed  []*Part
}

// Check returns ErrExists if dir holds parts or a marker.
func Check(dir string) error {
	names, err := earlier(dir)
	if len(names) > 0 {
		return fmt.Errorf("%s %w, such as %s", dir, ErrExists, names[0])
	}
	return err
}

// earlier lists the output in dir, marker first.
func earlier(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, e := range entries {
		if e.Name() == Marker {
			names = slices.Insert(names, 0, Marker)
		} else if partName.MatchString(e.Name()) {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// Open makes the folder for parts with the given extension. Without force it
// refuses one that holds earlier output.
func Open(dir, ext string, force bool) (*Set, error) {
	if !force {
		if err := Check(dir); err != nil {
			return nil, err
		}
	}
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	return &Set{dir: dir, ext: ext, force: force}, nil
}

// makeDir syncs the parent of each folder that it makes.
func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

// A Part is one worker's file. It is hidden until the set is named.
type Part struct {
	*os.File
	name string
}

// Create starts the part of a subtask.
func (s *Set) Create(subtask int) (*Part, error) {
	name := fmt.Sprintf("part-%05d%s", subtask, s.ext)
	hidden := filepath.Join(s.dir, fmt.Sprintf(".%s.%.8s.tmp", name, rand.Text()))
	f, err := os.OpenFile(hidden, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	p := &Part{f, name}
	s.unnamed = append(s.unnamed, p)
	return p, nil
}

// Finish syncs and closes the part.
func (p *Part) Finish() error { return errors.Join(p.Sync(), p.Close()) }

// Clear removes earlier output, marker first. Without force it makes sure that
// none has appeared since Open.
func (s *Set) Clear() error {
	if !s.force {
		return Check(s.dir)
	}
	names, err := earlier(s.dir)
	if err != nil {
		return err
	}
	for i, name := range names {
		if err := os.Remove(filepath.Join(s.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if name == Marker || i == len(names)-1 {
			if err := syncDir(s.dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// Name gives the parts, which must be finished, their names.
func (s *Set) Name() error {
	for len(s.unnamed) > 0 {
		p := s.unnamed[0]
		if err := os.Rename(p.Name(), filepath.Join(s.dir, p.name)); err != nil {
			return err
		}
		s.unnamed = s.unnamed[1:]
	}
	return syncDir(s.dir)
}

// Seal writes the marker.
func (s *Set) Seal() error {
	if err := os.WriteFile(filepath.Join(s.dir, Marker), nil, 0o666); err != nil {
		return err
	}
	return syncDir(s.dir)
}

// Discard removes the parts that have no name yet. Named ones stay, since another
// node may have sealed its folder on the strength of them.
func (s *Set) Discard() {
	for _, p := range s.unnamed {
		p.Close()
		os.Remove(p.Name())
	}
	s.unnamed = nil
}

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
