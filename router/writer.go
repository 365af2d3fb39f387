package router

import (
	"fmt"

	"github.com/shuffled/shuffled/transport"
)

// A Writer routes records that have no key.
type Writer struct {
	out  *transport.Output
	next int // a channel, transport.Any or transport.All
	turn int // the number of channels that next goes round, or zero if it stays
}

// ByLoad returns a writer that sends each record to whichever consumer has the
// most credit when it can be sent. A slow consumer gets fewer records, and holds
// up neither them nor the others. Order holds only within each channel.
//
// To choose some other way, call [transport.Output.SetPolicy] and write to
// [transport.Any].
func ByLoad(out *transport.Output) *Writer {
	// If this fails, so does every Write, for the same reason.
	_ = out.SetPolicy(MostCredit(out.Subtask() % len(out.Consumers())))
	return &Writer{out: out, next: transport.Any}
}

// MostCredit returns the policy of [ByLoad], for one output. Among consumers with
// equal credit it goes round, starting at the given channel.
func MostCredit(start int) transport.Policy {
	next := start
	return func(offers []transport.Offer) int {
		best := 0
		for i, o := range offers {
			b := offers[best]
			if o.Credit > b.Credit || o.Credit == b.Credit && b.Channel < next && o.Channel >= next {
				best = i
			}
		}
		next = offers[best].Channel + 1
		return best
	}
}

// Rebalance returns a writer that gives the output's present consumers one record
// each in turn. All get the same share, so all go at the pace of the slowest.
// After [transport.Output.SetConsumers], make a new one.
func Rebalance(out *transport.Output) *Writer {
	n := len(out.Consumers())
	return &Writer{out: out, next: out.Subtask() % n, turn: n}
}

// Broadcast returns a writer that sends every record to every consumer.
func Broadcast(out *transport.Output) *Writer { return &Writer{out: out, next: transport.All} }

// Forward returns a writer that sends every record to the consumer with the
// producer's own index, which need be the output's only one. It is refused unless
// the exchange has as many producers as consumers.
func Forward(out *transport.Output, producers, consumers int) (*Writer, error) {
	if producers != consumers {
		return nil, fmt.Errorf("%w: the forward route needs as many producers as consumers, and there are %d producers and %d consumers",
			transport.ErrMismatch, producers, consumers)
	}
	for channel, to := range out.Consumers() {
		if to.Subtask == out.Subtask() && to.Subtask < consumers {
			return &Writer{out: out, next: channel}, nil
		}
	}
	return nil, fmt.Errorf("%w: producer %d of %d has no channel to consumer %d", transport.ErrInvalid, out.Subtask(), producers, out.Subtask())
}

// Write routes one record. See [transport.Output.Write].
func (w *Writer) Write(record []byte) error {
	if w.turn <= 1 {
		return w.out.Write(w.next, record)
	}
	err := w.out.Write(w.next, record)
	if err == nil {
		w.advance()
	}
	return err
}

// WriteBatch routes the records as Write would, and returns how many it wrote.
func (w *Writer) WriteBatch(records [][]byte) (int, error) {
	if w.turn <= 1 {
		return w.out.WriteBatch(w.next, records)
	}
	for i, record := range records {
		if err := w.Write(record); err != nil {
			return i, err
		}
	}
	return len(records), nil
}

// Reserve routes one record that the caller will serialise in place, and then
// send with [transport.Output.Commit].
func (w *Writer) Reserve(size int) ([]byte, error) {
	space, err := w.out.Reserve(w.next, size)
	if w.turn > 0 && err == nil {
		w.advance()
	}
	return space, err
}

func (w *Writer) advance() {
	w.next++
	if w.next == w.turn {
		w.next = 0
	}
}
