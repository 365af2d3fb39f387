// Workload runs one node's part of some exchanges that use every feature of package
// transport, and checks each record and event as it arrives. It uses only the first release's
// API, so that its tests can build it against that release and run it beside today's code.
//
// It talks to its test in lines of JSON: it reads a setup, says when its channels are open,
// waits for the word to go, writes its result, and closes its node when its input ends.
package main

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// A setup is all that a node is told.
type setup struct {
	Plan         plan
	Name, Listen string
	Peers        map[string]string
	Patience     time.Duration

	// For TLS: the node's own certificate and key, and the one that it trusts.
	Certificate, Trusted []byte
	Key                  ed25519.PrivateKey
}

func main() {
	if err := serve(os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func serve(stdin io.Reader, stdout io.Writer) error {
	var s setup
	hear, say := json.NewDecoder(stdin), json.NewEncoder(stdout)
	if err := hear.Decode(&s); err != nil {
		return err
	}
	cfg := transport.Config{Name: s.Name, Listen: s.Listen, Peers: s.Peers}
	if s.Plan.tune(&cfg); s.Certificate != nil {
		trusted, err := x509.ParseCertificate(s.Trusted)
		if err != nil {
			return err
		}
		cfg.TLS = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{s.Certificate}, PrivateKey: s.Key}}}
		cfg.TLS.RootCAs.AddCert(trusted)
	}
	node, err := transport.NewNode(cfg)
	if err != nil {
		return err
	}
	defer node.Close()
	ctx, cancel := context.WithTimeout(context.Background(), s.Patience)
	defer cancel()
	for peer := range s.Peers { // it cannot dial
		if err := node.Connect(ctx, peer); err != nil {
			return err
		}
	}
	j, err := start(ctx, node, &s.Plan, func() {})
	if err != nil {
		return err
	}
	j.awaitOpen()
	var word string
	if err := errors.Join(say.Encode("open"), hear.Decode(&word)); err != nil {
		return err
	}
	j.letGo()
	if err := say.Encode(j.wait()); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, stdin)
	return errors.Join(err, node.Close())
}
