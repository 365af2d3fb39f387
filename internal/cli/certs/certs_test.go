package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/cli/config"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func issue(t *testing.T, nodes ...string) *config.TLS {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "certs")
	must(Issue(dir, nodes))
	return &config.TLS{Dir: dir}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

// handshake has each side check the other's name, as the transport does.
func handshake(client *tls.Config, clientName string, server *tls.Config, serverName string) error {
	near, far := net.Pipe()
	defer near.Close()
	accepted := make(chan error)
	go func() {
		conn := tls.Server(far, server)
		err := conn.Handshake()
		if err == nil {
			err = conn.ConnectionState().PeerCertificates[0].VerifyHostname(clientName)
		}
		accepted <- errors.Join(err, far.Close())
	}()
	client = client.Clone()
	client.ServerName = serverName
	conn := tls.Client(near, client)
	err := conn.Handshake()
	if err == nil {
		_, _ = conn.Read(make([]byte, 1)) // takes the server's last words, until it closes
	}
	return errors.Join(err, <-accepted)
}

func TestEachCertificatePassesOnlyForItsOwner(t *testing.T) {
	folder := issue(t, "ca", "Rack_1.b")
	a, b, client := must(ForNode(folder, "ca")), must(ForNode(folder, "Rack_1.b")), must(ForClient(folder))
	if err := errors.Join(handshake(a, "ca", b, "Rack_1.b"), handshake(b, "Rack_1.b", a, "ca"), handshake(client, "3fa9c2d1.client.shuffled", a, "ca")); err != nil {
		t.Error(err)
	}
	wantError(t, handshake(client, "Rack_1.b", a, "ca"), "not Rack_1.b")
	wantError(t, handshake(b, "3fa9c2d1.client.shuffled", a, "ca"), "not 3fa9c2d1.client.shuffled")

	stranger := must(ForClient(issue(t)))
	stranger.RootCAs = a.RootCAs
	wantError(t, handshake(stranger, anyClient, a, "ca"), "certificate")
}

func TestSecondIssueAddsNodesAndReplacesNothing(t *testing.T) {
	folder := issue(t, "a")
	a := must(ForNode(folder, "a"))
	for _, c := range must(Issue(folder.Dir, []string{"a", "b"})) {
		if c.Kept == (c.Cert == nodePair(folder.Dir, "b").cert) {
			t.Errorf("%s: kept is %v", c.Cert, c.Kept)
		}
		if mode := must(os.Stat(c.Key)).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %v", c.Key, mode)
		}
	}
	if err := handshake(must(ForNode(folder, "b")), "b", a, "a"); err != nil {
		t.Error(err)
	}
}

func TestDamagedCAIsNeverReplaced(t *testing.T) {
	folder := issue(t, "a")
	ca := caPair(folder.Dir)
	for _, step := range []struct{ remove, want string }{{ca.key, "a CA is never replaced"}, {ca.cert, "but not the CA that signed it"}} {
		if err := os.Remove(step.remove); err != nil {
			t.Fatal(err)
		}
		before := len(must(os.ReadDir(folder.Dir)))
		_, err := Issue(folder.Dir, []string{"a", "b"})
		wantError(t, err, step.want)
		if after := len(must(os.ReadDir(folder.Dir))); after != before {
			t.Errorf("%d files became %d", before, after)
		}
	}
}

func TestExpiredCertificateIsNamedAndRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := issue(t)
		time.Sleep(leafLifetime + time.Hour) // on the fake clock
		_, err := ForClient(folder)
		wantError(t, err, "expired")
		_, err = Issue(folder.Dir, nil)
		wantError(t, err, "to have them issued anew")
		if p := clientPair(folder.Dir); errors.Join(os.Remove(p.cert), os.Remove(p.key)) != nil {
			t.Fatal("cannot remove the old certificate")
		}
		must(Issue(folder.Dir, nil))
		must(ForClient(folder))
	})
}

func TestNamedFilesAreCheckedOnLoading(t *testing.T) {
	dir := issue(t, "a").Dir
	files := config.TLS{CA: caPair(dir).cert, Cert: nodePair(dir, "a").cert, Key: nodePair(dir, "a").key}
	must(ForNode(&files, "a"))
	_, err := ForNode(&files, "b")
	wantError(t, err, `needs "b" among its DNS names, but has ["a"]`)
	_, err = ForClient(&files)
	wantError(t, err, `needs "*.client.shuffled"`)
	files.ClientCert, files.ClientKey = clientPair(dir).cert, clientPair(dir).key
	must(ForClient(&files))

	for caFile, want := range map[string]string{caPair(issue(t).Dir).cert: "unknown authority", files.Key: "no PEM certificate", dir + "/gone": "cannot read the CA"} {
		files.CA = caFile
		_, err = ForNode(&files, "a")
		wantError(t, err, want)
	}
}
