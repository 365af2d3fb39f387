package sim

import (
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shuffled/shuffled/transport/internal/store"
)

// maxSlowCalls bounds the calls of a machine's disk that the rest of the world is running within.
const maxSlowCalls = 4

// files are a machine's disk, as a [store.FS]. Folders are implied by paths.
type files struct {
	w       *world
	latency time.Duration // of a read or a write, at most
	data    map[string]*[]byte
	open    int
	slow    int // calls that are under way
}

// take lets the world go on during a call, as other goroutines do. So it also finds a lock that is held
// during I/O, by hanging.
func (f *files) take() {
	w := f.w
	if f.latency == 0 || f.slow == maxSlowCalls {
		return
	}
	over := false
	w.after(w.span(0, f.latency), func() { over = true })
	f.slow++
	for !over {
		w.step()
	}
	f.slow--
}

func (*files) MkdirAll(string) error                 { return nil }
func (*files) ReadDir(string) ([]fs.DirEntry, error) { return nil, nil }
func (*files) LockFile(string) (store.Lock, error)   { return lock{}, nil }
func (*files) LockFolder(string) (store.Lock, error) { return lock{}, nil }

func (f *files) Create(path string) (store.File, error) {
	if f.data[path] != nil {
		return nil, fs.ErrExist
	}
	f.data[path] = new([]byte)
	return f.Open(path)
}

func (f *files) Open(path string) (store.File, error) {
	data := f.data[path]
	if data == nil && len(f.under(path)) == 0 {
		return nil, fs.ErrNotExist
	}
	f.open++
	return &file{files: f, data: data}, nil
}

func (f *files) under(folder string) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(f.data)), func(path string) bool { return !strings.HasPrefix(path+"/", folder+"/") })
}

func (f *files) Rename(from, to string) error {
	for _, path := range f.under(from) {
		f.data[to+path[len(from):]] = f.data[path]
	}
	return f.RemoveAll(from)
}

func (f *files) RemoveAll(folder string) error {
	for _, path := range f.under(folder) {
		delete(f.data, path)
	}
	return nil
}

type lock struct{}

func (lock) Close() error  { return nil }
func (lock) Current() bool { return true }

// A file is open, and is its own [fs.FileInfo] as far as the store asks. A folder has no data.
type file struct {
	fs.FileInfo
	files *files
	data  *[]byte
}

func (f *file) Stat() (fs.FileInfo, error) { return f, nil }
func (f *file) Size() int64                { return int64(len(*f.data)) }
func (f *file) Sync() error                { return nil }

func (f *file) Close() error {
	f.files.open--
	return nil
}

func (f *file) ReadAt(p []byte, at int64) (int, error) {
	f.files.take()
	n := copy(p, (*f.data)[min(at, f.Size()):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) Write(p []byte) (int, error) {
	f.files.take()
	*f.data = append(*f.data, p...)
	return len(p), nil
}
