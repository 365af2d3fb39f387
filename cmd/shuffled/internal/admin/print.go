package admin

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// WriteText prints the cluster. If brief, it lists only the notable ones of many workers.
func (c *Cluster) WriteText(w io.Writer, brief bool) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(t, "NODE\tADDRESS\tSTATE\tJOBS\tMEMORY\tUP\tVERSION")
	for _, n := range c.Nodes {
		if !n.answered() {
			fmt.Fprintf(t, "%s\t%s\t%s\t-\t-\t-\t-\n", n.Name, n.Addr, n.State)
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
	for _, warning := range c.Warnings {
		fmt.Fprintf(t, "\nwarning: %s\n", warning)
	}
	for i := range c.Standing {
		c.Standing[i].writeText(t, brief)
	}
	switch {
	case len(c.Jobs) > 0 || len(c.Down()) == len(c.Nodes):
	case slices.ContainsFunc(c.Nodes, func(n NodeStatus) bool { return n.State == Down }):
		fmt.Fprintln(t, "\nthe nodes that answer have no jobs")
	default:
		fmt.Fprintln(t, "\nno jobs are running")
	}
	for i := range c.Jobs {
		c.Jobs[i].writeText(t, brief)
	}
	if len(c.Ended) > 0 {
		fmt.Fprintln(t, "\nended lately (shuffled jobs lists more):")
	}
	if err := t.Flush(); err != nil {
		return err
	}
	return WriteSummaries(w, c.Ended)
}

// WriteSummaries prints a table of jobs, with the reason under each that has failed.
func WriteSummaries(w io.Writer, jobs []Summary) error {
	if len(jobs) == 0 {
		return nil
	}
	// The table is laid out by itself, since a line without cells would end its columns.
	var table, text strings.Builder
	t := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(t, "JOB\tEXCHANGE\tOUTCOME\tRECORDS\tREJECTED\tRESTARTS\tTOOK\tENDED")
	for _, j := range jobs {
		ended, records := "-", whole(j.Records)
		if j.Outcome == Failed {
			records += " of " + whole(j.Read)
		}
		if !j.Ended.IsZero() {
			ended = j.Ended.Local().Format(time.DateTime)
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", j.Name, j.Exchange, j.Outcome, records, whole(j.Rejected), whole(j.Restarts), span(j.Seconds), ended)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	rows := slices.Collect(strings.Lines(table.String()))
	text.WriteString(rows[0])
	for i, j := range jobs {
		text.WriteString(rows[i+1])
		if j.Reason != "" {
			fmt.Fprintf(&text, "  reason: %s\n", j.Reason)
		}
		for _, line := range j.Stderr {
			fmt.Fprintf(&text, "  [worker %d] %s\n", j.Worker.Subtask, line)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (j *JobStatus) writeText(t io.Writer, brief bool) {
	now := "now " + rate(j.Rate) + "/s"
	if j.Measuring {
		now = "at a rate that is not known yet"
	}
	fmt.Fprintf(t, "\njob %s, exchange %s, route %s: %s records in %s, %s\n", j.Name, j.Exchange, j.Route, whole(j.Records), span(j.Age), now)
	fmt.Fprintf(t, "  limit: %s (%s)\n", j.Verdict.Limit, j.Verdict.Reason)
	if k := j.Verdict.HotKey; k != nil {
		fmt.Fprintf(t, "  hot key: \"%s\" has %s of the records, and goes to worker %d\n", k.Key, percent(k.Share), k.Subtask)
	}
	if len(j.Workers) > 0 {
		fmt.Fprintln(t, "  WORKER\tNODE\tRECORDS\tSHARE\tRATE\tQUEUED\tCREDIT\tBUSY")
	}
	workers := j.notableFirst()
	if brief && j.Notable != nil {
		workers = workers[:len(j.Notable)]
	}
	for _, w := range workers {
		var notes strings.Builder
		now := rate(w.Rate) + "/s"
		if w.Measuring {
			now = "-"
		}
		if w.Held >= mostly {
			notes.WriteString(", output held")
		} else if w.Stuck >= stuckAfter {
			notes.WriteString(", stuck for " + span(w.Stuck))
		}
		fmt.Fprintf(t, "  %d\t%s\t%s\t%s\t%s\t%s\t%s\t%s%s\n", w.Subtask, w.Node, whole(w.Records), percent(w.Share), now,
			humanize.IBytes(w.Queued), humanize.IBytes(w.Credit), percent(w.Busy), notes.String())
	}
	if rest := len(j.Workers) - len(workers); rest > 0 {
		fmt.Fprintf(t, "  and %s more workers, which are listed when this is piped, as to less\n", whole(uint64(rest)))
	}
	for _, s := range j.Senders {
		fmt.Fprintf(t, "  sender %d: %s records, now %s/s, waiting to send %s of the time", s.Index, whole(s.Records), rate(s.Rate), percent(s.Blocked))
		if s.OnDisk > 0 {
			fmt.Fprintf(t, ", %s on disk", humanize.IBytes(s.OnDisk))
		}
		fmt.Fprintln(t)
	}
}

func (j *JobStatus) notableFirst() []WorkerStatus {
	place := func(w WorkerStatus) int {
		if i := slices.Index(j.Notable, w.Subtask); i >= 0 {
			return i
		}
		return len(j.Notable)
	}
	return slices.SortedStableFunc(slices.Values(j.Workers), func(a, b WorkerStatus) int { return place(a) - place(b) })
}

func whole(n uint64) string { return humanize.Comma(int64(n)) }

func rate(perSecond float64) string {
	if perSecond < 10 {
		return humanize.FtoaWithDigits(perSecond, 1)
	}
	return whole(uint64(perSecond + 0.5))
}
