package disk

import (
	"log/slog"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A Spill is a log as a [send.Spiller]. The queues of channels that are behind go to it in regions
// (region.go), and come back as their channels can send them (lane.go, load.go).
//
// The output's lock guards it. One goroutine at a time writes and one reads. Neither holds the lock during
// I/O, and both end when they have nothing to do.
type Spill struct {
	cfg      SpillConfig
	host     send.Host
	pressure send.Pressure // as it last was
	alarm    work.Alarm
	stats    send.DiskStats

	// Writing.
	region    region // is being written, or else is kept for its memory
	ids       int
	refusedAt time.Duration // when the quota last had no room
	stuckAt   time.Duration // since when the producer has waited for that

	// Reading.
	loaded  int     // weight of what has been read back and not sent
	heads   []*lane // may have some of that
	wanting []*lane
	round   int // so many of those are in order
	evictAt time.Duration

	writing, reading, closed bool
}

// SpillConfig describes a [Spill].
type SpillConfig struct {
	Log        *store.Log // is closed once the output is over
	BufferSize int
	Timeout    time.Duration // for which the producer waits for the quota
	Logger     *slog.Logger  // must not wait
}

// NewSpill returns a disk for one output.
func NewSpill(cfg SpillConfig) *Spill { return &Spill{cfg: cfg} }

// Start implements [send.Disk].
func (d *Spill) Start(host send.Host) {
	d.host = host
	d.alarm.Task = work.Func(func(w *work.List) {
		host.Lock()
		defer host.Unlock()
		host.Changed(w)
	})
}

// Stats implements [send.Disk].
func (d *Spill) Stats() send.DiskStats {
	s := d.stats
	s.OnDisk = d.cfg.Log.Used()
	return s
}

// Tend implements [send.Disk].
func (d *Spill) Tend(w *work.List, p send.Pressure) {
	if !p.Urgent || p.Written != d.pressure.Written {
		d.stuckAt = 0
	}
	d.pressure = p
	switch {
	case p.Over:
		d.close(w)
	case d.stuckAt != 0 && w.Overdue(d.stuckAt, d.cfg.Timeout):
		d.host.Fail(w, fault.Errorf(d.cfg.Log.OverQuota(), "the output has waited %v for its consumers to make room", d.cfg.Timeout))
	default:
		d.stow(w)
		d.load(w)
	}
}

func (d *Spill) close(w *work.List) {
	if d.writing || d.reading || d.closed {
		return
	}
	d.closed = true
	w.Go(work.Func(func(*work.List) {
		if err := d.cfg.Log.Close(); err != nil {
			d.cfg.Logger.Warn("files of an output were left behind", "cause", err)
		}
	}))
}
