package admin

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// A habit is how a worker that always has records takes them.
type habit struct {
	ack    bool
	step   func(done int) int // the records of its next read or answer
	uneven bool               // the time of each step is random
	// It may take so long before a rate is known, and the slow workers are.
	settles time.Duration
}

func (h habit) work(ctx context.Context, w *Worker, perSecond float64, r *rand.Rand) {
	const pipe = 1 << 16
	if !h.ack {
		w.Pipe(func() int { return pipe })
		w.Add(pipe / 8)
		w.Wrote(pipe)
	}
	for done := 0; ctx.Err() == nil; {
		count := h.step(done)
		took := float64(count) / perSecond
		if h.uneven {
			took *= r.ExpFloat64()
		}
		if h.ack {
			w.Owes(2 * count)
		} else {
			w.Add(count) // which fills the pipe again
			w.Wrote(8 * count)
		}
		pass(ctx, time.Duration(took*float64(time.Second)))
		if h.ack {
			w.Add(count)
		}
		done += count
	}
}

func TestVerdictsHoldForMinutes(t *testing.T) {
	fixed := func(count int) func(int) int { return func(int) int { return count } }
	for name, h := range map[string]habit{
		"reads that grow": {step: func(done int) int { return min(1+done/4, 1300) }, settles: 15 * time.Second},
		"reads of 500":    {step: fixed(500), settles: 30 * time.Second},
		"single answers":  {ack: true, step: fixed(1), settles: 10 * time.Second},
		"uneven answers":  {ack: true, step: fixed(1), uneven: true, settles: 10 * time.Second},
		"batches of 200":  {ack: true, step: fixed(200), settles: 100 * time.Second},
	} {
		for _, slow := range [][]int{nil, {4}, {1, 2, 4}} {
			t.Run(name, func(t *testing.T) {
				onRig(t, func(t *testing.T, r *rig) { judgeForMinutes(t, r, h, slow) })
			})
		}
	}
}

func judgeForMinutes(t *testing.T, r *rig, h habit, slow []int) {
	ctx, cancel := context.WithCancel(r.Ctx)
	defer cancel()
	m := r.start("a")
	j, total := r.job(m, "enrich", "j"), 0.0
	for subtask := range 6 {
		w, perSecond := j.Worker(subtask), 50.0
		if slices.Contains(slow, subtask) {
			perSecond = 5
		}
		total += perSecond
		go h.work(ctx, w, perSecond, rand.New(rand.NewPCG(1, uint64(subtask))))
	}
	for age := time.Second; age < 3*time.Minute; age += time.Second {
		time.Sleep(time.Second)
		job := merge([]snapshot{m.snapshot()}).Jobs[0]
		named := slices.Sorted(slices.Values(job.Verdict.Named))
		if slices.ContainsFunc(named, func(subtask int) bool { return !slices.Contains(slow, subtask) }) {
			t.Fatalf("after %v, a healthy worker is blamed: %+v", age, job.Verdict)
		}
		if age >= h.settles && (!slices.Equal(named, slow) || job.Measuring || math.Abs(job.Rate-total) > total/5) {
			t.Fatalf("after %v, want %v to be named at %v records a second: %+v", age, slow, total, job)
		}
	}
}
