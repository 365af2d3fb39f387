package certs

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"sync"
	"time"
)

// warnBefore is how long before its end a certificate counts as expiring.
const warnBefore = 30 * 24 * time.Hour

// An Identity is one party's certificate, and the CAs that it trusts. It looks at
// its files each time that it is used, and takes up new ones if they are good.
//
// Its methods are safe for concurrent use. A nil Identity stands for plain links.
type Identity struct {
	mu      sync.Mutex
	source  source
	good    *credentials
	refused *contents // the last that were logged as bad
	log     *slog.Logger
}

func newIdentity(s source) (*Identity, error) {
	files, err := s.read()
	if err != nil {
		return nil, err
	}
	good, err := s.parse(files)
	if err != nil {
		return nil, err
	}
	return &Identity{source: s, good: good, log: slog.New(slog.DiscardHandler)}, nil
}

// Become makes id follow the files of an identity that is not in use.
func (id *Identity) Become(other *Identity) {
	if id == nil {
		return
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	id.source, id.good, id.refused = other.source, other.good, nil
}

func (id *Identity) current() *credentials {
	id.mu.Lock()
	defer id.mu.Unlock()
	files, err := id.source.read()
	if files == id.good.contents {
		return id.good
	}
	var fresh *credentials
	if err == nil {
		fresh, err = id.source.parse(files)
	}
	switch {
	case err == nil:
		id.good, id.refused = fresh, nil
		id.log.Info("certificate renewed", "expires", fresh.expires)
	case id.refused == nil || *id.refused != files:
		id.refused = &files
		id.log.Error("the new certificate is of no use, so the old one stays", "cause", err)
	}
	return id.good
}

// TLS returns the settings for both dialling and accepting. From then on, changes
// of the files are told to log, which may be nil and must not wait.
func (id *Identity) TLS(log *slog.Logger) *tls.Config {
	if id == nil {
		return nil
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	id.log = cmp.Or(log, id.log)
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		RootCAs:              id.good.roots,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &id.current().own, nil },
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &id.current().own, nil },
		GetConfigForClient:   func(*tls.ClientHelloInfo) (*tls.Config, error) { return id.current().accepting(), nil },
	}
}

// accepting takes the place of the transport's own settings, so it repeats them.
func (c *credentials) accepting() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{c.own},
		ClientCAs: c.roots, ClientAuth: tls.RequireAndVerifyClientCert,
		DynamicRecordSizingDisabled: true, SessionTicketsDisabled: true,
	}
}

// Expires returns when peers will begin to refuse the certificate, or zero for plain links.
func (id *Identity) Expires() time.Time {
	if id == nil {
		return time.Time{}
	}
	return id.current().expires
}

// Warning returns the rest of a sentence about a certificate that expires at such
// a time, or "" if that is zero or far off.
func Warning(expires, now time.Time) string {
	const advice = "; shuffled certs --renew replaces it"
	switch when := expires.UTC().Format("2006-01-02 at 15:04 MST"); {
	case expires.IsZero() || expires.Sub(now) > warnBefore:
		return ""
	case now.After(expires):
		return "expired on " + when + advice
	default:
		return "expires on " + when + advice
	}
}
