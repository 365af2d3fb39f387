package main

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/internal/certs"
)

func TestCertsWritesWhatTheConfigLoads(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("c.yaml", []byte(`{tls: {dir: certs}, nodes: {a: {addr: "127.0.0.1:7401"}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	run := func(args ...string) (string, error) {
		var out strings.Builder
		cmd := newCertsCommand()
		cmd.SetArgs(args)
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		err := cmd.Execute()
		return out.String(), err
	}
	if out, err := run("c.yaml", "--out", "certs"); err != nil || strings.Count(out, "wrote ") != 3 {
		t.Fatalf("the first run printed %q: %v", out, err)
	}
	if out, err := run("c.yaml"); err != nil || strings.Count(out, "kept ") != 3 {
		t.Errorf("the second run printed %q: %v", out, err)
	}
	if _, err := run("gone.yaml", "--out", "certs"); !errors.As(err, new(config.UsageError)) {
		t.Errorf("a missing config gives %v, which is no usage error", err)
	}

	cfg, err := config.Load("c.yaml")
	if err != nil {
		t.Fatal(err)
	}
	_, nodeErr := certs.ForNode(cfg.TLS, "a")
	_, clientErr := certs.ForClient(cfg.TLS)
	if err := errors.Join(nodeErr, clientErr); err != nil {
		t.Error(err)
	}
}
