package router

import (
	"fmt"
	"math"
	"slices"

	"github.com/shuffled/shuffled/transport"
)

// KeyConfig says where keys go. All producers of an exchange must agree on Hash
// and Table, or their consumers fail with [transport.ErrMismatch].
type KeyConfig struct {
	// Hash gives a key's group. The default is [XXHash].
	Hash Hash
	// Table gives a group's subtask. The default is [NewTable] of [DefaultGroups].
	Table *Table
	// Stats turns on the counts of [KeyWriter.Stats].
	Stats bool
	// Spread lets a hot key go to further consumers while its owner cannot keep up. It is for
	// engines that merge partial results, and such a key's records lose their order. Other keys
	// stay with their owners, and a key that cools goes home.
	Spread bool
}

// A KeyWriter sends each record to the subtask that owns its key. One producer's
// records with the same key stay in order. [KeyConfig.Spread] makes an exception of hot keys.
type KeyWriter struct {
	out      *transport.Output
	hash     Hash
	table    *Table
	owners   []int32 // the table's own, so that producers share them in the cache
	channels channelMap
	counts   *keyStats // nil unless asked for
	change   *tableChange
	spreader *spreader // nil unless asked for
	plain    int       // so many more records need nothing but their owners
}

// ByKey returns a keyed writer. The output must have one channel to each of the
// table's subtasks, and no other.
func ByKey(out *transport.Output, cfg KeyConfig) (*KeyWriter, error) {
	w := &KeyWriter{out: out, hash: cfg.Hash, table: cfg.Table}
	if w.hash.Name == "" && w.hash.Group == nil {
		w.hash = XXHash()
	}
	if w.hash.Name == "" || w.hash.Group == nil {
		return nil, fmt.Errorf("%w: a hash needs both a name and a function", transport.ErrInvalid)
	}
	to := out.Consumers()
	var err error
	if w.table == nil {
		if w.table, err = NewTable(DefaultGroups, len(to)); err != nil {
			return nil, err
		}
	}
	if w.channels, err = channelsFor(w.table, to); err != nil {
		return nil, err
	}
	w.owners = w.table.owners
	if cfg.Stats {
		w.counts = newKeyStats(w.table.Groups())
	}
	if cfg.Spread {
		w.spreader = newSpreader(out, len(to))
	}
	if err := out.Declare(w.placement(w.table)); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *KeyWriter) placement(t *Table) string {
	return fmt.Sprintf("key, with hash %q and %s", w.hash.Name, t)
}

func channelsFor(t *Table, to []transport.Endpoint) (channelMap, error) {
	if t == nil || t.Groups() == 0 {
		return nil, fmt.Errorf("%w: the table is empty", transport.ErrInvalid)
	}
	if t.Subtasks() != len(to) {
		return nil, fmt.Errorf("%w: the table has %d subtasks and the output has %d consumers", transport.ErrMismatch, t.Subtasks(), len(to))
	}
	return channelsBySubtask(to)
}

// A channelMap has each subtask's channel. It is nil if those are the same, as they usually are, which
// spares each record a visit to it.
type channelMap []int32

func (m channelMap) of(subtask int32) int {
	if m == nil {
		return int(subtask)
	}
	return int(m[subtask])
}

func channelsBySubtask(to []transport.Endpoint) (channelMap, error) {
	channels, seen := make([]int32, len(to)), make([]bool, len(to))
	for channel, e := range to {
		if e.Subtask < 0 || e.Subtask >= len(to) || seen[e.Subtask] {
			return nil, fmt.Errorf("%w: the consumers must be subtasks 0 to %d, once each, and channel %d leads to subtask %d",
				transport.ErrMismatch, len(to)-1, channel, e.Subtask)
		}
		channels[e.Subtask], seen[e.Subtask] = int32(channel), true
	}
	if slices.IsSorted(channels) {
		return nil, nil
	}
	return channels, nil
}

// Write sends a record to its key's owner. The key itself is not sent. If the hash
// rejects the key, nothing is written and the writer stays usable.
func (w *KeyWriter) Write(key, record []byte) error {
	w.plain--
	group, err := w.hash.Group(key, len(w.owners))
	if err != nil || uint(group) >= uint(len(w.owners)) || w.plain < 0 {
		return w.sendSlowly(key, group, err, func(channel int) error { return w.out.Write(channel, record) })
	}
	err = w.out.Write(w.channels.of(w.owners[group]), record)
	if w.counts != nil && err == nil {
		w.counts.add(group, key)
	}
	return err
}

// Reserve routes one record that the caller will serialise in place, and then
// send with [transport.Output.Commit].
func (w *KeyWriter) Reserve(key []byte, size int) (space []byte, err error) {
	w.plain--
	group, err := w.hash.Group(key, len(w.owners))
	if err != nil || uint(group) >= uint(len(w.owners)) || w.plain < 0 {
		err = w.sendSlowly(key, group, err, func(channel int) (err error) {
			space, err = w.out.Reserve(channel, size)
			return err
		})
		return space, err
	}
	space, err = w.out.Reserve(w.channels.of(w.owners[group]), size)
	if w.counts != nil && err == nil {
		w.counts.add(group, key)
	}
	return space, err
}

// sendSlowly routes a record that may have to be refused, or that the spreader is to see. err is the
// hash's.
func (w *KeyWriter) sendSlowly(key []byte, group int, err error, send func(channel int) error) error {
	w.plain = 0
	if err != nil || uint(group) >= uint(len(w.owners)) || w.change != nil {
		return w.refusal(group, err)
	}
	channel := w.channels.of(w.owners[group])
	if w.spreader != nil {
		channel = w.spreader.route(key, channel)
	}
	if err := send(channel); err != nil {
		return err
	}
	if w.counts != nil {
		w.counts.add(group, key)
	}
	w.plain = math.MaxInt
	if w.spreader != nil {
		w.plain = w.spreader.written(key, channel)
	}
	return nil
}

func (w *KeyWriter) refusal(group int, err error) error {
	switch {
	case err != nil:
		return err
	case w.change != nil:
		return fmt.Errorf("%w: a call of Rescale has yet to be completed", transport.ErrInvalid)
	}
	return fmt.Errorf("%w: hash %q gave group %d of %d", transport.ErrInvalid, w.hash.Name, group, len(w.owners))
}
