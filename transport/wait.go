package transport

import "time"

// A waiter makes a subtask's calls wait, unless the caller has a Ready channel to wait on.
type waiter struct {
	ready    chan struct{} // nil if calls do not block
	deadline time.Time
}

// wait reports whether err asks for the call to be repeated, once that is worth it. If not, it
// returns what the call is to.
func (w *waiter) wait(err error) (again bool, _ error) { return w.waitEither(err, nil) }

// waitEither is wait for a call that another subtask's signal is worth repeating for too.
func (w *waiter) waitEither(err error, other <-chan struct{}) (again bool, _ error) {
	if err != ErrWouldBlock || w.ready == nil { //nolint:errorlint // never wrapped
		return false, err
	}
	var late <-chan time.Time
	switch {
	case !w.deadline.IsZero():
		left := time.Until(w.deadline)
		if left <= 0 {
			return false, ErrDeadline
		}
		late = time.After(left)
	case other == nil:
		<-w.ready // which is cheaper than a select
		return true, nil
	}
	select {
	case <-w.ready:
	case <-other:
	case <-late:
		return false, ErrDeadline
	}
	return true, nil
}
