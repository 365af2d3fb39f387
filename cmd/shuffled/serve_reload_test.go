//go:build unix

package main

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAReloadIsForNewJobsOnly(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "exchanges: {e: {route: key, exec: [cat], workers: {a: 1}}, gone: {exec: [cat], workers: {a: 1}}}")
	f.up("a")
	keyed, orphan := newTrickle(f.send("e --job keyed"), "%d").flows(), newTrickle(f.send("gone"), "%d").flows()

	const grown = "exchanges: {e: {route: key, exec: [sed, s/^/new/], workers: {a: 1, b: 1}}}"
	f.configure("nodes.yaml", "a b", "memory: 128MiB\n"+grown)
	f.reload("a", `"reloaded"`)
	f.running["a"].await(f.running["a"].stderr, `"settings":"memory"`, 1)
	if j := f.survey().Jobs[0]; j.Name != "keyed" || strings.Contains(j.Verdict.Reason, "down") {
		t.Errorf("a job that began without node b has %+v", j)
	}
	f.answers("a", "/metrics", 200, `shuffled_running_jobs{exchange="gone"} 1`)
	f.up("b")
	f.answers("a", "/status.json", 200, `"name":"b","addr":"`+f.addr("b")+`","state":"ready"`)

	for _, bad := range [][2]string{{"a b", "exchanges: ["}, {"b", ""}, {"a b", "tls: {dir: certs}"}, {"a b", "memory: 1GiB\nexchanges: {e: {workers: {a: 4000}}}"}} {
		f.configure("nodes.yaml", bad[0], bad[1])
		f.reload("a", "the old config stays")
	}
	f.answers("a", "/metrics", 200, `shuffled_reloads_total{outcome="failed"} 4`)
	f.configure("nodes.yaml", "a b", grown)
	sameLines(t, f.send("e").feed(numbered("%d", 1, 20)).exits(0).stdout.String(), numbered("new%d", 1, 20))
	keyed.flows().finish()
	orphan.flows().finish()
}

// shorten signs a certificate of the folder certs anew, to expire at a time.
func (f *fleet) shorten(stem string, expires time.Time) {
	load := func(stem string) tls.Certificate {
		path := filepath.Join(f.dir, "certs", stem)
		cert, err := tls.LoadX509KeyPair(path+".crt", path+".key")
		check(f.t, err)
		return cert
	}
	ca, leaf := load("ca"), load(stem).Leaf
	leaf.NotAfter = expires
	der, err := x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, leaf.PublicKey, ca.PrivateKey)
	check(f.t, err)
	putFile(f.t, f.dir, "certs/"+stem+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

func TestACertificateExpiresAndIsRenewed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a b", "tls: {dir: certs}\n"+twoWays)
	f.command("certs", "").exits(0)
	soon := time.Now().Add(72 * time.Hour)
	f.shorten("node-b", soon)
	f.shorten("client", soon)
	f.up("a b")
	live := newTrickle(f.send("plain"), "%d").flows()

	f.command("check", "").exits(0, `node "b" expires on`, "the senders expires on")
	f.running["b"].await(f.running["b"].stderr, "certificate expires on", 1)
	if c := f.status(0); len(c.Warnings) != 2 || !strings.Contains(c.Warnings[0], "node b expires") {
		t.Errorf("status warns of %q", c.Warnings)
	}
	if got := f.metricOf("b", "shuffled_certificate_expiry_timestamp_seconds"); got != float64(soon.Unix()) {
		t.Errorf("the metric is %v, want %v", got, soon.Unix())
	}

	// A node takes up only a certificate that is still good when it looks.
	eventually(t, func() error {
		end := time.Now().Add(2 * time.Second)
		if f.shorten("node-b", end); f.metricOf("b", "shuffled_certificate_expiry_timestamp_seconds") != float64(end.Unix()) {
			return os.ErrDeadlineExceeded
		}
		return nil
	})
	f.answers("b", "/readyz", 503, "expired")
	without := newTrickle(f.send("acked"), "%d").flows()
	without.await(without.stderr, "expired", 1)

	f.command("certs", "--renew").exits(0)
	f.answers("b", "/readyz", 200, "ready")
	f.running["b"].await(f.running["b"].stderr, "job started", 2)
	if c := f.status(0); len(c.Warnings) > 0 {
		t.Errorf("status warns of %q", c.Warnings)
	}
	live.flows().finish()
	without.flows().finish()
}

func TestUnderRolesASenderCannotDrain(t *testing.T) {
	t.Parallel()
	const exchanges = "\nexchanges: {e: {workers: {a: 1}}}"
	f := newFleet(t, "a", "tls: {dir: certs}"+exchanges)
	f.command("certs", "").exits(0)
	f.up("a")
	f.configure("before.yaml", "a", "tls: {dir: certs}"+exchanges)
	f.configure("nodes.yaml", "a", "tls: {dir: certs, roles: true}"+exchanges)
	f.reload("a", `"reloaded"`)

	f.command("drain", "a").exits(2, "operator.crt")
	f.program("drain", "before.yaml", "a").exits(1, "only the operator's certificate")
	f.send("e").feed("x\n").exits(0).balances(1, 0)
	f.status(0)
	f.command("certs", "").exits(0)
	f.drain("a")
}

func TestALogThatNobodyReadsStopsNoRecord(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "exchanges: {e: {exec: [cat], workers: {a: 1}}}")
	unread, log, err := os.Pipe()
	check(t, err)
	defer unread.Close()
	a := prepare(t, f.dir, "serve", "nodes.yaml", "--node", "a")
	a.cmd.Stderr = log
	f.running["a"] = a.start()
	defer log.Close()
	live := newTrickle(f.send("e"), "%d").flows()
	go func() { _, _ = log.Write(make([]byte, 4<<20)) }() // it fills the pipe, and ends with the test
	_, err = io.CopyN(io.Discard, unread, 1<<20)
	check(t, err)
	f.answers("a", "/metrics", 200, "shuffled_log_dropped_lines_total 0")
	f.send("e").feed("x\n").exits(0).balances(1, 0)
	live.flows().finish()
	f.drain("a")
}
