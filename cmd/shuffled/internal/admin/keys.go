package admin

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/shuffled/shuffled/internal/hotkeys"
)

const (
	// keyWindow is how much of its sending a sender's frequent keys are drawn from.
	// One that a slow worker holds to a trickle goes further back, for leastSample keys.
	keyWindow   = 5 * time.Second
	leastSample = 100
	// maxGap is the mean number of records between two that are sampled, at the most.
	maxGap = 64

	// staleKeys is the seconds without a record after which keys no longer tell anything.
	staleKeys = 10.0
	// A key is hot only if it was seen enoughSightings times, and would be so with a share
	// that is lower by sureness standard deviations.
	enoughSightings = 8
	sureness        = 3.5
)

// NewKeySampler returns a sampler for [Sender.Keys].
func NewKeySampler() *hotkeys.Sampler { return hotkeys.New(512, maxGap) }

// recentKeys has the samples of a sender's last reports that had any keys, oldest first.
type recentKeys struct {
	samples []hotkeys.Sample
	times   []time.Time
}

// frequent adds a sample, and returns the most frequent keys of the window. That ends
// with the last record and not now, since a hot key's worker can hold a sender up for long.
func (r *recentKeys) frequent(latest hotkeys.Sample, now time.Time, records uint64) (keys []HotKey, _ Sample) {
	if len(latest.Picks) > 0 {
		r.samples, r.times = append(r.samples, latest), append(r.times, now)
		r.forget(now.Add(-keyWindow))
	}
	if len(r.samples) == 0 {
		return nil, Sample{}
	}
	var total, squares float64
	for _, s := range r.samples {
		picks, gap := float64(len(s.Picks)), float64(s.Gap)
		total, squares = total+picks*gap, squares+picks*gap*gap
	}
	for _, e := range hotkeys.Top(maxKeys, r.samples...) {
		if e.Cut {
			e.Key += "…"
		}
		share := float64(e.Records) / total
		keys = append(keys, HotKey{Key: e.Key, Subtask: e.Owner, Share: share, Records: uint64(share * float64(records))})
	}
	return trimKeys(keys), Sample{Records: total, Size: total * total / squares, Age: now.Sub(r.times[len(r.times)-1]).Seconds()}
}

// forget drops the keys from before a time, but for those that make up leastSample.
func (r *recentKeys) forget(before time.Time) {
	wanted := leastSample
	for i, s := range slices.Backward(r.samples) {
		if !r.times[i].After(before) {
			if wanted == 0 {
				r.samples, r.times = r.samples[i+1:], r.times[i+1:]
				return
			}
			r.samples[i] = hotkeys.Sample{Picks: s.Picks[max(len(s.Picks)-wanted, 0):], Gap: 1}
		}
		wanted = max(wanted-len(s.Picks), 0)
	}
}

// hotKey returns the most frequent key if it surely fills half of a worker's fair
// share alone, and either overfills it or stands out from the other frequent keys.
func hotKey(j *JobStatus) *HotKey {
	senders := slices.DeleteFunc(slices.Clone(j.Senders), func(s SenderStatus) bool { return len(s.Keys) == 0 || s.Sample.Size <= 0 })
	age := most(senders, func(s SenderStatus) float64 { return -s.Sample.Age }).Sample.Age
	var total, squares float64
	byKey := map[string]HotKey{}
	for _, s := range senders {
		sample := s.Sample
		if sample.Age > age+keyWindow.Seconds() {
			continue
		}
		total, squares = total+sample.Records, squares+sample.Records*sample.Records/sample.Size
		for _, k := range s.Keys {
			k.Share = byKey[k.Key].Share + k.Share*sample.Records
			byKey[k.Key] = k
		}
	}
	if total <= 0 {
		return nil
	}
	keys := slices.SortedFunc(maps.Values(byKey), func(a, b HotKey) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Key, b.Key))
	})
	top, size := keys[0], total*total/squares
	top.Share = min(top.Share/total, 1)
	top.Records = uint64(top.Share * float64(j.Records))
	sure, fair, lesser := leastShare(top.Share, size), 1/float64(max(len(j.Workers), 2)), keys[len(keys)-1].Share/total
	switch {
	case top.Share*size < enoughSightings, sure < fair/2, sure < 1.25*fair && sure < 2*lesser:
		return nil
	case age > staleKeys && !slices.ContainsFunc(j.Workers, func(w WorkerStatus) bool { return w.Subtask == top.Subtask && w.Busy >= mostly }):
		return nil
	}
	return &top
}

// leastShare returns the low end of the Wilson score interval for a share p of n.
func leastShare(p, n float64) float64 {
	const z2 = sureness * sureness
	return (p + z2/(2*n) - sureness*math.Sqrt(p*(1-p)/n+z2/(4*n*n))) / (1 + z2/n)
}
