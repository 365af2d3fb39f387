// Package store keeps records on disk: one append-only [Log] for each output, in a [Dir] that
// has a quota. It owns the files and their format. When to write and what to read are left to
// its callers, and it knows nothing of the wire.
//
//	log      segments, which are files, and for a kept output a manifest
//	segment  regions
//	region   what was in memory at one time: an index, and then a part for each channel
//	part     blocks, each with a checksum
//
// The index stays on disk, so a reader needs only a [Cursor]. No lock is held during I/O.
package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/transport/internal/fault"
)

// The causes of failure. Package transport documents them.
var (
	ErrDisk    = errors.New("disk failure")
	ErrQuota   = errors.New("over the spill limit")
	ErrNotKept = errors.New("not kept")
)

func failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrDisk, err)
}

const (
	prefix     = "shuffled-"
	keptSuffix = ".kept"
	maxSegment = 64 << 20
)

// A Dir is one node's use of a folder, which others may share. All that is not finished lies
// in a work folder of its own. Its methods are safe for concurrent use.
type Dir struct {
	fs     FS
	root   string
	work   *workFolder
	node   string
	limit  int64
	used   atomic.Int64
	serial atomic.Int64
	logs   sync.WaitGroup

	mu     sync.Mutex
	closed bool
	kept   map[string]*kept // by folder name, from the time that one is begun
	lost   map[string]string
}

// Open prepares a folder, removes what processes that have ended left unfinished in it, and
// finds what the node has kept. A limit of zero is none.
func Open(fsys FS, root, node string, limit int64) (*Dir, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, failed(err)
	}
	d := &Dir{
		fs: fsys, root: root, work: newWorkFolder(fsys, root),
		node: node, limit: limit, kept: map[string]*kept{}, lost: map[string]string{},
	}
	if err := d.start(); err != nil {
		_ = d.work.remove() // as far as it was made
		return nil, failed(err)
	}
	return d, nil
}

func (d *Dir) start() error {
	if err := d.fs.MkdirAll(d.root); err != nil {
		return err
	}
	entries, err := d.fs.ReadDir(d.root)
	if err != nil {
		return err
	}
	for _, e := range entries {
		switch work := workName.FindStringSubmatch(e.Name()); {
		case work != nil:
			d.noteLost(sweep(d.fs, filepath.Join(d.root, work[1])))
		case e.IsDir() && d.owns(e.Name()):
			d.adopt(e.Name())
		}
	}
	return d.work.ensure()
}

// noteLost notes which of the node's outputs were in a work folder that has been swept.
func (d *Dir) noteLost(swept []fs.DirEntry) {
	for _, e := range swept {
		if _, name, _ := strings.Cut(e.Name(), "."); d.owns(name) {
			d.lose(name, "its process ended before it was finished")
		}
	}
}

// scratch returns a new path in the work folder.
func (d *Dir) scratch(name string) string {
	return filepath.Join(d.work.path, fmt.Sprint(d.serial.Add(1), ".", name))
}

// Used returns the bytes in the node's files, and those that are about to be.
func (d *Dir) Used() int64 { return d.used.Load() }

func (d *Dir) reserve(n int64) bool {
	for {
		used := d.used.Load()
		if d.limit > 0 && used+n > d.limit {
			return false
		}
		if d.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

// Spill returns a log for records that are read once. It has no files until it is written to.
func (d *Dir) Spill() (*Log, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.newLog(d.scratch("spill"))
}

func (d *Dir) newLog(path string) (*Log, error) {
	if d.closed {
		return nil, fault.ErrNodeClosed
	}
	var salt [4]byte
	rand.Read(salt[:])
	d.logs.Add(1)
	return &Log{dir: d, path: path, salt: le.Uint32(salt[:])}, nil
}

// Close waits until every log has been closed, and removes all but the kept outputs.
func (d *Dir) Close() error {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	d.logs.Wait()
	return failed(d.work.remove())
}
