package link

// minChunk is the smallest slice of a buffer that a lane is given.
const minChunk = 256

// seal takes a lane's chunk away, so only the producer's goroutine may cause it.
func (o *Output) seal(l *lane) {
	if l.block == nil {
		return
	}
	o.harvest(l)
	l.chunk.Reset(nil)
	b := l.block
	l.data, l.block, l.taken = nil, nil, 0
	b.release()
}

func (o *Output) sealAll() {
	o.eachLane(o.seal)
	o.stopCarving()
	o.pending.release()
	o.pending = nil
}

func (o *Output) stopCarving() {
	o.carving.release()
	o.carving = nil
}

// carve gives a lane a new chunk with room for at least need bytes. Chunks are
// whole buffers when there are several for each lane, and slices otherwise.
func (o *Output) carve(l *lane, need int) bool {
	n := o.node
	size := o.share.Limit() * n.bufferSize / 2
	if l.ch != nil {
		size /= len(o.channels)
	}
	size = min(max(size, minChunk), n.bufferSize)
	if size < n.bufferSize {
		size = max(size/need, 1) * need // no waste if the records are alike
	}
	if o.carving == nil || n.bufferSize-o.carved < max(need, size/2) {
		o.stopCarving()
		if o.carving, o.carved = o.newBuffer(), 0; o.carving == nil {
			return false
		}
	}
	size = min(size, n.bufferSize-o.carved)
	l.data, l.block, l.serial = o.carving.bytes()[o.carved:], o.carving.retain(), o.serial
	l.chunk.Reset(l.data[:size])
	if o.carved += size; n.bufferSize-o.carved < minChunk {
		o.stopCarving()
	}
	return true
}

// newBuffer returns a buffer or nil. A quiet lane's chunk would pin its buffer
// for ever, so when there is none the lanes in the older half are sealed. Less than
// half stays pinned, since local consumers may hold on to the other half.
func (o *Output) newBuffer() *block {
	b := o.node.pooled(o.share)
	if b == nil {
		o.stopCarving()
		young := uint64((min(o.share.Held(), o.share.Limit()) - 1) / 2)
		o.eachLane(func(l *lane) {
			if l.serial+young <= o.serial {
				o.seal(l)
			}
		})
		if b = o.node.pooled(o.share); b == nil {
			return nil
		}
	}
	o.serial++
	b.out = o
	return b
}
