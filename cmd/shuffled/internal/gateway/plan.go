package gateway

import (
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/keying"
	"github.com/shuffled/shuffled/transport"
)

// A plan is what the config says of one standing exchange. Nothing changes it.
type plan struct {
	route       string
	placement   keying.Placement // on the key route
	compression transport.Compression
	timeout     time.Duration
	// routing describes all that decides where a record goes. Nodes that differ in it
	// exchange no records.
	routing string

	nodes        []string // that have an api address
	places       []string // the node of each
	first, count int      // of this node's places
}

func newPlan(cfg *config.Config, e *config.Exchange, node string) (*plan, error) {
	p := &plan{route: e.Route, routing: "route " + e.Route, timeout: e.HoldTimeout(), nodes: cfg.APINodes(), places: e.Subtasks()}
	p.first, p.count = e.SubtasksOn(node)
	p.compression = e.Compression()
	if !p.bound() {
		return p, nil
	}
	digest := xxhash.New()
	fmt.Fprint(digest, strings.Join(p.places, " "))
	if e.Route == config.RouteKey {
		var err error
		p.placement, err = e.Placement(len(p.places))
		if err != nil {
			return nil, fmt.Errorf("exchange %q: %w", e.Name, err)
		}
		fmt.Fprint(digest, p.placement.Hash.Name, p.placement.Table.Owners())
	}
	p.routing += fmt.Sprintf(" over %d places (layout %08x)", len(p.places), uint32(digest.Sum64()))
	return p, nil
}

// bound reports whether each record is for a particular place.
func (p *plan) bound() bool { return p.route != config.RouteLoad }

// lanes returns how many queues the records wait in.
func (p *plan) lanes() int {
	if p.bound() {
		return len(p.places)
	}
	return 1
}
