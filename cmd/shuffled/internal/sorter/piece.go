package sorter

import (
	"bytes"
	"context"
)

const (
	// pieceSize is how much is written at once, to a file or to the caller.
	pieceSize = 64 << 10
	// minStretch is how much is written between two pauses. With small groups that is one piece.
	minStretch = pieceSize * 7 / 8
)

// A pieceWriter gathers entries or records into large writes, and never splits one.
type pieceWriter struct {
	ctx      context.Context
	buf      []byte
	write    func([]byte) error
	withKeys bool // they are to be merged again

	pause   func() error // see [Sorter.Emit]
	stretch int          // bytes since the last pause
	group   []byte       // of the last record, once the stretch is long enough
}

// add takes an entry, with its key and the offset of its record.
func (w *pieceWriter) add(entry, key []byte, record int) error {
	if !w.withKeys {
		entry = entry[record:]
	}
	w.stretch += len(entry)
	if w.pause != nil && w.stretch > minStretch {
		if err := w.pauseBefore(key); err != nil {
			return err
		}
	}
	if len(entry) > cap(w.buf)-len(w.buf) {
		if err := w.flush(); err != nil {
			return err
		}
		if len(entry) > cap(w.buf) {
			return w.write(entry)
		}
	}
	w.buf = append(w.buf, entry...)
	return nil
}

// pauseBefore pauses if a key is known to start a new group.
func (w *pieceWriter) pauseBefore(key []byte) error {
	if len(w.group) == 0 {
		w.group = append(w.group, key[:bytes.IndexByte(key, 0)+1]...)
	}
	if bytes.HasPrefix(key, w.group) {
		return nil
	}
	w.stretch, w.group = 0, w.group[:0]
	if err := w.flush(); err != nil {
		return err
	}
	return w.pause()
}

func (w *pieceWriter) flush() error {
	piece := w.buf
	w.buf = w.buf[:0]
	if w.ctx.Err() != nil || len(piece) == 0 {
		return context.Cause(w.ctx)
	}
	return w.write(piece)
}
