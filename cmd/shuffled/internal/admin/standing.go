package admin

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
)

const (
	// placesShown is how many places fit in a glance.
	placesShown = 16
	// A consumer is slow if it is mostly busy, and another is slowerBy times as fast over
	// at least enoughRecords.
	slowerBy      = 3
	enoughRecords = 10
	// longHold is the seconds from which holding one record is worth a remark.
	longHold = 10
)

// StandingStatus describes a standing exchange: one node's part in a snapshot, and all of it in
// a [Cluster]. Counts are since each node started the exchange.
type StandingStatus struct {
	Exchange  string `json:"exchange"`
	Route     string `json:"route"`
	Producers int    `json:"producers"`
	Consumers int    `json:"consumers"`

	Produced     uint64  `json:"produced"`
	Acknowledged uint64  `json:"acknowledged"`
	Redelivered  uint64  `json:"redelivered"`
	Timeouts     uint64  `json:"timeouts"` // consumers that were lost for holding a record too long
	Rate         float64 `json:"records_per_second"`
	// Waiting counts the records that are on their producers' nodes and with no consumer. Kept is
	// the memory of all that are not yet acknowledged.
	Waiting int `json:"waiting"`
	Kept    int `json:"kept_bytes"`

	Places []PlaceStatus `json:"places"`
	// Notable has the subtasks to look at first, if there are too many for a glance.
	Notable []int `json:"notable_places,omitempty"`
	// Notes say what holds the exchange up, in sentences.
	Notes []string `json:"notes,omitempty"`
}

// PlaceStatus describes one place of a standing exchange. A node that has records for another's
// place lists it too, with only those.
type PlaceStatus struct {
	Subtask int    `json:"subtask"`
	Node    string `json:"node"`
	Client  string `json:"client,omitempty"` // its consumer's address, unless it is empty
	Waiting int    `json:"waiting"`          // records that only this place can take

	Records uint64  `json:"records"` // acknowledged
	Rate    float64 `json:"records_per_second"`
	// Busy is the share of the last Watched seconds in which its consumer held records. It
	// holds Holding now, the oldest of them for HeldFor.
	Watched float64 `json:"watched_seconds"`
	Busy    float64 `json:"busy"`
	Holding int     `json:"holding"`
	HeldFor float64 `json:"held_seconds"`
	Slow    bool    `json:"slow"`
}

// standingPart returns the node's exchanges, with as many places as an answer has room for.
func (m *Monitor) standingPart() []StandingStatus {
	exchanges, room := m.standing(), maxRows
	for i := range exchanges {
		x := &exchanges[i]
		x.Places = x.Places[:min(len(x.Places), room)]
		room -= len(x.Places)
	}
	return exchanges
}

// mergeStanding puts the nodes' parts of each standing exchange together, and judges it.
func mergeStanding(answers []snapshot, down []string) []StandingStatus {
	parts := map[string][]StandingStatus{}
	for _, s := range answers {
		for _, part := range s.Standing {
			parts[part.Exchange] = append(parts[part.Exchange], part)
		}
	}
	all := []StandingStatus{}
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		x := sumStanding(parts[name])
		x.judge(down)
		all = append(all, x)
	}
	return all
}

func sumStanding(parts []StandingStatus) StandingStatus {
	x := StandingStatus{Exchange: Printable(parts[0].Exchange), Route: Printable(parts[0].Route), Places: []PlaceStatus{}}
	type seat struct {
		subtask int
		node    string
	}
	places := map[seat]PlaceStatus{}
	for _, part := range parts {
		x.Producers += part.Producers
		x.Consumers += part.Consumers
		x.Produced += part.Produced
		x.Acknowledged += part.Acknowledged
		x.Redelivered += part.Redelivered
		x.Timeouts += part.Timeouts
		x.Rate += part.Rate
		x.Waiting += part.Waiting
		x.Kept += part.Kept
		for _, note := range part.Notes {
			x.Notes = append(x.Notes, tidy(note, maxReason))
		}
		for _, p := range part.Places {
			p.Node, p.Client = Printable(p.Node), Printable(p.Client)
			other := places[seat{p.Subtask, p.Node}]
			waiting := p.Waiting + other.Waiting
			if other.Client != "" || other.Records > 0 {
				p = other
			}
			p.Waiting = waiting
			places[seat{p.Subtask, p.Node}] = p
		}
	}
	x.Places = slices.AppendSeq(x.Places, maps.Values(places))
	slices.SortFunc(x.Places, func(a, b PlaceStatus) int { return cmp.Or(a.Subtask-b.Subtask, cmp.Compare(a.Node, b.Node)) })
	return x
}

