package worker

import "context"

// A Sorter holds a worker's records until it has them all.
type Sorter interface {
	// Add takes the contents of blocks.
	Add(entries []byte) error
	// Emit writes the records in order, in pieces of whole ones.
	Emit(ctx context.Context, write func(records []byte) error) error
}

// supply is pump, by way of the sorter if there is one.
func (w *Worker) supply(ctx context.Context, write func([]byte) error, p *process) error {
	if w.cfg.Sorter == nil {
		return w.pump(ctx, write, p)
	}
	if err := w.pump(ctx, w.cfg.Sorter.Add, p); err != nil {
		return err
	}
	return w.cfg.Sorter.Emit(ctx, write)
}
