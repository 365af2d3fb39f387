package store

const (
	// readAhead is how far beyond its first cursor a crowded log is fetched from the disk, and
	// fetchStep is how much one reader asks for before another may go on with that.
	readAhead = 16 << 20
	fetchStep = 4 << 20
)

// SetReaders says how many channels of a kept output are being read. Each has only a small part
// of every region, so when they are many, whole regions are fetched ahead of them.
func (l *Log) SetReaders(n int) { l.crowded.Store(4*n > len(l.manifest.Channels)) }

// fetchAhead keeps the disk busy with what follows a region, also in the next segment. It is only
// a hint, so errors are left to whoever reads there.
func (l *Log) fetchAhead(region place) {
	for {
		from, to := l.nextFetch(region)
		if from.offset == to {
			return
		}
		f, err := l.dir.fs.Open(l.file(from.segment))
		if err != nil {
			return
		}
		startReading(f, from.offset, to)
		f.Close()
	}
}

// nextFetch takes on the next stretch to be fetched, which is empty if that is far enough ahead.
func (l *Log) nextFetch(region place) (from place, to int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	from = l.fetched
	if from.compare(region) < 0 {
		from = region
	}
	lead := from.offset - region.offset
	for i := region.segment; i < from.segment && lead < readAhead; i++ {
		lead += l.segments[i].size
	}
	if from.segment == len(l.segments) || lead >= readAhead {
		return from, from.offset
	}
	size := l.segments[from.segment].size
	to = min(from.offset+fetchStep, size)
	l.fetched = place{from.segment, to}
	if to == size {
		l.fetched = place{segment: from.segment + 1}
	}
	return from, to
}
