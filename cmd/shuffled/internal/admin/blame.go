package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/router"
)

// This file is the part of a verdict that says whether workers are the limit, and which.

// One whose output is held stops reading through no fault of its own.
func (w WorkerStatus) isBusy() bool  { return w.Busy-w.Held >= mostly && w.Held < mostly }
func (w WorkerStatus) isStuck() bool { return w.Stuck >= stuckAfter && w.Held < mostly }

func those(workers []WorkerStatus, matches func(WorkerStatus) bool) []WorkerStatus {
	return slices.DeleteFunc(slices.Clone(workers), func(w WorkerStatus) bool { return !matches(w) })
}

// blame names some workers, of which the first matters most.
func blame(workers []WorkerStatus, reason string) Verdict {
	w := workers[0]
	v := Verdict{Limit: LimitWorker, Reason: reason, Worker: &WorkerName{w.Subtask, w.Node}, Seconds: w.Behind}
	if w.isStuck() {
		v.Seconds = w.Stuck
	}
	for _, w := range workers {
		v.Named = append(v.Named, w.Subtask)
	}
	return v
}

// excuse counts no worker as stuck whose answer is about as late as the others' are, since
// it may have given too few to have a pace of its own.
func excuse(workers []WorkerStatus) {
	var pauses []float64
	for _, w := range workers {
		if w.Pause > 0 {
			pauses = append(pauses, w.Pause)
		}
	}
	slices.Sort(pauses)
	for i, w := range workers {
		if len(pauses) > 0 && w.Stuck <= overdue*pauses[(len(pauses)-1)/2] {
			workers[i].Stuck = 0
		}
	}
}

func judgeWorkers(j *JobStatus) (Verdict, bool) {
	if stuck := those(j.Workers, WorkerStatus.isStuck); len(stuck) > 0 {
		return judgeStuck(j, stuck), true
	}
	busy := those(j.Workers, WorkerStatus.isBusy)
	if j.byLoad() && len(busy) > 0 {
		busy = unavoidable(j, busy)
	}
	if len(busy) == 0 {
		return Verdict{}, false
	}
	// Of those that are about as busy, the one with the longest queue comes first.
	slices.SortStableFunc(busy, func(a, b WorkerStatus) int {
		return cmp.Or(cmp.Compare(math.Round(10*b.Busy), math.Round(10*a.Busy)), cmp.Compare(b.Queued, a.Queued))
	})
	rest, w := 0.0, busy[0]
	for _, other := range j.Workers {
		if !other.isBusy() {
			rest += other.Busy
		}
	}
	others := float64(len(j.Workers) - len(busy))
	standOut := rest < others*mostly/2 // the others mostly wait
	switch {
	case len(j.Workers) == 1, standOut && len(busy) == 1:
		return blame(busy, fmt.Sprintf("%s is busy %s of the time, and has been behind for %s", w.name(), percent(w.Busy), span(w.Behind))), true
	case standOut && !j.byLoad():
		return blame(busy, names(busy)+" are busy, and the others wait"), true
	}
	return Verdict{Limit: LimitWorker, Reason: fmt.Sprintf("%d of %d workers are busy", len(busy), len(j.Workers)), Seconds: w.Behind}, true
}

func judgeStuck(j *JobStatus, stuck []WorkerStatus) Verdict {
	slices.SortStableFunc(stuck, func(a, b WorkerStatus) int { return cmp.Compare(b.Stuck, a.Stuck) })
	longest, shortest := stuck[0], stuck[len(stuck)-1]
	reason := fmt.Sprintf("%s has been stuck for %s", longest.name(), span(longest.Stuck))
	switch {
	case len(stuck) == 1:
	case len(stuck) == len(j.Workers) && 2*shortest.Stuck >= longest.Stuck:
		// They may all be starting, or on a long first record.
		return Verdict{Limit: LimitWorker, Seconds: shortest.Stuck, Reason: fmt.Sprintf("none of the %d workers has made progress for %s", len(stuck), span(shortest.Stuck))}
	default:
		reason += fmt.Sprintf(", the longest of %d that are stuck", len(stuck))
	}
	return blame(stuck, reason)
}

