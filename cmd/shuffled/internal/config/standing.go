package config

import (
	"cmp"
	"maps"
	"net"
	"reflect"
	"slices"
	"strings"
	"time"
)

// DefaultHoldTimeout is how long a consumer of a standing exchange may hold a record.
const DefaultHoldTimeout = 5 * time.Minute

var (
	standingRoutes = []string{RouteLoad, RouteKey, RouteRebalance, RouteBroadcast}
	// standingSettings are those that mean something without workers of the node's own.
	// The ones about formats are for shuffled send.
	standingSettings = []string{
		"standing", "workers", "route", "timeout", "compress", "key", "hash", "key-type", "key-groups", "table",
		"format", "delimiter", "quoting", "header", "no-header", "skip-rows",
	}
)

// HoldTimeout returns how long a consumer of a standing exchange may hold a record.
func (e *Exchange) HoldTimeout() time.Duration { return cmp.Or(e.Timeout, DefaultHoldTimeout) }

// APINodes returns the names of the nodes that serve clients, in order.
func (c *Config) APINodes() []string {
	return slices.DeleteFunc(c.NodeNames(), func(name string) bool { return c.Nodes[name].API == "" })
}

// APIAddr returns where clients reach the node. An api address that names no host is on the
// host of Addr.
func (n *Node) APIAddr() string {
	if a, err := parseAddress(n.API); err != nil || !a.wildcard() {
		return n.API
	}
	host, _, _ := net.SplitHostPort(n.Addr)
	_, port, _ := net.SplitHostPort(n.API)
	return net.JoinHostPort(host, port)
}

// checkStanding comes before the checks for jobs, whose advice would mislead.
func (c *Config) checkStanding(e *Exchange) error {
	if !e.Standing {
		return nil
	}
	path := "exchanges." + e.Name
	for field := range reflect.TypeFor[Exchange]().Fields() {
		if setting := field.Tag.Get("yaml"); c.file.Has(path+"."+setting) && !slices.Contains(standingSettings, setting) {
			return c.Errorf(path+"."+setting, "is for jobs, and a standing exchange has none: its consumers are programs that connect to it")
		}
	}
	if e.Route != "" && !slices.Contains(standingRoutes, strings.ToLower(e.Route)) {
		return c.Errorf(path+".route", "a standing exchange cannot have route %q: use %s", e.Route, strings.Join(standingRoutes, ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(e.Workers)) {
		if n := c.Nodes[name]; n != nil && n.API == "" && e.Workers[name] > 0 {
			return c.Errorf(path+".workers."+name, `node %q has no address for consumers to connect to; give it one, as in api: "127.0.0.1:7601"`, name)
		}
	}
	return nil
}
