package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func issue(t *testing.T, nodes ...string) *Files {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "certs")
	must(Issue(dir, Order{Nodes: nodes, Operator: true}))
	return &Files{Dir: dir}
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
	a, b, client := must(ForNode(folder, "ca")).TLS(nil), must(ForNode(folder, "Rack_1.b")).TLS(nil), must(ForClient(folder)).TLS(nil)
	if err := errors.Join(handshake(a, "ca", b, "Rack_1.b"), handshake(b, "Rack_1.b", a, "ca"), handshake(client, "3fa9c2d1.client.shuffled", a, "ca")); err != nil {
		t.Error(err)
	}
	wantError(t, handshake(client, "Rack_1.b", a, "ca"), "not Rack_1.b")
	wantError(t, handshake(b, "3fa9c2d1.client.shuffled", a, "ca"), "not 3fa9c2d1.client.shuffled")

	if err := handshake(must(ForOperator(folder)).TLS(nil), anyOperator, a, "ca"); err != nil {
		t.Error(err)
	}
	wantError(t, handshake(client, anyOperator, a, "ca"), "not "+anyOperator)
	wantError(t, handshake(b, anyOperator, a, "ca"), "not "+anyOperator)

	stranger := must(ForClient(issue(t))).TLS(nil)
	stranger.RootCAs = a.RootCAs
	wantError(t, handshake(stranger, anyClient, a, "ca"), "certificate")
}

func TestSecondIssueAddsNodesAndReplacesNothing(t *testing.T) {
	folder := issue(t, "a")
	a := must(ForNode(folder, "a")).TLS(nil)
	for _, c := range must(Issue(folder.Dir, Order{Nodes: []string{"a", "b"}})) {
		if (c.Action == Kept) == (c.Cert == nodePair(folder.Dir, "b").cert) {
			t.Errorf("%s %s", c.Action, c.Cert)
		}
		if mode := must(os.Stat(c.Key)).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %v", c.Key, mode)
		}
	}
	if err := handshake(must(ForNode(folder, "b")).TLS(nil), "b", a, "a"); err != nil {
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
		_, err := Issue(folder.Dir, Order{Nodes: []string{"a", "b"}, Renew: true})
		wantError(t, err, step.want)
		if after := len(must(os.ReadDir(folder.Dir))); after != before {
			t.Errorf("%d files became %d", before, after)
		}
	}
}

func TestRunningPartiesTakeUpRenewedCertificates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := issue(t, "a")
		id := must(ForNode(folder, "a"))
		node, client := id.TLS(nil), must(ForClient(folder)).TLS(nil)
		for _, step := range []struct {
			pass time.Duration // on the fake clock
			want string
		}{{leafLifetime - warnBefore - time.Hour, ""}, {2 * time.Hour, "expires on 2001-12-31"}, {warnBefore, "expired on 2001-12-31"}} {
			time.Sleep(step.pass)
			if got := Warning(id.Expires(), time.Now()); !strings.HasPrefix(got, step.want) || got != "" && step.want == "" {
				t.Errorf("got %q, want %q", got, step.want)
			}
		}
		wantError(t, handshake(client, anyClient, node, "a"), "expired")
		_, err := ForClient(folder)
		wantError(t, err, "expired")
		_, err = Issue(folder.Dir, Order{})
		wantError(t, err, "--renew")

		must(Issue(folder.Dir, Order{Nodes: []string{"a"}, Renew: true}))
		if err := handshake(client, anyClient, node, "a"); err != nil || time.Until(id.Expires()) != leafLifetime {
			t.Errorf("after renewal the certificate lasts until %v, and a handshake gives %v", id.Expires(), err)
		}
	})
}

func TestABadReplacementIsLoggedOnceAndTheOldStays(t *testing.T) {
	folder := issue(t, "a", "b")
	var log strings.Builder
	node, client := must(ForNode(folder, "a")).TLS(slog.New(slog.NewTextHandler(&log, nil))), must(ForClient(folder)).TLS(nil)
	file := nodePair(folder.Dir, "a").cert
	for i, damage := range []func() error{
		func() error { return os.WriteFile(file, []byte("-----BEGIN"), 0o600) },
		func() error { return os.Rename(nodePair(folder.Dir, "b").cert, file) },
		func() error { return os.Remove(file) },
	} {
		if err := errors.Join(damage(), handshake(client, anyClient, node, "a"), handshake(client, anyClient, node, "a")); err != nil {
			t.Fatal(err)
		}
		if strings.Count(log.String(), "\n") != i+1 {
			t.Fatalf("after %d bad files the log has\n%s", i+1, &log)
		}
	}
}

func TestANodeTakesUpAnotherCA(t *testing.T) {
	old, fresh := issue(t, "a"), issue(t, "a")
	id, client := must(ForNode(old, "a")), must(ForClient(fresh)).TLS(nil)
	node := id.TLS(nil)
	id.Become(must(ForNode(fresh, "a")))
	if err := handshake(client, anyClient, node, "a"); err != nil {
		t.Error(err)
	}
	ousted := must(ForClient(old)).TLS(nil)
	ousted.RootCAs = client.RootCAs
	wantError(t, handshake(ousted, anyClient, node, "a"), "unknown authority")
}

func TestNamedFilesAreCheckedOnLoading(t *testing.T) {
	dir := issue(t, "a").Dir
	files := Files{CA: caPair(dir).cert, Cert: nodePair(dir, "a").cert, Key: nodePair(dir, "a").key}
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
