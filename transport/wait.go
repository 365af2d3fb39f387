package transport

import "time"

// A waiter makes a subtask's calls wait, unless the caller has a Ready channel to wait on.
type waiter struct {
	ready    chan struct{} // nil if calls do not block
	deadline time.Time
}

// wait reports whether err asks for the call to be repeated, once that is worth it. If not, it
// returns what the call is to.
func (w *waiter) wait(err error) (again bool, _ error) {
	if err != ErrWouldBlock || w.ready == nil { //nolint:errorlint // never wrapped
		return false, err
	}
	if w.deadline.IsZero() {
		<-w.ready
		return true, nil
	}
	if left := time.Until(w.deadline); left > 0 {
		select {
		case <-w.ready:
			return true, nil
		case <-time.After(left):
		}
	}
	return false, ErrDeadline
}