// slowWorkers returns the busy workers that have done under 45% of what the faster quarter would
// have in the same time, by more than chance explains. The slowest comes first.
func slowWorkers(workers []WorkerStatus) (slow []WorkerStatus, usual float64) {
	var rates []float64
	for _, w := range workers {
		if !w.Measuring {
			rates, usual = append(rates, w.Rate), usual+w.Rate
		}
	}
	if len(rates) == 0 {
		return nil, 0
	}
	slices.Sort(rates)
	usual = max(usual/float64(len(rates)), rates[len(rates)*3/4])
	slow = those(workers, func(w WorkerStatus) bool {
		done := w.Evidence.Records
		return w.isBusy() && !w.isStuck() && usual*w.Evidence.Seconds > 2.2*done+5*math.Sqrt(done)+8
	})
	slices.SortStableFunc(slow, func(a, b WorkerStatus) int { return cmp.Compare(a.Evidence.rate(), b.Evidence.rate()) })
	return slow, usual
}

// nameSlow adds the slow workers that a verdict has not named already.
func (v *Verdict) nameSlow(j *JobStatus) {
	slow, usual := slowWorkers(j.Workers)
	slow = those(slow, func(w WorkerStatus) bool { return !slices.Contains(v.Named, w.Subtask) })
	if len(slow) == 0 {
		return
	}
	are := english.PluralWord(len(slow), "is", "are")
	if v.Limit == LimitSender && j.byLoad() {
		v.Reason += fmt.Sprintf("; the records go round %s, which %s slow", names(slow), are)
	} else {
		v.Reason += fmt.Sprintf("; %s %s slow, where others do %s/s", names(slow), are, rate(usual))
	}
	named := blame(slow, "")
	v.Named = append(v.Named, named.Named...)
	if v.Limit == LimitWorker && v.Worker == nil {
		v.Worker, v.Seconds = named.Worker, named.Seconds
	}
}

// names lists as many workers as a sentence can hold.
func names(workers []WorkerStatus) string {
	var all []string
	for _, w := range workers[:min(len(workers), notable)] {
		all = append(all, w.name())
	}
	if more := len(workers) - len(all); more > 0 {
		all = append(all, fmt.Sprint(more, " more"))
	}
	return english.WordSeries(all, "and")
}

// unavoidable returns the busy workers that records cannot go round, because too few
// of the others that their producer feeds have room.
func unavoidable(j *JobStatus, busy []WorkerStatus) (limits []WorkerStatus) {
	producers, subtasks := 1, j.Workers[len(j.Workers)-1].Subtask+1
	if j.Route == config.RouteLoadRescale && j.Producers > 1 && subtasks > 0 && subtasks <= config.MaxWorkers {
		producers = min(j.Producers, subtasks)
	}
	for producer := range producers {
		all, slow := j.Workers, busy
		if producers > 1 {
			first, end := router.Pointwise(producer, producers, subtasks)
			all, slow = within(all, first, end), within(slow, first, end)
		}
		rate := 0.0
		for _, w := range all {
			rate += w.Rate
		}
		if len(slow) > 0 && (2*len(slow) > len(all) || rate <= 2*most(slow, func(w WorkerStatus) float64 { return w.Rate }).Rate) {
			limits = append(limits, slow...)
		}
	}
	return limits
}

// within returns some of the workers, which are in order of subtask.
func within(workers []WorkerStatus, first, end int) []WorkerStatus {
	at := func(subtask int) int {
		i, _ := slices.BinarySearchFunc(workers, subtask, func(w WorkerStatus, subtask int) int { return cmp.Compare(w.Subtask, subtask) })
		return i
	}
	return workers[at(first):at(end)]
}
