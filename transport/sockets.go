package transport

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"
)

const (
	// lookupTimeout lets a resolver try three name servers twice, for its usual 5 s each.
	lookupTimeout = 30 * time.Second
	// dialTimeout is shared among a host's addresses, each of which has at least minDialTimeout.
	dialTimeout, minDialTimeout = 5 * time.Second, 2 * time.Second
)

var errExposed = invalid("without TLS anyone on the network could read and forge records; " +
	"set Config.TLS, or on a network that you trust set Config.Insecure")

// allow refuses a TCP address beyond loopback, unless the node may use one.
func (n *Node) allow(addr net.Addr) error {
	if tcp, ok := addr.(*net.TCPAddr); ok && n.loopbackOnly && !tcp.IP.IsLoopback() {
		return fmt.Errorf("%s is not a loopback address: %w", addr, errExposed)
	}
	return nil
}

// listen returns the node's listener, or nil if it only dials.
func (n *Node) listen(cfg *Config) (net.Listener, error) {
	switch {
	case cfg.Listener != nil:
		return cfg.Listener, n.allow(cfg.Listener.Addr())
	case cfg.Listen == "":
		return nil, nil
	}
	addr, err := net.ResolveTCPAddr("tcp", cfg.Listen)
	if err != nil {
		return nil, err
	}
	if err := n.allow(addr); err != nil {
		return nil, err
	}
	return net.Listen("tcp", addr.String())
}

// reach returns a connection to a peer's address, on which nothing has been sent.
func (n *Node) reach(addr string) (net.Conn, error) {
	if n.dial == nil {
		return n.dialTCP(addr)
	}
	limit := dialTimeout
	if hasHostName(addr) {
		limit += lookupTimeout
	}
	ctx, cancel := context.WithTimeout(n.ctx, limit)
	defer cancel()
	conn, err := n.dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	if err := n.allow(conn.RemoteAddr()); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func hasHostName(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	_, err := netip.ParseAddr(host)
	return host != "" && err != nil
}

// dialTCP looks the host up by itself, since a [net.Dialer] would count the wait for a name server
// that is down against the time for connecting. Like that, it returns the first address's error.
func (n *Node) dialTCP(addr string) (_ net.Conn, first error) {
	targets, err := lookUp(n.ctx, addr)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: max(dialTimeout/time.Duration(len(targets)), minDialTimeout)}
	for _, target := range targets {
		if !target.IP.IsUnspecified() { // which leads to this machine
			if err := n.allow(target); err != nil {
				first = cmp.Or(first, err)
				continue
			}
		}
		conn, err := dialer.DialContext(n.ctx, "tcp", target.String())
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// lookUp returns at least one address, or an error.
func lookUp(ctx context.Context, addr string) ([]*net.TCPAddr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	host, service, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupIPAddr(ctx, cmp.Or(host, "0.0.0.0"))
	if err == nil && len(ips) == 0 {
		err = &net.DNSError{Err: "no address", Name: host, IsNotFound: true}
	}
	return convert(ips, func(ip net.IPAddr) *net.TCPAddr { return &net.TCPAddr{IP: ip.IP, Port: port, Zone: ip.Zone} }), err
}
