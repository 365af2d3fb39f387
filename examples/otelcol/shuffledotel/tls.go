package shuffledotel

import (
	"context"
	"crypto/tls"
	"net"
)

// TLS is laid under the transport, through its Dial and Listener. The transport's
// own is always mutual, and ties certificates to node names. The Collector's settings
// promise otherwise: clients need no certificate, and a whole tier may share one.

// tlsDialer returns the exporter's way to dial, or nil if its settings ask for plain TCP.
func tlsDialer(ctx context.Context, cfg *ExporterConfig) (func(context.Context, string) (net.Conn, error), error) {
	settings, err := cfg.TLS.LoadTLSConfig(ctx)
	if settings == nil {
		return nil, err
	}
	if settings.ServerName == "" && cfg.DNS.HasValue() {
		settings.ServerName = cfg.DNS.Get().Hostname
	}
	dialer := &tls.Dialer{Config: settings}
	return func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, "tcp", addr)
		if err != nil {
			return nil, err
		}
		return tlsConn{conn.(*tls.Conn)}, nil
	}, nil
}

// listen opens the receiver's port.
func listen(ctx context.Context, self *Collector) (_ net.Listener, err error) {
	var settings *tls.Config
	if self.TLS != nil {
		if settings, err = self.TLS.LoadTLSConfig(ctx); err != nil {
			return nil, err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", self.Endpoint)
	if err != nil || settings == nil {
		return listener, err
	}
	return tlsListener{listener, settings}, nil
}

type tlsListener struct {
	net.Listener
	settings *tls.Config
}

func (l tlsListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return tlsConn{tls.Server(conn, l.settings)}, nil
}

// A tlsConn closes without TLS's last alert, which would wait for a dead peer.
type tlsConn struct{ *tls.Conn }

func (c tlsConn) Close() error { return c.NetConn().Close() }
