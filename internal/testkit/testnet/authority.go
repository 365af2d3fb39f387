package testnet

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"
)

// An Authority issues certificates in memory.
type Authority struct {
	t    testing.TB
	root tls.Certificate
}

// NewAuthority returns an authority that no other trusts.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{t: t}
	a.root = a.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return a
}

// Config returns the settings of a node that trusts the authority and has its
// certificate for the given name.
func (a *Authority) Config(name string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.root.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{a.issue(&x509.Certificate{
		DNSNames: []string{name}, Subject: pkix.Name{CommonName: name},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})}}
}

func (a *Authority) issue(template *x509.Certificate) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	Check(a.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	parent, signer := a.root.Leaf, a.root.PrivateKey
	if parent == nil {
		parent, signer = template, private
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	Check(a.t, err)
	leaf, err := x509.ParseCertificate(der)
	Check(a.t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}
