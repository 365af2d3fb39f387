// Package parts writes a job's output as one file for each worker, which has its
// name only once the job has succeeded.
//
// It owns the names in the folder and the order of the steps. Deciding
// that the job has succeeded, on every node, is left to the caller.
package parts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/shuffled/shuffled/internal/outfile"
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
	parts    []*Part
	model    []string // an earlier part, whose readers a part with a new name gets
	complete bool     // the job has succeeded, so its parts stay even if they cannot be named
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
	s := &Set{dir: dir, ext: ext, force: force}
	if names, _ := earlier(dir); len(names) > 0 && names[len(names)-1] != Marker { // Clear has any error
		s.model = []string{filepath.Join(dir, names[len(names)-1])}
	}
	return s, nil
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
	return outfile.SyncDir(parent)
}

// A Part is one worker's file. It is hidden until the set is named.
type Part struct{ *outfile.File }

// Create starts the part of a subtask.
func (s *Set) Create(subtask int) (*Part, error) {
	path := filepath.Join(s.dir, fmt.Sprintf("part-%05d%s", subtask, s.ext))
	f, err := outfile.Create(outfile.Hidden(path), path, 0o666, s.model...)
	if err != nil {
		return nil, err
	}
	p := &Part{f}
	s.parts = append(s.parts, p)
	return p, nil
}

// Finish syncs and closes the part.
func (p *Part) Finish() error { return errors.Join(p.File.Finish(), p.Close()) }

// Clear removes earlier output, marker first. Without force it makes sure that
// none has appeared since Open.
func (s *Set) Clear() error {
	if !s.force {
		return Check(s.dir)
	}
	s.complete = true
	names, err := earlier(s.dir)
	if err != nil {
		return err
	}
	for i, name := range names {
		if err := os.Remove(filepath.Join(s.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w; the new parts are complete, and kept under hidden names in %s", err, s.dir)
		}
		if name == Marker || i == len(names)-1 {
			if err := outfile.SyncDir(s.dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// Name gives the parts, which must be finished, their names.
func (s *Set) Name() error {
	s.complete = true
	for _, p := range s.parts {
		if err := p.Rename(); err != nil {
			return err
		}
	}
	return outfile.SyncDir(s.dir)
}

// Seal writes the marker.
func (s *Set) Seal() error {
	return outfile.Replace(filepath.Join(s.dir, Marker), nil, 0o666)
}

// Discard removes the parts of a job that has not succeeded. Once one may have been named
// they stay, since another node may have sealed its folder on the strength of them.
func (s *Set) Discard() {
	for _, p := range s.parts {
		if !s.complete {
			p.Discard()
		}
	}
}
