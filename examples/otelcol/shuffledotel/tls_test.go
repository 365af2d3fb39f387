package shuffledotel

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// selfSigned returns the files of a certificate that is its own authority.
func selfSigned(t *testing.T, name string) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	save := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return save("CERTIFICATE", cert), save("PRIVATE KEY", key)
}

func TestTLS(t *testing.T) {
	cert, key := selfSigned(t, "tier.test")
	clientCert, clientKey := selfSigned(t, "front.test")
	server := settings{"cert_file": cert, "key_file": key}
	mutual := settings{"cert_file": cert, "key_file": key, "client_ca_file": clientCert}
	for name, c := range map[string]struct {
		receiver, exporter settings
		refusal            string
	}{
		"one way":           {server, settings{"ca_file": cert}, ""},
		"mutual":            {mutual, settings{"ca_file": cert, "cert_file": clientCert, "key_file": clientKey}, ""},
		"unknown authority": {server, settings{"ca_file": clientCert}, "certificate"},
		"another name":      {server, settings{"ca_file": cert, "server_name_override": "other.test"}, "other.test"},
		"no client's proof": {mutual, settings{"ca_file": cert}, "certificate"},
		"by default":        {server, settings{}, "certificate"},
		"exporter in plain": {server, settings{"insecure": true}, "TLS"},
	} {
		t.Run(name, func(t *testing.T) {
			z := newZone(t)
			z.Set(z.hosts[0])
			b := startBackend(t, nil, z.at(0), settings{"tls": c.receiver})
			if c.refusal == "" {
				require.NoError(t, startFront(t, z.lookups(), settings{"tls": c.exporter}).export(t.Context(), 3000))
				require.Len(t, b.take(), 3000)
				return
			}
			f := startFront(t, z.lookups(), noRetry, settings{"tls": c.exporter, "timeout": "10ms"})
			await(t, "an error with the cause", func() bool {
				err := f.export(t.Context(), 1)
				return err != nil && strings.Contains(err.Error(), c.refusal)
			})
			require.Empty(t, b.take())
		})
	}
}

func TestNothingGoesInTheClearUnasked(t *testing.T) {
	b := startBackend(t, nil, anyPort)
	f := startFront(t, listing(b), noRetry, settings{"tls": settings{}, "timeout": "10ms"})
	await(t, "a failed handshake", func() bool {
		err := f.export(t.Context(), 1)
		return err == nil || strings.Contains(err.Error(), "is not connected")
	})
	require.Empty(t, b.take())
}
