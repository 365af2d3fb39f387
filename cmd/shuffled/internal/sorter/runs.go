package sorter

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// A runFile holds sorted runs of entries, one after another. It has no name, and
// no other process or release ever reads it.
type runFile struct {
	f     *os.File
	dir   string
	named bool // the system does not let an open file be removed
	size  int64
	runs  []run
}

type run struct {
	start, end int64
	largest    int // entry
}

// CheckDir reports whether runs can be kept in dir, which it makes if need be.
// That spares a job from failing only once its memory is full.
func CheckDir(dir string) error {
	f, err := createRunFile(dir)
	f.close()
	return err
}

func createRunFile(dir string) (*runFile, error) {
	r := &runFile{dir: cmp.Or(dir, os.TempDir())}
	if dir != "" {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, r.blame(err)
		}
	}
	f, err := os.CreateTemp(r.dir, ".shuffled-sort-*")
	if err != nil {
		return nil, r.blame(err)
	}
	r.f, r.named = f, os.Remove(f.Name()) != nil
	return r, nil
}

// blame names the folder, since the file's own name would lead nowhere.
func (r *runFile) blame(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("cannot sort on disk in %s: %w; --spill DIR under run, or the exchange's spill on a cluster, chooses another folder", r.dir, err)
}

func (r *runFile) write(b []byte) error {
	n, err := r.f.Write(b)
	r.size += int64(n)
	if err != nil {
		return r.blame(err)
	}
	return nil
}

// endRun makes a run of what has been written since the last.
func (r *runFile) endRun(largest int) {
	var start int64
	if n := len(r.runs); n > 0 {
		start = r.runs[n-1].end
	}
	if r.size > start {
		r.runs = append(r.runs, run{start, r.size, largest})
	}
}

func (r *runFile) close() {
	if r == nil {
		return
	}
	_ = r.f.Close() // nothing in it is needed any more
	if r.named {
		os.Remove(r.f.Name())
	}
}
