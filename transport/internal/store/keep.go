package store

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shuffled/shuffled/transport/internal/fault"
)

// maxLost bounds the outputs of which it is remembered why they are not kept.
const maxLost = 4096

// ErrNotYet means that an output is not finished, or has not been heard of.
var ErrNotYet = errors.New("not finished")

// kept is an output that is kept, or being written to be. Once it is finished it does not change.
type kept struct {
	name      string
	manifest  *Manifest // while it is being written
	finished  bool
	bytes     int64
	consumers audience
}

// Folders are named by hashes, so that no name of a user's becomes a path. Those of one node,
// and of one attempt of an exchange, can be told without reading them.
func digest(text string) string { return fmt.Sprintf("%.12x-", sha256.Sum256([]byte(text))) }

func (d *Dir) family(exchange string, attempt uint64) string {
	return fmt.Sprint(prefix, digest(d.node), digest(exchange), attempt, "-")
}

func (d *Dir) folder(k Key) string {
	return fmt.Sprint(d.family(k.Exchange, k.Attempt), k.Subtask, keptSuffix)
}

func (d *Dir) owns(name string) bool {
	return strings.HasPrefix(name, prefix+digest(d.node)) && strings.HasSuffix(name, keptSuffix)
}

// adopt takes on an output that an earlier process finished.
func (d *Dir) adopt(name string) {
	k := &kept{name: name, finished: true, consumers: everyone}
	if m, _ := d.readManifest(name); m != nil { // List and Replay say what is wrong
		k.bytes, k.consumers = m.Bytes(), audienceOf(m)
	}
	d.kept[name] = k
	d.used.Add(k.bytes)
}

func (d *Dir) lose(name, why string) {
	if len(d.lost) >= maxLost {
		clear(d.lost)
	}
	d.lost[name] = why
}

// Keep returns a log that is to be sealed. The manifest gives its key, channels and settings.
// It has no files until it is written to.
func (d *Dir) Keep(m Manifest) (*Log, error) {
	name := d.folder(m.Key)
	d.mu.Lock()
	defer d.mu.Unlock()
	if k := d.kept[name]; k != nil && k.finished {
		return nil, fault.Errorf(fault.ErrInvalid, "this output is already kept: release it, or give a higher attempt")
	}
	l, err := d.newLog(d.scratch(name))
	if err != nil {
		return nil, err
	}
	m.Node, m.Salt = d.node, l.salt
	l.keeps = &kept{name: name, manifest: &m, consumers: audienceOf(&m)}
	if d.kept[name] == nil {
		d.kept[name] = l.keeps
	}
	delete(d.lost, name)
	return l, nil
}

func (d *Dir) abandon(k *kept) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.kept[k.name] == k {
		delete(d.kept, k.name)
		d.lose(k.name, "it failed before it was finished")
	}
}

// Seal makes the log durable, and gives it the name by which a later process will find it.
// It is served once it has been published.
func (l *Log) Seal(routing string) error { return failed(l.seal(routing)) }

func (l *Log) seal(routing string) error {
	d, m := l.dir, l.keeps.manifest
	if err := l.makeFolder(); err != nil {
		return err
	}
	if f := l.out; f != nil {
		l.out = nil
		if err := f.Close(); err != nil {
			return err
		}
	}
	m.Routing = []byte(routing)
	for _, s := range l.segments {
		if err := d.check(l.file(s.number), s.size, true); err != nil {
			return err
		}
		m.Segments = append(m.Segments, s.size)
	}
	f, err := d.fs.Create(filepath.Join(l.path, manifestName))
	if err != nil {
		return err
	}
	_, err = f.Write(m.encode())
	if err := cmp.Or(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := d.check(l.path, -1, true); err != nil {
		return err
	}
	final := filepath.Join(d.root, l.keeps.name)
	if err := d.fs.Rename(l.path, final); err != nil {
		return err
	}
	l.path = final
	return d.check(d.root, -1, true)
}

// check sees that a file is there and, unless size is negative, that it is whole.
func (d *Dir) check(path string, size int64, sync bool) error {
	f, err := d.fs.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	switch info, err := f.Stat(); {
	case err != nil:
		return err
	case size >= 0 && info.Size() != size:
		return fmt.Errorf("%s has %d bytes, and %d were written", path, info.Size(), size)
	case sync:
		return f.Sync()
	}
	return nil
}

// Publish hands a sealed log's files over to the folder. It does no I/O.
func (l *Log) Publish() {
	d, k := l.dir, l.keeps
	d.mu.Lock()
	defer d.mu.Unlock()
	k.finished, k.bytes, d.kept[k.name] = true, l.used.Swap(0), k
	k.manifest, l.keeps, l.made = nil, nil, false
}

// discard removes a log's folder. One that is kept first leaves its name, so that a crash
// cannot leave half of it there.
func (d *Dir) discard(path string) error {
	if filepath.Dir(path) == d.root && d.work.ensure() == nil {
		moved := d.scratch("released")
		if err := d.fs.Rename(path, moved); err == nil {
			path = moved
		}
	}
	return d.fs.RemoveAll(path)
}

// Replay returns a kept output to be read, having seen that its files are all there. It holds
// nothing open, and is not to be closed.
func (d *Dir) Replay(key Key) (*Log, *Manifest, error) {
	name := d.folder(key)
	d.mu.Lock()
	k, why := d.kept[name], d.lost[name]
	finished := k != nil && k.finished
	d.mu.Unlock()
	switch {
	case k == nil && why != "":
		return nil, nil, fault.Errorf(ErrNotKept, "%s", why)
	case !finished:
		return nil, nil, ErrNotYet
	}
	path := filepath.Join(d.root, name)
	m, err := d.readManifest(name)
	var segments []*segment
	for i := 0; err == nil && i < len(m.Segments); i++ {
		segments = append(segments, &segment{number: i, size: m.Segments[i]})
		err = d.check(segmentPath(path, i), m.Segments[i], false)
	}
	if err != nil {
		return nil, nil, failed(err)
	}
	return &Log{dir: d, path: path, salt: m.Salt, segments: segments, manifest: m}, m, nil
}

// finished returns the kept outputs whose names begin so, in order.
func (d *Dir) finished(prefix string) (all []*kept) {
	for _, name := range slices.Sorted(maps.Keys(d.kept)) {
		if k := d.kept[name]; k.finished && strings.HasPrefix(name, prefix) {
			all = append(all, k)
		}
	}
	return all
}

// List returns the manifests of the kept outputs, and an error for those that cannot be read.
func (d *Dir) List() (all []*Manifest, err error) {
	d.mu.Lock()
	finished := d.finished("")
	d.mu.Unlock()
	for _, k := range finished {
		if m, bad := d.readManifest(k.name); bad != nil {
			err = errors.Join(err, failed(bad))
		} else {
			all = append(all, m)
		}
	}
	return all, err
}

// Release deletes the finished outputs of one attempt of an exchange.
func (d *Dir) Release(exchange string, attempt uint64) (err error) {
	d.mu.Lock()
	if d.closed {
		d.mu.Unlock()
		return fault.ErrNodeClosed
	}
	released := d.finished(d.family(exchange, attempt))
	for _, k := range released {
		delete(d.kept, k.name)
		d.lose(k.name, "it has been released")
	}
	d.mu.Unlock()
	for _, k := range released {
		if bad := d.discard(filepath.Join(d.root, k.name)); bad != nil {
			err = errors.Join(err, bad)
			d.mu.Lock()
			d.kept[k.name] = k // so that it can be tried again
			d.mu.Unlock()
		} else {
			d.used.Add(-k.bytes)
		}
	}
	return failed(err)
}
