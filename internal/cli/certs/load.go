// Package certs issues the certificates with which nodes and their clients
// know each other, and loads them.
//
// It owns the layout of a certificate folder, and finds faults in certificates
// before a handshake would. Checking a peer's name is left to the transport.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"

	"github.com/shuffled/shuffled/internal/cli/config"
)

// A pair is the two PEM files of one identity.
type pair struct{ cert, key string }

func pairIn(dir, stem string) pair {
	return pair{filepath.Join(dir, stem+".crt"), filepath.Join(dir, stem+".key")}
}

func caPair(dir string) pair     { return pairIn(dir, "ca") }
func clientPair(dir string) pair { return pairIn(dir, "client") }

// nodePair has a prefix, so that a node may be called ca or client.
func nodePair(dir, node string) pair { return pairIn(dir, "node-"+node) }

// anyClient stands for the names that clients make up for themselves.
const anyClient = "any" + config.ClientSuffix

// ForNode returns the TLS settings of a node, for both dialling and accepting.
// It returns nil if t is nil, as it is when a config has no tls section.
func ForNode(t *config.TLS, node string) (*tls.Config, error) {
	switch {
	case t == nil:
		return nil, nil
	case t.Dir != "":
		return load(caPair(t.Dir).cert, nodePair(t.Dir, node), node)
	}
	return load(t.CA, pair{t.Cert, t.Key}, node)
}

// ForClient is ForNode for a sender or an operator, whose name is one label
// followed by config.ClientSuffix.
func ForClient(t *config.TLS) (*tls.Config, error) {
	switch {
	case t == nil:
		return nil, nil
	case t.Dir != "":
		return load(caPair(t.Dir).cert, clientPair(t.Dir), anyClient)
	}
	return load(t.CA, pair{cmp.Or(t.ClientCert, t.Cert), cmp.Or(t.ClientKey, t.Key)}, anyClient)
}

func load(caFile string, p pair, name string) (*tls.Config, error) {
	roots, err := loadRoots(caFile)
	if err != nil {
		return nil, err
	}
	cert, err := p.load()
	if err != nil {
		return nil, err
	}
	if err := verify(cert, roots, name); err != nil {
		return nil, fmt.Errorf("tls: %s, checked against %s: %w", p.cert, caFile, err)
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{cert},
		RootCAs:      roots,
		ClientCAs:    roots,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}, nil
}

func loadRoots(file string) (*x509.CertPool, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("tls: cannot read the CA, which shuffled certs can write: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("tls: %s holds no PEM certificate", file)
	}
	return roots, nil
}

func (p pair) load() (tls.Certificate, error) {
	cert, err := tls.LoadX509KeyPair(p.cert, p.key)
	if err != nil {
		return cert, fmt.Errorf("cannot load %s with %s: %w", p.cert, p.key, err)
	}
	return cert, nil
}

// verify does what a peer will do, whose refusal would say much less.
func verify(cert tls.Certificate, roots *x509.CertPool, name string) error {
	if cert.Leaf.VerifyHostname(name) != nil {
		if name == anyClient {
			name = "*" + config.ClientSuffix
		}
		return fmt.Errorf("the certificate needs %q among its DNS names, but has %q", name, cert.Leaf.DNSNames)
	}
	intermediates := x509.NewCertPool()
	for _, der := range cert.Certificate[1:] {
		c, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		intermediates.AddCert(c)
	}
	usages := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}
	if name == anyClient {
		usages = usages[:1] // a client only dials
	}
	// Verify is content with any one of the usages that it is given.
	for _, usage := range usages {
		options := x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}}
		if _, err := cert.Leaf.Verify(options); err != nil {
			return err
		}
	}
	return nil
}
