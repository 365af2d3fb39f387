package store

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestTheUsersFolderMayBeLocked(t *testing.T) {
	root := t.TempDir()
	theirs, err := OS.LockFolder(root)
	check(t, err)
	defer theirs.Close()
	keep(t, root)
}

// elsewhere is the file system as another client of NFS sees it, where the locks of folders are
// its own.
type elsewhere struct{ FS }

func (e elsewhere) LockFolder(string) (Lock, error) { return unshared{}, nil }

type unshared struct{}

func (unshared) Close() error  { return nil }
func (unshared) Current() bool { return true }

func TestEitherLockKeepsARunningNodesFiles(t *testing.T) {
	for name, other := range map[string]func(*Dir) FS{
		"from another machine": func(*Dir) FS { return elsewhere{OS} },
		"after a cleaner has removed the lock file": func(d *Dir) FS {
			check(t, os.Remove(d.work.path+lockSuffix))
			return OS
		},
	} {
		d := open(t, t.TempDir(), 0)
		l, err := d.Spill()
		check(t, err)
		appendAll(t, l)
		second, err := Open(other(d), d.root, "b", 0)
		check(t, err)
		check(t, second.Close())
		c := Start(0, 0)
		if got, err := readAll(l, &c, 100); got != want[0] || err != nil {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
		check(t, l.Close())
	}
}

func TestWhatACleanerRemovesFromAnIdleNodeIsMadeAgain(t *testing.T) {
	for name, path := range map[string]func(*Log) string{
		"the user's folder": func(l *Log) string { return l.dir.root },
		"the work folder":   func(l *Log) string { return l.dir.work.path },
		"the lock file":     func(l *Log) string { return l.dir.work.path + lockSuffix },
		"a log's folder":    func(l *Log) string { return l.path },
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, t.TempDir(), 0)
			l, err := d.Spill()
			check(t, err)
			defer l.Close()
			for range 2 {
				appendAll(t, l)
				if _, err := OS.LockFile(d.work.path + lockSuffix); !errors.Is(err, errLocked) {
					t.Errorf("another's try at the lock gives %v", err)
				}
				check(t, l.Free(End(0)))
				check(t, l.Free(End(2)))
				check(t, os.RemoveAll(path(l)))
			}
			empty, err := d.Keep(Manifest{Key: key, Channels: make([]Channel, 1)})
			check(t, err)
			defer empty.Close()
			check(t, empty.Seal(""))
			empty.Publish()
			_, err = replayAll(d)
			check(t, err)
		})
	}
}

func TestNodesThatStartTogetherLeaveEachOtherAlone(t *testing.T) {
	root := t.TempDir()
	var nodes sync.WaitGroup
	for range 8 {
		nodes.Go(func() {
			for range 30 {
				d, err := Open(OS, root, "a", 0)
				if err != nil {
					t.Error(err)
					return
				}
				file := filepath.Join(d.work.path, "file")
				if err := errors.Join(os.WriteFile(file, nil, 0o600), os.Remove(file), d.Close()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	nodes.Wait()
	if left, _ := filepath.Glob(root + "/*"); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}
