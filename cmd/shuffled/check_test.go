package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func configToCheck(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCheckPrintsEachNodesMemory(t *testing.T) {
	out, err := outputOf(newCheckCommand(), configToCheck(t, `
memory: 256MiB
nodes: {a: {addr: "127.0.0.1:7401"}, b: {addr: "127.0.0.1:7402"}}
exchanges: {users: {route: key, dir: parts, workers: {a: 8, b: 1}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{`users +key +0-7 on a, 8 on b`, `a +127.0.0.1:7401 +8 +\d+KiB +256MiB +\d+MiB`, `b +127.0.0.1:7402 +1 +\d+KiB +256MiB +\d+MiB`} {
		if !regexp.MustCompile("(?m)^" + row + "$").MatchString(out) {
			t.Errorf("no row matches %s in\n%s", row, out)
		}
	}
}

func TestCheckRefusesWithTheLine(t *testing.T) {
	const node = "nodes:\n  a: {addr: \"127.0.0.1:7401\"}\n"
	for text, cause := range map[string]string{
		node + "memroy: 1GiB":                        `c.yaml:3`,
		node + "exchanges: {x: {worker: {a: 1}}}":    `"workers"`,
		node + "memory: 64KiB":                       "c.yaml:3",
		"nodes:\n  a: {addr: \"node.example:7401\"}": "insecure: true",
	} {
		wantRefusal(t, newCheckCommand(), configToCheck(t, text), cause)
	}
}

func TestCheckWarnsOfWhatThisMachineLacks(t *testing.T) {
	path := configToCheck(t, `
tls: {dir: certs}
nodes: {a: {addr: "127.0.0.1:7401"}}
exchanges: {here: {exec: [./present], workers: {a: 1}}, there: {exec: [./absent], workers: {a: 1}}}`)
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), "present"), nil, 0o700); err != nil {
		t.Fatal(err)
	}
	var warnings strings.Builder
	cmd := newCheckCommand()
	cmd.SetArgs([]string{path})
	cmd.SetOut(io.Discard)
	cmd.SetErr(&warnings)
	err := cmd.Execute()
	if got := warnings.String(); err != nil || strings.Count(got, "warning:") != 2 || !strings.Contains(got, "ca.crt") || !strings.Contains(got, "absent") {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestExampleConfigsNeedTheMemoryThatIsShown(t *testing.T) {
	for _, c := range []struct{ config, page, shown string }{
		{"shuffled.yaml", "docs/operations.md", `(NODE +ADDRESS +WORKERS.*\na .*\nb .*)`},
		{"cluster.yaml", "examples/deploy/statefulset.yaml", `GOMEMLIMIT, value:( \w+)`},
	} {
		out, err := outputOf(newCheckCommand(), filepath.Join("../../examples/deploy", c.config))
		if err != nil {
			t.Fatal(err)
		}
		page, err := os.ReadFile(filepath.Join("../..", c.page))
		if err != nil {
			t.Fatal(err)
		}
		m := regexp.MustCompile(c.shown).FindSubmatch(page)
		if m == nil || !strings.Contains(out, string(m[1])+"\n") {
			t.Errorf("%s shows %q, but check prints\n%s", c.page, m, out)
		}
	}
}
