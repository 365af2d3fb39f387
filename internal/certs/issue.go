package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/shuffled/shuffled/internal/outfile"
)

const (
	caLifetime   = 10 * 365 * 24 * time.Hour
	leafLifetime = 2 * 365 * 24 * time.Hour
	// clockSkew lets a machine whose clock is behind accept a new certificate.
	clockSkew = 24 * time.Hour
)

// An Action is what Issue did about a certificate.
type Action string

// The actions.
const (
	Wrote   Action = "wrote"
	Kept    Action = "kept"
	Renewed Action = "renewed"
)

// An Issued is one certificate of a folder.
type Issued struct {
	Cert, Key string // the files
	Expires   time.Time
	Action    Action
}

// An Order says which certificates a folder is to hold, beside the CA's and the clients'.
type Order struct {
	Nodes    []string
	Operator bool
	// Renew replaces the certificates that are there, but for the CA's.
	Renew bool
}

// Issue fills dir. What is there is checked and kept unless it is to be renewed, so
// a second call adds new nodes under the same CA. With an error it returns what it
// did before it.
func Issue(dir string, o Order) ([]Issued, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ca, first, err := authority(dir)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.Leaf)

	type leaf struct {
		pair
		dnsName, peerName string
	}
	var leaves []leaf
	for _, node := range o.Nodes {
		leaves = append(leaves, leaf{nodePair(dir, node), node, node})
	}
	leaves = append(leaves, leaf{clientPair(dir), wildcard(anyClient), anyClient})
	if o.Operator {
		leaves = append(leaves, leaf{operatorPair(dir), wildcard(anyOperator), anyOperator})
	}

	all := []Issued{first}
	for _, l := range leaves {
		template := leafTemplate(l.dnsName, ca.Leaf)
		cert, action, err := l.loadOrCreate(template, &ca)
		switch {
		case err != nil && action == Kept:
			err = fmt.Errorf("%w; remove both to have them issued anew", err)
		case err == nil && action == Kept && o.Renew:
			action = Renewed
			cert, err = l.renew(template, cert.Leaf.PublicKey, &ca)
		}
		if err != nil {
			return all, err
		}
		expires, err := verify(cert, roots, l.peerName)
		if err != nil {
			return all, fmt.Errorf("%s: %w; --renew replaces it", l.cert, err)
		}
		all = append(all, Issued{l.cert, l.key, expires, action})
	}
	return all, nil
}

// authority returns the folder's CA, which it creates only in a folder without certificates.
func authority(dir string) (tls.Certificate, Issued, error) {
	p := caPair(dir)
	if !p.exists() {
		// Were a new CA to sign beside them, half of the nodes would refuse the other half.
		entries, err := os.ReadDir(dir)
		if err != nil {
			return tls.Certificate{}, Issued{}, err
		}
		for _, e := range entries {
			if ours, _ := filepath.Match("node-*.crt", e.Name()); ours || e.Name() == "client.crt" {
				return tls.Certificate{}, Issued{}, fmt.Errorf("%s holds %s but not the CA that signed it; restore ca.crt and ca.key, or use an empty folder", dir, e.Name())
			}
		}
	}
	now := time.Now()
	ca, action, err := p.loadOrCreate(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "shuffled CA " + rand.Text()[:8]},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(caLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, nil)
	switch {
	case err != nil:
	case !ca.Leaf.IsCA:
		err = fmt.Errorf("%s is not the certificate of a CA", p.cert)
	case now.After(ca.Leaf.NotAfter):
		err = fmt.Errorf("%s expired on %s", p.cert, ca.Leaf.NotAfter.Format(time.DateOnly))
	default:
		return ca, Issued{p.cert, p.key, ca.Leaf.NotAfter, action}, nil
	}
	if action == Kept {
		err = fmt.Errorf("%w; a CA is never replaced, so restore it or use an empty folder", err)
	}
	return ca, Issued{}, err
}

func leafTemplate(dnsName string, ca *x509.Certificate) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: dnsName},
		DNSNames:              []string{dnsName},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(min(leafLifetime, ca.NotAfter.Sub(now))),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
}

// exists reports whether either file is there.
func (p pair) exists() bool {
	_, certErr := os.Lstat(p.cert)
	_, keyErr := os.Lstat(p.key)
	return !errors.Is(certErr, fs.ErrNotExist) || !errors.Is(keyErr, fs.ErrNotExist)
}

// loadOrCreate has a new certificate signed by ca, or by itself if ca is nil.
func (p pair) loadOrCreate(template *x509.Certificate, ca *tls.Certificate) (cert tls.Certificate, action Action, err error) {
	action = Kept
	if !p.exists() {
		action, err = Wrote, p.create(template, ca)
	}
	if err == nil {
		cert, err = p.load()
	}
	return cert, action, err
}

// renew keeps the key, so that one rename does it all: a node that reads the files
// meanwhile never finds a certificate beside another's key.
func (p pair) renew(template *x509.Certificate, key crypto.PublicKey, ca *tls.Certificate) (tls.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key, ca.PrivateKey)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("cannot sign %s: %w", p.cert, err)
	}
	if err := outfile.Replace(p.cert, encode("CERTIFICATE", der), 0o644); err != nil {
		return tls.Certificate{}, err
	}
	return p.load()
}

func (p pair) create(template *x509.Certificate, ca *tls.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return fmt.Errorf("cannot sign %s: %w", p.cert, err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := outfile.WriteNew(p.key, encode("PRIVATE KEY", keyDER), 0o600); err != nil {
		return err
	}
	if err := outfile.WriteNew(p.cert, encode("CERTIFICATE", certDER), 0o644); err != nil {
		return errors.Join(err, os.Remove(p.key))
	}
	return nil
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
