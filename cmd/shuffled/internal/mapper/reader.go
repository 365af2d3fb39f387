package mapper

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
)

// minAtOnce is how many files are mapped at once on a small machine, since
// mappers often wait for something other than a processor.
const minAtOnce = 4

// A Reader is a format.Reader of several mappers. Each has a goroutine that waits
// for its records, and then offers a turn. The Reader takes records from one turn
// until none is ready, so that nothing is copied and no mapper holds up another.
//
// It belongs to one goroutine, except that any may call Progress.
type Reader struct {
	*format.Reader // the current turn's
	turn           *turn
	head           *format.Reader // the first that was not empty

	set    *Set
	turns  chan *turn // closed after the last file
	ctx    context.Context
	cancel context.CancelFunc

	size   int64
	mu     sync.Mutex
	open   map[*os.File]struct{}
	mapped int64 // the bytes of files that are done
}

// A turn lends one mapper's reader to the Reader.
type turn struct {
	reader *format.Reader
	err    error
	file   int
	waited bool      // its Next has something to return, if only an error
	more   chan bool // gives it back, and says whether it may have more
}

// Open starts to map files, or standard input if there are none, and waits for
// the first row of a table. If inOrder, records come in the order of the files.
func (s *Set) Open(paths []string, o format.Options, inOrder bool) (*Reader, error) {
	if len(paths) == 0 {
		paths = []string{format.Stdin}
	}
	// The names of the files say nothing of what is printed.
	empty, err := format.NewReader("", io.MultiReader(), o)
	if err != nil {
		return nil, err
	}
	r := &Reader{Reader: empty, head: empty, set: s, turns: make(chan *turn), open: map[*os.File]struct{}{}}
	if r.size, err = format.Size(paths); err != nil {
		return nil, err
	}
	r.ctx, r.cancel = context.WithCancel(s.ctx)
	go r.mapAll(paths, o, inOrder)
	for r.head.Empty() && err == nil {
		r.endTurn(false)
		err = r.takeTurn()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) mapAll(paths []string, o format.Options, inOrder bool) {
	defer close(r.turns)
	var running sync.WaitGroup
	defer running.Wait()
	slots := make(chan struct{}, max(runtime.GOMAXPROCS(0), minAtOnce))
	var last chan struct{}
	for i, path := range paths {
		select {
		case slots <- struct{}{}:
		case <-r.ctx.Done():
			return
		}
		after, done := last, make(chan struct{})
		if inOrder {
			last = done
		}
		running.Go(func() {
			r.mapFile(&turn{file: i, more: make(chan bool, 1)}, path, o, after)
			close(done)
			<-slots
		})
	}
}

// mapFile offers turns until the output of one mapper has ended. If after is not
// nil, the first waits for that.
func (r *Reader) mapFile(t *turn, path string, o format.Options, after <-chan struct{}) {
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	file := os.Stdin
	if path != format.Stdin {
		file, t.err = os.Open(path)
		if t.err == nil {
			defer r.follow(file)()
		}
	}
	var p *process
	if t.err == nil {
		p, t.err = r.set.start(ctx, path, file)
	}
	if t.err == nil {
		t.reader, t.err = format.NewReader(path+" (mapped)", p, o)
	}
	if after != nil && t.err == nil {
		<-after
	}
	// A table's first turn is at once, since it has the header.
	for wait := !o.Format.Tabular(); ; wait = true {
		t.waited = wait
		if wait && t.err == nil {
			t.reader.Wait()
		}
		select {
		case r.turns <- t:
		case <-ctx.Done():
			return
		}
		select {
		case more := <-t.more:
			if !more {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// follow counts a file towards Progress, and returns a function that closes it.
func (r *Reader) follow(file *os.File) (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[file] = struct{}{}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if info, err := file.Stat(); err == nil {
			r.mapped += info.Size()
		}
		delete(r.open, file)
		file.Close()
	}
}

// Progress returns how much of the files the mappers have read, and their size,
// which is -1 when there is a pipe among them.
func (r *Reader) Progress() (read, size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	read = r.mapped
	for file := range r.open {
		offset, _ := file.Seek(0, io.SeekCurrent) // the mapper shares it; a pipe has none
		read += offset
	}
	return read, r.size
}

// takeTurn waits for a mapper that has something to say.
func (r *Reader) takeTurn() error {
	t, open := <-r.turns
	switch {
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx) // mappers that were stopped have not ended
	case !open:
		return io.EOF
	case t.err != nil:
		return t.err
	case r.head.Empty():
		r.head = t.reader
	}
	t.reader.Continue(r.Reader)
	r.Reader, r.turn = t.reader, t
	return r.head.SameLayout(t.reader)
}

func (r *Reader) endTurn(more bool) {
	if r.turn != nil {
		if !more {
			r.turn.reader.Close()
		}
		r.turn.more <- more
		r.turn = nil
	}
}

// advance makes the current turn one that is worth reading.
func (r *Reader) advance() error {
	for r.turn == nil || !r.turn.waited && !r.Reader.Ready() {
		r.endTurn(true)
		if err := r.takeTurn(); err != nil {
			return err
		}
	}
	r.turn.waited = false
	return nil
}

// NextRun is that of a format.Reader.
func (r *Reader) NextRun(size int) (run []byte, count int, err error) {
	for {
		if err := r.advance(); err != nil {
			return nil, 0, err
		}
		run, count, err = r.Reader.NextRun(size)
		if !errors.Is(err, io.EOF) {
			return run, count, err
		}
		r.endTurn(false)
	}
}

// Next is that of a format.Reader.
func (r *Reader) Next() ([]byte, error) {
	for {
		if err := r.advance(); err != nil {
			return nil, err
		}
		if record, err := r.Reader.Next(); !errors.Is(err, io.EOF) {
			return record, err
		}
		r.endTurn(false)
	}
}

// Ready is that of a format.Reader.
func (r *Reader) Ready() bool { return r.turn != nil && r.Reader.Ready() }

// File returns the index of the file that the current record came from.
func (r *Reader) File() int { return r.turn.file }

// Head returns a reader that has the header and the dialect. It must not be read.
func (r *Reader) Head() *format.Reader { return r.head }

// Close stops the mappers. [Set.Stop] waits for them.
func (r *Reader) Close() { r.cancel() }
