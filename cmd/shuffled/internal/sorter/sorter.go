// Package sorter sorts more records than fit in memory, by keys that come with
// them. Records with equal keys stay in the order in which they came.
//
// It owns its memory and its files. Making keys, and getting records to it and
// from it, is left to the caller.
//
// Records gather in memory until that is full, and are then sorted and appended
// to a file as a run. At the end the runs are merged:
//
//	Add -> memory -> run 0 \
//	                 run 1  > merge -> Emit
//	                 run 2 /
//
// The file loses its name as soon as it is made, so nothing is left behind
// however the process ends.
package sorter

import (
	"context"
	"errors"
	"sync/atomic"
)

const (
	// minMemory is the least that a Sorter works with, however many share a Budget.
	minMemory = 256 << 10
	// maxMemory keeps offsets within 32 bits.
	maxMemory = 2 << 30
)

var errMalformed = errors.New("a record to be sorted is malformed")

// A Budget is memory that Sorters share evenly. One that holds more than its
// share, because others have come, gives that up with its next run.
type Budget struct {
	size  int64
	users atomic.Int64
}

// NewBudget returns a budget of size bytes.
func NewBudget(size int64) *Budget { return &Budget{size: size} }

func (b *Budget) share() int {
	return int(min(max(b.size/max(b.users.Load(), 1), minMemory), maxMemory-1))
}

// A Sorter sorts the records of one worker. It belongs to one goroutine.
type Sorter struct {
	budget *Budget
	dir    string
	batch  batch
	file   *runFile // nil while all fits in memory
	out    []byte   // for a piece
}

// New returns a Sorter that keeps its runs in dir, or if that is empty in the
// temporary folder. It must be closed.
func New(budget *Budget, dir string) *Sorter {
	budget.users.Add(1)
	return &Sorter{budget: budget, dir: dir}
}

// Close frees the memory and the disk. It may be called again.
func (s *Sorter) Close() {
	if s.budget != nil {
		s.budget.users.Add(-1)
	}
	s.file.close()
	s.batch.free()
	*s = Sorter{}
}

// Add takes whole entries, as from [AppendEntry].
func (s *Sorter) Add(entries []byte) error {
	for len(entries) > 0 {
		n, err := s.batch.fill(entries, s.budget.share())
		entries = entries[n:]
		if err == nil && len(entries) > 0 {
			err = s.spill()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// spill writes what is in memory as a run.
func (s *Sorter) spill() (err error) {
	if s.file == nil {
		if s.file, err = createRunFile(s.dir); err != nil {
			return err
		}
	}
	err = s.batch.write(s.runWriter(context.Background()))
	s.file.endRun(s.batch.largest)
	s.batch.reset()
	return err
}

// Emit passes all records to write in order, in pieces of whole records that
// write must not keep. Nothing may be added after it.
//
// Unless pause is nil, it is called now and then between two groups. The keys of a group
// are alike up to their first zero byte.
func (s *Sorter) Emit(ctx context.Context, write func(records []byte) error, pause func() error) error {
	w := &pieceWriter{ctx: ctx, buf: s.piece(), write: write, pause: pause}
	if s.file == nil {
		return s.batch.write(w)
	}
	if err := s.spill(); err != nil {
		return err
	}
	memory, err := s.batch.lend(s.budget.share())
	if err != nil {
		return err
	}
	for fanIn(s.file.runs, len(memory)) < len(s.file.runs) {
		if err := s.mergePass(ctx, memory); err != nil {
			return err
		}
	}
	return merge(s.file, s.file.runs, memory, w)
}

// mergePass merges runs that are too many for one merge into fewer, in a new file.
func (s *Sorter) mergePass(ctx context.Context, memory []byte) (err error) {
	old := s.file
	defer old.close()
	if s.file, err = createRunFile(s.dir); err != nil {
		return err
	}
	for runs := old.runs; len(runs) > 0; {
		n, largest := fanIn(runs, len(memory)), 0
		if err := merge(old, runs[:n], memory, s.runWriter(ctx)); err != nil {
			return err
		}
		for _, r := range runs[:n] {
			largest = max(largest, r.largest)
		}
		s.file.endRun(largest)
		runs = runs[n:]
	}
	return nil
}

func (s *Sorter) runWriter(ctx context.Context) *pieceWriter {
	return &pieceWriter{ctx: ctx, buf: s.piece(), write: s.file.write, withKeys: true}
}

func (s *Sorter) piece() []byte {
	if s.out == nil {
		s.out = make([]byte, 0, pieceSize)
	}
	return s.out
}
