package sender

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/journal"
	"github.com/shuffled/shuffled/internal/outfile"
)

// rejects is where a sender sets records aside. Goroutines may share it.
type rejects struct {
	console Console
	most    *int            // nil for any number
	file    *outfile.Handle // nil if a bad record fails the job
	regular bool
	header  []byte // goes above the first record, so that the file can be another job's input
	close   func() error

	writing sync.Mutex // held while changing the rest
	count   atomic.Uint64
	size    int64 // of the records that are counted
	written int64
	broken  error // nothing may follow half a record
}

// openRejects keeps of the file only what an earlier run of the job has put there.
func (s *sender) openRejects(earlier journal.State) (*rejects, error) {
	e := s.Exchange
	r := &rejects{console: s.Console, most: e.MaxRejects, header: s.spec.Header, size: earlier.Rejects, written: earlier.Rejects, close: func() error { return nil }}
	r.count.Store(earlier.Rejected)
	if e.Rejects == "" {
		return r, nil
	}
	stream, err := s.openStream(e.Rejects)
	r.file, r.regular = &outfile.Handle{File: stream}, stream == nil
	if r.regular && err == nil {
		// A job's senders may share the file. All have opened it before any reads a record.
		r.file, err = outfile.Append(e.Rejects, r.size, s.Senders > 1)
	}
	if err != nil {
		return nil, config.Usagef("--rejects %s: %w", e.Rejects, err)
	}
	r.close = sync.OnceValue(func() error {
		var unsynced error
		if r.count.Load() > 0 {
			unsynced = r.sync()
		}
		return errors.Join(unsynced, r.file.Close())
	})
	return r, nil
}

// sync makes the rejects outlast a power cut.
func (r *rejects) sync() error {
	if !r.regular {
		return nil
	}
	return errors.Join(r.file.Sync(), outfile.SyncDir(filepath.Dir(r.file.Name())))
}

// add has write put a bad record in the file. If it may not, it returns the reason.
func (r *rejects) add(reason *format.RecordError, write func(io.Writer) error) error {
	if r.file == nil {
		return fmt.Errorf("%w; --rejects FILE sets such records aside", reason)
	}
	err := r.put(reason, write)
	if err == nil {
		r.console.Warn("rejected " + reason.Error())
	}
	return err
}

func (r *rejects) put(reason *format.RecordError, write func(io.Writer) error) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	if r.most != nil && r.count.Load() >= uint64(*r.most) {
		return fmt.Errorf("%w; that is one more than --max-rejects %d allows", reason, *r.most)
	}
	if r.broken == nil && r.written == 0 && !r.othersHaveWritten() {
		_, r.broken = r.Write(r.header)
	}
	if r.broken == nil {
		r.broken = write(r)
	}
	if r.broken != nil {
		return fmt.Errorf("rejecting %s:%d: %w", reason.File, reason.Line, r.broken)
	}
	r.size = r.written
	r.count.Add(1)
	return nil
}

// othersHaveWritten reports whether another sender has put the header in the file. If two
// do so at once, the second is dropped when the file is read.
func (r *rejects) othersHaveWritten() bool {
	info, err := r.file.Stat()
	return r.regular && err == nil && info.Size() > 0
}

// Write is for put alone.
func (r *rejects) Write(b []byte) (int, error) {
	n, err := r.file.Write(b)
	r.written += int64(n)
	return n, err
}
