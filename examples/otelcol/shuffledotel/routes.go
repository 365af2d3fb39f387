package shuffledotel

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

const lookupTimeout = 5 * time.Second

var errNoCollectors = errors.New("DNS has not named any collector yet")

// routes says where requests go while the collectors stay the same. It never changes.
type routes struct {
	collectors []transport.Endpoint
	// By load there is one lane. By trace ID there is one for each subtask of the table.
	// One keyed output would do for a job, but it fails as a whole when any consumer is
	// lost, and here the traces of the others must go on.
	lanes []*lane
	table *router.Table
}

// use sends new requests to the given collectors, of which there is at least one.
func (c *client) use(collectors []Collector) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	collectors = slices.SortedFunc(slices.Values(collectors), func(a, b Collector) int { return cmp.Compare(a.Name, b.Name) })
	next := new(routes)
	var names []string
	for _, to := range collectors {
		names = append(names, to.Name)
		next.collectors = append(next.collectors, transport.Endpoint{Node: to.Name})
	}
	if slices.Equal(next.collectors, c.routes.Load().collectors) {
		return nil
	}
	owners := []string{""}
	if c.byTrace {
		owners = names
		next.table, err = tableByName(names)
	}
	if err != nil {
		return err
	}
	for _, owner := range owners {
		if c.lanes[owner] == nil {
			c.lanes[owner] = newLane(c, owner)
		}
		next.lanes = append(next.lanes, c.lanes[owner])
	}
	for _, old := range c.routes.Load().collectors {
		c.leaving[old.Node] = time.Now()
	}
	for _, to := range collectors {
		delete(c.leaving, to.Name)
		c.node.SetPeer(to.Name, to.Endpoint)
	}
	if out := next.lanes[0].out.Load(); !c.byTrace && out != nil {
		if err := out.SetConsumers(next.collectors); err != nil {
			out.Abort(err) // its successor opens with the new list
		}
	}
	c.routes.Store(next)
	c.set.Logger.Info("Sending to collectors", zap.Strings("collectors", names))
	return nil
}

// tableByName gives each key group to the name that scores highest for it (rendezvous
// hashing). Exporters that see the same names agree, whatever they saw before, and only
// the groups of a collector that comes or goes change hands.
func tableByName(names []string) (*router.Table, error) {
	hash, owners := router.XXHash(), make([]int, router.DefaultGroups)
	var key []byte
	for group := range owners {
		best := -1
		for i, name := range names {
			key = append(binary.BigEndian.AppendUint32(key[:0], uint32(group)), name...)
			score, err := hash.Group(key, math.MaxInt32)
			if err != nil {
				return nil, err
			}
			if score > best {
				owners[group], best = i, score
			}
		}
	}
	return router.TableOf(owners, len(names))
}

// discover follows DNS. An answer without addresses changes nothing, since any
// collector that is still there is better than none.
func (c *client) discover(ctx context.Context) {
	found, err := lookUp(ctx, c.cfg.DNS.Get())
	if err == nil {
		err = c.use(found)
	}
	if err != nil && ctx.Err() == nil {
		c.set.Logger.Warn("Cannot look up the collectors; keeping those that are known", zap.Error(err))
	}
	c.retire()
}

func lookUp(ctx context.Context, cfg *DNSConfig) ([]Collector, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resolver := &net.Resolver{StrictErrors: true}
	if cfg.Server != "" {
		resolver.PreferGo = true
		resolver.Dial = func(_ context.Context, network, _ string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, cfg.Server)
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() }) // or a query would outlive a shutdown
			}
			return conn, err
		}
	}
	// A collector with both kinds of address must count once, and under the same name at every
	// exporter. So IPv6 is asked for only when it is certain that there is no IPv4.
	addrs, err := resolver.LookupNetIP(ctx, "ip4", cfg.Hostname)
	if failure, ok := errors.AsType[*net.DNSError](err); err != nil && (!ok || failure.IsNotFound) {
		addrs, err = resolver.LookupNetIP(ctx, "ip6", cfg.Hostname)
	}
	if err != nil {
		return nil, err
	}
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	var found []Collector
	for _, addr := range slices.Compact(addrs) {
		endpoint := netip.AddrPortFrom(addr, uint16(cfg.Port)).String()
		found = append(found, Collector{Name: endpoint, Endpoint: endpoint})
	}
	return found, nil
}

// retire lets go of the collectors that DNS no longer names. One that is still
// connected first has time to answer what it was sent.
func (c *client) retire() {
	connected := c.connected()
	var lanes []*lane
	c.mu.Lock()
	for name, since := range c.leaving {
		if connected[name] && time.Since(since) < drainTimeout {
			continue
		}
		if l := c.lanes[name]; l != nil {
			lanes = append(lanes, l)
			l.cancel(errRetired)
		}
		delete(c.lanes, name)
		delete(c.leaving, name)
		c.node.Forget(name)
	}
	c.mu.Unlock()
	for _, l := range lanes {
		l.close(errRetired) // waits for its turn, whose holder may be waiting for mu
	}
}

func (c *client) connected() map[string]bool {
	connected := map[string]bool{}
	for _, peer := range c.node.Summary().Peers {
		connected[peer.Name] = peer.Connected
	}
	return connected
}

func (c *client) allLanes() []*lane {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.lanes))
}
