// Package dnstest is a DNS server on loopback, for tests and the comparison.
package dnstest

import (
	"net"
	"net/netip"
	"sync/atomic"

	"golang.org/x/net/dns/dnsmessage"
)

// A Server gives the same IPv4 addresses for every name. Any goroutine may use it.
type Server struct {
	conn  net.PacketConn
	addrs atomic.Pointer[[]string]
}

// Start serves the given addresses until Close.
func Start(addrs ...string) (*Server, error) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{conn: conn}
	s.Set(addrs...)
	go s.serve()
	return s, nil
}

// Addr returns the server's host:port.
func (s *Server) Addr() string { return s.conn.LocalAddr().String() }

// Set replaces the addresses.
func (s *Server) Set(addrs ...string) { s.addrs.Store(&addrs) }

// Close stops the server.
func (s *Server) Close() { s.conn.Close() }

func (s *Server) serve() {
	packet := make([]byte, 1500)
	for {
		n, from, err := s.conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var m dnsmessage.Message
		if m.Unpack(packet[:n]) != nil || len(m.Questions) != 1 {
			continue
		}
		m.Response, m.Authoritative, m.Additionals = true, true, nil
		if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
			for _, addr := range *s.addrs.Load() {
				m.Answers = append(m.Answers, dnsmessage.Resource{
					Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
					Body:   &dnsmessage.AResource{A: netip.MustParseAddr(addr).As4()},
				})
			}
		}
		if answer, err := m.Pack(); err == nil {
			_, _ = s.conn.WriteTo(answer, from) // a client that gets none asks again
		}
	}
}
