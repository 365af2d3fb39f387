// Package certs issues the certificates with which nodes and their clients
// know each other, and loads them, again whenever they are renewed.
//
// It owns the layout of a certificate folder, and finds faults in certificates
// before a handshake would. Checking a peer's name is left to the transport.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A pair is the two PEM files of one identity.
type pair struct{ cert, key string }

func pairIn(dir, stem string) pair {
	return pair{filepath.Join(dir, stem+".crt"), filepath.Join(dir, stem+".key")}
}

func caPair(dir string) pair       { return pairIn(dir, "ca") }
func clientPair(dir string) pair   { return pairIn(dir, "client") }
func operatorPair(dir string) pair { return pairIn(dir, "operator") }

// nodePair has a prefix, so that a node may be called ca or client.
func nodePair(dir, node string) pair { return pairIn(dir, "node-"+node) }

// anyClient and anyOperator stand for the names that those make up for themselves.
const (
	anyClient   = "any" + ClientSuffix
	anyOperator = "any" + OperatorSuffix
)

// ForNode returns the identity of a node. It returns nil if t is nil, as it is
// when a config has no tls section.
func ForNode(t *Files, node string) (*Identity, error) {
	switch {
	case t == nil:
		return nil, nil
	case t.Dir != "":
		return newIdentity(source{caPair(t.Dir).cert, nodePair(t.Dir, node), node})
	}
	return newIdentity(source{t.CA, pair{t.Cert, t.Key}, node})
}

// ForClient is ForNode for a sender, whose name is one label followed by
// ClientSuffix.
func ForClient(t *Files) (*Identity, error) {
	switch {
	case t == nil:
		return nil, nil
	case t.Dir != "":
		return newIdentity(source{caPair(t.Dir).cert, clientPair(t.Dir), anyClient})
	}
	return newIdentity(source{t.CA, pair{cmp.Or(t.ClientCert, t.Cert), cmp.Or(t.ClientKey, t.Key)}, anyClient})
}

// ForOperator is ForClient for a name that ends in OperatorSuffix.
func ForOperator(t *Files) (*Identity, error) {
	switch {
	case t.Dir != "":
		return newIdentity(source{caPair(t.Dir).cert, operatorPair(t.Dir), anyOperator})
	case t.OperatorCert == "":
		return nil, errors.New("tls: operator-cert and operator-key are not set")
	}
	return newIdentity(source{t.CA, pair{t.OperatorCert, t.OperatorKey}, anyOperator})
}

// A source says where an identity lies, and which name it must be good for.
type source struct {
	ca string
	pair
	name string
}

// contents are the bytes of a source's files.
type contents struct{ ca, cert, key string }

func (s source) read() (contents, error) {
	ca, err := os.ReadFile(s.ca)
	if err != nil {
		return contents{}, fmt.Errorf("tls: cannot read the CA, which shuffled certs can write: %w", err)
	}
	cert, certErr := os.ReadFile(s.cert)
	key, keyErr := os.ReadFile(s.key)
	return contents{string(ca), string(cert), string(key)}, s.unloadable(cmp.Or(certErr, keyErr))
}

// credentials are contents that have been checked. Nothing changes them.
type credentials struct {
	contents
	own     tls.Certificate
	roots   *x509.CertPool
	expires time.Time
}

func (s source) parse(from contents) (c *credentials, err error) {
	c = &credentials{contents: from, roots: x509.NewCertPool()}
	if !c.roots.AppendCertsFromPEM([]byte(from.ca)) {
		return nil, fmt.Errorf("tls: %s holds no PEM certificate", s.ca)
	}
	if c.own, err = tls.X509KeyPair([]byte(from.cert), []byte(from.key)); err != nil {
		return nil, s.unloadable(err)
	}
	if c.expires, err = verify(c.own, c.roots, s.name); err != nil {
		return nil, fmt.Errorf("tls: %s, checked against %s: %w", s.cert, s.ca, err)
	}
	return c, nil
}

func (p pair) load() (tls.Certificate, error) {
	cert, err := tls.LoadX509KeyPair(p.cert, p.key)
	return cert, p.unloadable(err)
}

func (p pair) unloadable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot load %s with %s: %w", p.cert, p.key, err)
}

// verify does what a peer will do, whose refusal would say much less. It returns
// when that will first fail, which is sooner than cert says if its CA ends sooner.
func verify(cert tls.Certificate, roots *x509.CertPool, name string) (expires time.Time, err error) {
	client := strings.HasSuffix(name, ClientSuffix)
	if cert.Leaf.VerifyHostname(name) != nil {
		if client {
			name = wildcard(name)
		}
		return expires, fmt.Errorf("the certificate needs %q among its DNS names, but has %q", name, cert.Leaf.DNSNames)
	}
	intermediates := x509.NewCertPool()
	for _, der := range cert.Certificate[1:] {
		c, err := x509.ParseCertificate(der)
		if err != nil {
			return expires, err
		}
		intermediates.AddCert(c)
	}
	usages := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}
	if client {
		usages = usages[:1] // it only dials
	}
	// Verify is content with any one of the usages that it is given.
	for _, usage := range usages {
		chains, err := cert.Leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}})
		if err != nil {
			return expires, err
		}
		for _, chain := range chains {
			first := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
			if first.NotAfter.After(expires) {
				expires = first.NotAfter
			}
		}
	}
	return expires, nil
}

// wildcard returns the DNS name that covers all who are like anyClient or anyOperator.
func wildcard(name string) string { return "*" + strings.TrimPrefix(name, "any") }
