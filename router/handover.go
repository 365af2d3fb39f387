package router

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/shuffled/shuffled/transport"
)

// handoverTag starts the data of a barrier that switches tables. Its last byte is
// the layout's version.
const handoverTag = "\x00shuffled-handover\x01"

// A Handover is one consumer's part in a live rescale. Every record before the
// barrier that carries it was routed by the old table, and every record after it
// by the new one.
//
// The consumer sends the state of the groups that it has lost to their new
// owners. If it has gained any, its input delivers nothing more until their state
// has arrived and it calls [transport.Input.Proceed].
type Handover struct {
	Gained, Lost []Move
	// Subtasks is the new parallelism. A consumer whose index is not below it
	// sees the end of its stream next.
	Subtasks int
}

// tableChange is a call of Rescale that a full queue has interrupted.
type tableChange struct {
	barrier int64
	table   *Table
	told    int // channels
}

// Rescale switches to the next table at a barrier, while the exchange runs. Every
// producer must call it with the same arguments, as it would emit any barrier.
// The consumers are those of the new table: subtasks that stay must stay on their
// nodes, and new ones open their inputs with [transport.InputConfig.Events] like
// the rest. Each finds its part with [HandoverOf].
//
// After [transport.ErrWouldBlock], repeat the call before writing anything.
func (w *KeyWriter) Rescale(barrier int64, next *Table, consumers []transport.Endpoint) error {
	channels, err := channelsFor(next, consumers)
	if err != nil {
		return err
	}
	if w.change == nil {
		if err := w.beginRescale(next, consumers); err != nil {
			return err
		}
		w.change, w.plain = &tableChange{barrier: barrier, table: next}, 0
	}
	c := w.change
	if c.barrier != barrier || c.table != next {
		return w.refusal(0, nil)
	}
	fingerprint := xxhash.Sum64String(w.placement(next))
	for all := w.out.Consumers(); c.told < len(all); c.told++ {
		data, gains := encodeHandover(w.table, next, all[c.told].Subtask, fingerprint)
		if err := w.out.Emit(c.told, transport.Event{Kind: transport.EventBarrier, Value: barrier, Data: data, Gated: gains}); err != nil {
			return err
		}
	}
	if err := w.out.SetConsumers(consumers); err != nil {
		return err
	}
	w.table, w.owners, w.channels, w.change = next, next.owners, channels, nil
	if w.spreader != nil {
		w.spreader = newSpreader(w.out, len(consumers))
	}
	return nil
}

// beginRescale opens the channels to the consumers that join.
func (w *KeyWriter) beginRescale(next *Table, consumers []transport.Endpoint) error {
	if next.Groups() != w.table.Groups() {
		return fmt.Errorf("%w: the table has %d groups and the next has %d", transport.ErrMismatch, w.table.Groups(), next.Groups())
	}
	old := w.out.Consumers()
	all := slices.Clone(old)
	for _, e := range consumers {
		i := slices.IndexFunc(old, func(o transport.Endpoint) bool { return o.Subtask == e.Subtask })
		if i < 0 {
			all = append(all, e)
		} else if node := cmp.Or(e.Node, w.out.Node().Name()); node != old[i].Node {
			return fmt.Errorf("%w: subtask %d cannot move from node %q to node %q", transport.ErrInvalid, e.Subtask, old[i].Node, node)
		}
	}
	if err := w.out.Declare(w.placement(next)); err != nil {
		return err
	}
	return w.out.SetConsumers(all)
}

// encodeHandover lays out one subtask's moves. The fingerprint makes the barriers
// of producers that disagree on the table differ, so that their consumers fail.
func encodeHandover(from, to *Table, subtask int, fingerprint uint64) (data []byte, gains bool) {
	data = []byte(handoverTag)
	for _, v := range []uint64{fingerprint, uint64(to.Subtasks()), uint64(subtask)} {
		data = binary.AppendUvarint(data, v)
	}
	last := 0
	for group := range from.Groups() {
		was, is := from.Owner(group), to.Owner(group)
		if was == is || was != subtask && is != subtask {
			continue
		}
		other := is << 1
		if is == subtask {
			other, gains = was<<1|1, true
		}
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(group-last)), uint64(other))
		last = group
	}
	return data, gains
}

// HandoverOf returns the handover that an event carries, and false if it is not
// the barrier of a [KeyWriter.Rescale].
func HandoverOf(e *transport.Event) (Handover, bool) {
	if e == nil || e.Kind != transport.EventBarrier {
		return Handover{}, false
	}
	data, ok := bytes.CutPrefix(e.Data, []byte(handoverTag))
	next := func(limit uint64) int {
		v, n := binary.Uvarint(data)
		ok = ok && n > 0 && v <= limit
		if !ok {
			return 0
		}
		data = data[n:]
		return int(v)
	}
	const limit = 1<<31 - 1
	next(1<<64 - 1)
	h := Handover{Subtasks: next(limit)}
	subtask, group := next(limit), 0
	for ok && len(data) > 0 {
		group += next(uint64(limit - group))
		if other := next(limit); other&1 == 1 {
			h.Gained = append(h.Gained, Move{Group: group, From: other >> 1, To: subtask})
		} else {
			h.Lost = append(h.Lost, Move{Group: group, From: subtask, To: other >> 1})
		}
	}
	if !ok {
		return Handover{}, false
	}
	return h, true
}
