package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

// merge puts the nodes' parts of each job together, and judges it.
func merge(answers []snapshot) *Cluster {
	c := &Cluster{Time: time.Now().UTC().Truncate(time.Millisecond), Jobs: []JobStatus{}}
	index := map[[2]string]int{}
	for _, s := range answers {
		n := s.Node
		n.State, n.Version, n.Error = State(Printable(string(n.State))), Printable(n.Version), Printable(n.Error)
		if n.State == Down && wasDrained(n.Name, answers) {
			n.State, n.Error = Drained, ""
		}
		c.Nodes = append(c.Nodes, n)
		c.WarnOfExpiry("node "+n.Name, n.CertificateExpires)
		for _, part := range s.Jobs {
			id := [2]string{part.Exchange, part.Name}
			if _, seen := index[id]; !seen {
				index[id] = len(c.Jobs)
				c.Jobs = append(c.Jobs, JobStatus{
					Exchange: Printable(part.Exchange), Name: Printable(part.Name), Route: Printable(part.Route),
					Workers: []WorkerStatus{}, Senders: []SenderStatus{},
				})
			}
			c.Jobs[index[id]].absorb(n.Name, part)
		}
	}
	c.Standing = mergeStanding(answers, c.Down())
	for i := range c.Jobs {
		j := &c.Jobs[i]
		j.addUp()
		j.Verdict = judge(j, slices.DeleteFunc(slices.Clone(c.Nodes), func(n NodeStatus) bool { return n.answered() || !slices.Contains(j.Nodes, n.Name) }))
		j.Notable = notableWorkers(j)
	}
	slices.SortFunc(c.Jobs, func(a, b JobStatus) int {
		return cmp.Or(cmp.Compare(a.Exchange, b.Exchange), cmp.Compare(a.Name, b.Name))
	})
	c.History = summarize(answers, c.Time)
	c.Ended = endedLately(c.History)
	return c
}

func (j *JobStatus) absorb(node string, part JobStatus) {
	j.Age = max(j.Age, part.Age)
	j.SenderCount, j.Producers = max(j.SenderCount, part.SenderCount), max(j.Producers, part.Producers)
	j.Awaited = append(j.Awaited, part.Awaited...)
	if j.Nodes == nil {
		for _, name := range part.Nodes {
			j.Nodes = append(j.Nodes, Printable(name))
		}
	}
	for _, w := range part.Workers {
		w.Node = node
		j.Workers = append(j.Workers, w)
	}
	// Each sender tells every node, and the latest word counts.
	for _, s := range part.Senders {
		s.Keys = trimKeys(s.Keys)
		switch i := slices.IndexFunc(j.Senders, func(o SenderStatus) bool { return o.Index == s.Index }); {
		case i < 0:
			j.Senders = append(j.Senders, s)
		case cmp.Or(cmp.Compare(s.Records, j.Senders[i].Records), cmp.Compare(j.Senders[i].Silent, s.Silent)) > 0:
			j.Senders[i] = s
		}
	}
}

// addUp works out the totals, once all parts are there.
func (j *JobStatus) addUp() {
	slices.SortStableFunc(j.Workers, func(a, b WorkerStatus) int { return cmp.Compare(a.Subtask, b.Subtask) })
	slices.SortFunc(j.Senders, func(a, b SenderStatus) int { return cmp.Compare(a.Index, b.Index) })
	slices.Sort(j.Awaited)
	// A node that is only joining a load-routed job holds nothing up.
	j.Awaited = slices.Compact(j.Awaited)
	if j.byLoad() && len(j.Workers) > 0 {
		j.Awaited = nil
	}
	var all, taken uint64
	for _, w := range j.Workers {
		all, taken, j.Rate = all+w.Records, countOnce(j.Route, taken, w.Records), j.Rate+w.Rate
	}
	measuring := count(j.Workers, func(w WorkerStatus) bool { return w.Measuring })
	j.Measuring = 2*measuring > len(j.Workers)
	if j.Route == config.RouteBroadcast {
		j.Rate /= float64(max(len(j.Workers)-measuring, 1))
	}
	for i := range j.Workers {
		j.Workers[i].Share = float64(j.Workers[i].Records) / float64(max(all, 1))
	}
	for _, s := range j.Senders {
		j.Records, j.Age = j.Records+s.Records, max(j.Age, s.Age)
	}
	if len(j.Senders) < j.SenderCount {
		j.Records = max(j.Records, taken) // until each has reported
	}
}

// countOnce returns how many records there are among those that two workers have had.
func countOnce(route string, a, b uint64) uint64 {
	if route == config.RouteBroadcast {
		return max(a, b)
	}
	return a + b
}
