package admin

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// WriteText prints the cluster for a terminal.
func (c *Cluster) WriteText(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(t, "NODE\tADDRESS\tSTATE\tJOBS\tMEMORY\tUP\tVERSION")
	for _, n := range c.Nodes {
		if n.State == Down {
			fmt.Fprintf(t, "%s\t%s\tdown\t-\t-\t-\t-\n", n.Name, n.Addr)
			continue
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%d\t%s of %s\t%s\t%s\n", n.Name, n.Addr, n.State, n.Jobs,
			humanize.IBytes(uint64(n.PoolUsed)), humanize.IBytes(uint64(n.PoolBytes)), span(n.Uptime), n.Version)
	}
	for _, n := range c.Nodes {
		switch {
		case n.State == Down:
			fmt.Fprintf(t, "\nnode %s is down: %s\n", n.Name, n.Error)
		case n.Omitted > 0:
			fmt.Fprintf(t, "\nnode %s has too many workers to list, and left out %d jobs\n", n.Name, n.Omitted)
		}
	}
	if len(c.Jobs) == 0 && len(c.Down()) < len(c.Nodes) {
		fmt.Fprintln(t, "\nno jobs are running")
	}
	for i := range c.Jobs {
		c.Jobs[i].writeText(t)
	}
	return t.Flush()
}

func (j *JobStatus) writeText(t io.Writer) {
	fmt.Fprintf(t, "\njob %s, exchange %s, route %s: %s records in %s, now %s/s\n", j.Name, j.Exchange, j.Route, whole(j.Records), span(j.Age), rate(j.Rate))
	fmt.Fprintf(t, "  limit: %s (%s)\n", j.Verdict.Limit, j.Verdict.Reason)
	if k := j.Verdict.HotKey; k != nil {
		fmt.Fprintf(t, "  hot key: \"%s\" has %s of the records, and goes to worker %d\n", k.Key, percent(k.Share), k.Subtask)
	}
	fmt.Fprintln(t, "  WORKER\tNODE\tRECORDS\tSHARE\tRATE\tQUEUED\tCREDIT\tBUSY")
	for _, w := range j.Workers {
		var notes strings.Builder
		if w.Held >= mostly {
			notes.WriteString(", output held")
		} else if w.Stuck >= stuckAfter {
			notes.WriteString(", stuck for " + span(w.Stuck))
		}
		fmt.Fprintf(t, "  %d\t%s\t%s\t%s\t%s/s\t%s\t%s\t%s%s\n", w.Subtask, w.Node, whole(w.Records), percent(w.Share), rate(w.Rate),
			humanize.IBytes(w.Queued), humanize.IBytes(w.Credit), percent(w.Busy), notes.String())
	}
	for _, s := range j.Senders {
		fmt.Fprintf(t, "  sender %d: %s records, now %s/s, waiting to send %s of the time\n", s.Index, whole(s.Records), rate(s.Rate), percent(s.Blocked))
	}
}

func whole(n uint64) string { return humanize.Comma(int64(n)) }

func rate(perSecond float64) string {
	if perSecond < 10 {
		return humanize.FtoaWithDigits(perSecond, 1)
	}
	return whole(uint64(perSecond + 0.5))
}