// speeds returns the least and the most records that a consumer may do in a busy second. They
// differ since it acknowledges whole batches.
func (p *PlaceStatus) speeds() (least, most float64) {
	done, busy := p.Rate*p.Watched, p.Busy*p.Watched
	if busy == 0 {
		return 0, 0
	}
	most = (done + float64(p.Holding)) / busy
	if done < enoughRecords {
		return 0, most
	}
	return (done - float64(p.Holding)) / busy, most
}

func (x *StandingStatus) judge(down []string) {
	fastest := 0.0
	for i := range x.Places {
		least, _ := x.Places[i].speeds()
		fastest = max(fastest, least)
	}
	if x.Consumers == 0 && x.Waiting > 0 {
		x.Notes = append(x.Notes, fmt.Sprintf("there is no consumer, and %s records wait", whole(uint64(x.Waiting))))
	}
	var remarked, rest []int
	for i := range x.Places {
		p := &x.Places[i]
		_, most := p.speeds()
		p.Slow = p.Busy >= mostly && slowerBy*most < fastest
		remark := p.remark(fastest, slices.Contains(down, p.Node))
		switch {
		case remark == "" || x.Consumers == 0:
			rest = append(rest, i)
		case len(remarked) < placesShown:
			x.Notes = append(x.Notes, fmt.Sprintf("place %d on node %s %s", p.Subtask, p.Node, remark))
			remarked = append(remarked, i)
		}
	}
	if len(x.Places) > placesShown {
		slices.SortStableFunc(rest, func(a, b int) int { return compareFlags(x.Places[b].Client != "", x.Places[a].Client != "") })
		for _, i := range append(remarked, rest...)[:placesShown] {
			x.Notable = append(x.Notable, x.Places[i].Subtask)
		}
	}
}

func (p *PlaceStatus) remark(fastest float64, down bool) string {
	switch waiting := whole(uint64(p.Waiting)); {
	case p.Waiting > 0 && down:
		return fmt.Sprintf("is out of reach, and %s records wait for it", waiting)
	case p.Waiting > 0 && p.Client == "":
		return fmt.Sprintf("is empty, and %s records wait for it", waiting)
	case p.HeldFor >= longHold:
		return fmt.Sprintf("has held a record for %s without acknowledging it", span(p.HeldFor))
	case p.Slow:
		return fmt.Sprintf("is slow: it does %s records a second, and another can do %s", rate(p.Rate), rate(fastest))
	case p.Waiting > 0 && p.Busy == 0 && p.Watched >= longHold/2:
		return fmt.Sprintf("asks for no records, and %s wait for it", waiting)
	}
	return ""
}

func (x *StandingStatus) writeText(t io.Writer, brief bool) {
	fmt.Fprintf(t, "\nstanding exchange %s, route %s: %s records acknowledged, now %s/s\n", x.Exchange, x.Route, whole(x.Acknowledged), rate(x.Rate))
	fmt.Fprintf(t, "  producers: %d, consumers: %d, waiting: %s, redelivered: %s\n", x.Producers, x.Consumers, whole(uint64(x.Waiting)), whole(x.Redelivered))
	for _, note := range x.Notes {
		fmt.Fprintf(t, "  %s\n", note)
	}
	fmt.Fprintln(t, "  PLACE\tNODE\tCLIENT\tRECORDS\tRATE\tHOLDING\tWAITING\tBUSY")
	hidden := 0
	for _, p := range x.Places {
		if brief && x.Notable != nil && !slices.Contains(x.Notable, p.Subtask) {
			hidden++
			continue
		}
		busy := percent(p.Busy)
		if p.Slow {
			busy += ", slow"
		}
		fmt.Fprintf(t, "  %d\t%s\t%s\t%s\t%s/s\t%s\t%s\t%s\n", p.Subtask, p.Node, cmp.Or(p.Client, "empty"), whole(p.Records), rate(p.Rate),
			whole(uint64(p.Holding)), whole(uint64(p.Waiting)), busy)
	}
	if hidden > 0 {
		fmt.Fprintf(t, "  and %s more places, which are listed when this is piped, as to less\n", whole(uint64(hidden)))
	}
}
