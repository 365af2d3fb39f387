// Package dnstest is a DNS server on loopback, for tests and the comparison.
package dnstest

import (
	"net"
	"net/netip"
	"sync/atomic"

	"golang.org/x/net/dns/dnsmessage"
)

// A Server gives the same addresses for every name. Any goroutine may use it.
type Server struct {
	conn    net.PacketConn
	addrs   atomic.Pointer[[]string]
	failing atomic.Uint32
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

// Fail makes the queries of one type fail, and no others.
func (s *Server) Fail(kind dnsmessage.Type) { s.failing.Store(uint32(kind)) }

// Close stops the server.
func (s *Server) Close() { s.conn.Close() }

func (s *Server) answers(q dnsmessage.Question) (all []dnsmessage.Resource) {
	header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
	for _, text := range *s.addrs.Load() {
		switch addr := netip.MustParseAddr(text); {
		case q.Type == dnsmessage.TypeA && addr.Is4():
			all = append(all, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		case q.Type == dnsmessage.TypeAAAA && addr.Is6():
			all = append(all, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	return all
}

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
		if q := m.Questions[0]; uint32(q.Type) == s.failing.Load() {
			m.RCode = dnsmessage.RCodeServerFailure
		} else {
			m.Answers = s.answers(q)
		}
		if answer, err := m.Pack(); err == nil {
			_, _ = s.conn.WriteTo(answer, from) // a client that gets none asks again
		}
	}
}
