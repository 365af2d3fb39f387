package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
)

const (
	lockSuffix = ".lock"
	// A node that starts takes another's locks only to remove a folder that is empty or gone, so
	// its owner tries again for a while.
	claimTries, claimPause = 100, 10 * time.Millisecond
)

// workName matches a work folder and its lock file, and nothing that a user would call a file.
var workName = regexp.MustCompile(`^(` + prefix + `[a-z2-7]{26}\.work)(?:\.lock)?$`)

// A workFolder has all that one node has not finished. Whoever holds its two locks may change or
// remove it, and nobody waits for them:
//
//   - That of a file beside it, since on NFS only a file's lock reaches other machines. It is
//     taken before the folder is made, and the file goes after the folder has.
//   - That of the folder itself, which cleaners such as systemd-tmpfiles respect, and which still
//     holds if another cleaner has removed the file.
//
// The folder above is the user's, and is never locked.
type workFolder struct {
	fs   FS
	path string

	mu           sync.Mutex
	file, folder Lock
	closed       bool
}

func newWorkFolder(fsys FS, root string) *workFolder {
	return &workFolder{fs: fsys, path: filepath.Join(root, prefix+strings.ToLower(rand.Text()[:26])+".work")}
}

// ensure makes and locks the folder, and does so again if a cleaner has been there since.
func (w *workFolder) ensure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return fault.ErrNodeClosed
	}
	for range claimTries {
		err := w.claim()
		if !errors.Is(err, errLocked) {
			return err
		}
		time.Sleep(claimPause)
	}
	return fmt.Errorf("%s%s: %w", w.path, lockSuffix, errLocked)
}

func (w *workFolder) claim() error {
	if err := w.renew(&w.file, filepath.Dir(w.path), w.path+lockSuffix, w.fs.LockFile); err != nil {
		return err
	}
	return w.renew(&w.folder, w.path, w.path, w.fs.LockFolder)
}

// renew takes a lock unless it has it, having made the folder that this needs.
func (w *workFolder) renew(lock *Lock, needs, path string, take func(string) (Lock, error)) (err error) {
	if *lock != nil && (*lock).Current() {
		return nil
	}
	release(lock)
	if err := w.fs.MkdirAll(needs); err != nil {
		return err
	}
	*lock, err = take(path)
	return err
}

func release(lock *Lock) {
	if *lock != nil {
		(*lock).Close()
		*lock = nil
	}
}

// remove deletes the folder for good.
func (w *workFolder) remove() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	w.closed = true
	defer release(&w.file)
	defer release(&w.folder)
	return cmp.Or(w.fs.RemoveAll(w.path), w.fs.RemoveAll(w.path+lockSuffix))
}

// sweep removes another process's work folder, unless that is still running or is another user's.
// It returns what was in it.
func sweep(fsys FS, path string) []fs.DirEntry {
	file, err := fsys.LockFile(path + lockSuffix)
	if err != nil {
		return nil
	}
	defer file.Close()
	defer func() { _ = fsys.RemoveAll(path + lockSuffix) }()
	folder, err := fsys.LockFolder(path)
	if err != nil {
		return nil
	}
	defer folder.Close()
	entries, _ := fsys.ReadDir(path)
	_ = fsys.RemoveAll(path)
	return entries
}
