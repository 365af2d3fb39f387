package link

import "slices"

// startAssembling books memory for a large record, or makes the channel wait.
func (ch *inChan) startAssembling(size int) bool {
	in := ch.in
	ch.assembly, ch.assembled = in.node.largeBlock(size, !in.assembling()), 0
	ch.overBudget = ch.assembly == nil
	if !slices.Contains(in.large, ch) {
		in.large = append(in.large, ch)
	}
	return !ch.overBudget
}

func (ch *inChan) stopAssembling() {
	ch.assembly.release()
	ch.assembly, ch.assembled = nil, 0
	ch.in.large = remove(ch.in.large, ch)
}

// assembling reports whether a large record is on its way to completion.
func (in *Input) assembling() bool {
	return slices.ContainsFunc(in.large, func(ch *inChan) bool { return ch.assembly != nil && !ch.paused })
}

func (in *Input) anyOverBudget() bool {
	return slices.ContainsFunc(in.large, func(ch *inChan) bool { return ch.overBudget && !ch.paused })
}

// retryLarge lets the channels that wait to assemble start, in turn.
func (in *Input) retryLarge() {
	for _, ch := range in.large {
		if !ch.overBudget || ch.paused {
			continue
		}
		if !ch.startAssembling(ch.queue.Front().total) {
			return
		}
		ch.list()
		ch.refill()
	}
}
