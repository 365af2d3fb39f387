package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRolesGoWithEitherWayOfNamingCertificates(t *testing.T) {
	const files = "ca: ca.crt, cert: a.crt, key: a.key"
	for tls, want := range map[string]string{
		"dir: certs, roles: true":                                  "<nil>",
		files + ", roles: true":                                    "<nil>",
		files + ", roles: true, operator-cert: o, operator-key: k": "<nil>",
		files + ", roles: true, operator-cert: o":                  "go together",
		files + ", operator-cert: o, operator-key: k":              "without roles",
		"dir: certs, roles: true, operator-cert: o":                "not both",
	} {
		path := filepath.Join(t.TempDir(), "c.yaml")
		if err := os.WriteFile(path, []byte(`{tls: {`+tls+`}, nodes: {a: {addr: "127.0.0.1:1"}}}`), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", tls, err, want)
		}
	}
}
