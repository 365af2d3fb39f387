package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func load(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestVersion1StillOpens(t *testing.T) {
	got, err := Load("testdata/v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := filepath.Abs("testdata")
	want := &Config{
		Version: 1, Memory: 256 << 20, TLS: &TLS{Dir: filepath.Join(dir, "certs")}, Pprof: true, StartWait: 45 * time.Second, ReconnectWait: 30 * time.Second, Dir: dir,
		Nodes: map[string]*Node{
			"a": {Name: "a", Addr: "127.0.0.1:7401", Listen: "127.0.0.1:7401", Admin: "127.0.0.1:7501"},
			"b": {Name: "b", Addr: "b.example.com:7402", Listen: ":7412"},
		},
		Exchanges: map[string]*Exchange{
			"enrich": {
				Name: "enrich", Route: "load", Format: "jsonl", Exec: []string{"python3", "-u", "enrich.py", "--rate", "1.10"},
				Ack: "line", Prefetch: 8, KeepOrder: true, Retries: new(0), Compress: "s2", Rejects: filepath.Join(dir, "rejects.jsonl"),
				Workers: map[string]int{"a": 2, "b": 1}, WorkDir: dir,
			},
			"users": {
				Name: "users", Route: "key", Format: "csv", Delimiter: ";", NoHeader: true, SkipRows: 2,
				Key: "3", Hash: "flink", KeyType: "long", KeyGroups: 128, Compress: "none", Dir: filepath.Join(dir, "parts"), Force: true,
				Workers: map[string]int{"a": 2, "b": 2}, WorkDir: dir,
			},
		},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Config{})); diff != "" {
		t.Error(diff)
	}
}

func TestEveryKeyStillOpens(t *testing.T) {
	got, err := Load("testdata/v1-every-key.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := filepath.Abs("testdata")
	in := func(name string) string { return filepath.Join(dir, name) }
	two := map[string]int{"a": 2}
	want := &Config{
		Version: 1, Memory: 256 << 20, Insecure: true, Pprof: true, ShowStderr: true, StartWait: 45 * time.Second, ReconnectWait: 90 * time.Second, Dir: dir,
		TLS: &TLS{
			CA: in("ca.pem"), Cert: in("node.pem"), Key: in("node.key"), ClientCert: in("client.pem"), ClientKey: in("client.key"),
			Roles: true, OperatorCert: in("operator.pem"), OperatorKey: in("operator.key"),
		},
		Nodes: map[string]*Node{"a": {Name: "a", Addr: "127.0.0.1:7401", Listen: ":7411", Admin: "127.0.0.1:7501"}},
		Exchanges: map[string]*Exchange{
			"enrich": {
				Name: "enrich", Route: "load", Format: "jsonl", Exec: []string{"curl", "-d", "@-", "http://localhost/enrich?v=1.10"},
				Ack: "line", Prefetch: 8, KeepOrder: true, Retries: new(3), Timeout: 10 * time.Second, RetryDelay: 250 * time.Millisecond,
				MaxRejects: new(0), OKExit: ExitStatuses{0, 1}, Compress: "zstd", Rejects: in("rejects.jsonl"), Workers: two, WorkDir: dir,
			},
			"sessions": {
				Name: "sessions", Route: "key", Format: "csv", Delimiter: ";", Quoting: "backslash", NoHeader: true, SkipRows: 2,
				Key: "1", Hash: "flink", KeyType: "long", KeyGroups: 128, Sort: true, SortBy: "2", Spill: in("runs"),
				Compress: "none", Dir: in("parts"), Force: true, Workers: two, WorkDir: dir,
			},
			"users": {
				Name: "users", Route: "key", Table: in("table.json"), Exec: []string{"grep", "-v", "bot"}, OKExit: ExitStatuses{0, 1},
				Spill: "/var/spill", SpillLimit: 1 << 30, Compress: "none", Workers: two, WorkDir: dir,
			},
		},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Config{})); diff != "" {
		t.Error(diff)
	}
}

func TestDefaultsAndSubtasks(t *testing.T) {
	c, err := load(t, `
nodes: {n9: {addr: "localhost:1"}, n10: {addr: "[::1]:2"}, idle: {addr: "127.0.0.2:3"}}
exchanges: {e: {exec: [cat], ack: line, out-dir: /parts, workers: {n9: 1, n10: 2, idle: 0}}}`)
	if err != nil {
		t.Fatal(err)
	}
	e := c.Exchanges["e"]
	if c.Memory != 64<<20 || c.StartWait != 30*time.Second || c.TLS != nil || e.Route != RouteLoad || e.MaxRetries() != 2 || e.Dir != "/parts" {
		t.Errorf("got %+v with %+v", c, e)
	}
	if first, count := e.SubtasksOn("n9"); first != 2 || count != 1 || !slices.Equal(e.Subtasks(), []string{"n10", "n10", "n9"}) {
		t.Errorf("n9 has %d subtasks from %d, of %v", count, first, e.Subtasks())
	}
}

func TestFaultsGiveLineAndCause(t *testing.T) {
	const oneNode = "nodes:\n  a: {addr: \"127.0.0.1:1\"}\n"
	node := func(text string) string { return oneNode + "  " + text }
	exchange := func(text string) string { return oneNode + "exchanges:\n  e:\n    workers: {a: 2}\n    " + text }
	for text, want := range map[string]string{
		"version: 2\nnovelty: 1":                         "c.yaml:1: version: this release of shuffled reads version 1",
		"memory: 1GiB":                                   "at least one node",
		oneNode + "memory: 0":                            "c.yaml:3: memory: must be more than 0",
		oneNode + "tls:":                                 "c.yaml:3: tls: give dir",
		oneNode + "tls: {dir: a, ca: b}":                 "not both",
		node("b:"):                                       "c.yaml:3: nodes.b: addr is missing",
		node("b: {adr: x}"):                              `did you mean "addr"?`,
		node("b: {addr: 7401}"):                          "expected host:port",
		node(`b: {addr: "localhost:70000"}`):             "up to 65535",
		node(`b: {addr: "localhost:0"}`):                 "port 0",
		node(`b: {addr: "0.0.0.0:2"}`):                   "peers cannot dial",
		node(`b: {addr: "a b:2"}`):                       "neither a host name nor",
		node(`b: {addr: "127.0.0.1:1"}`):                 "already used by nodes.a.addr",
		node(`A: {addr: "127.0.0.1:2"}`):                 "only in case",
		node("../b: {}"):                                 "cannot be a name",
		node("b..c: {}"):                                 "must follow each dot",
		node("10.0.0.1: {}"):                             "put its IP address in addr",
		node("b.Client.shuffled: {}"):                    "are for senders",
		oneNode + "exchanges: {..: {}}":                  "cannot be a name",
		oneNode + "exchanges: {e: {}}":                   "at least one worker",
		oneNode + "exchanges: {e: {workers: {c: 1}}}":    `no node "c"; choose from a`,
		oneNode + "exchanges: {e: {workers: {a: -1}}}":   "cannot be -1",
		oneNode + "exchanges: {e: {workers: {a: 9999}}}": "cannot be 9999",
		exchange("route: lod"):                           `c.yaml:6: exchanges.e.route: unknown route "lod": use load,`,
		exchange("keep_order: true"):                     `did you mean "keep-order"?`,
		exchange("keep-order: true"):                     "c.yaml:6: exchanges.e.keep-order: keep-order needs ack line",
		exchange("force: true"):                          "force replaces the parts in dir",
		exchange("dir: a\n    out-dir: b"):               "c.yaml:7: exchanges.e.out-dir: this is another name for dir",
		exchange("workdir: /"):                           `unknown key "workdir"`,
		exchange("ok-exit: [0, x]"):                      "c.yaml:6: exchanges.e.ok-exit.1: expected a whole number",
		exchange("batch: 0"):                             "must be at least 1",
		exchange("prefetch: 0"):                          "must be at least 1",
		exchange("exec: []"):                             "the list is empty",
		exchange("exec: cat"):                            "expected a list",
		exchange("hash: kafka\n    key: id"):             "c.yaml:6: exchanges.e.hash: hash kafka needs key-groups",
		exchange("table: gone.json\n    key: id"):        "c.yaml:6: exchanges.e.table:",
	} {
		if _, err := load(t, text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestOnlyLoopbackIsServedInPlainByDefault(t *testing.T) {
	for _, addresses := range []string{
		`addr: "192.0.2.1:1"`, `addr: "localhost.example.com:1"`, `addr: "[2001:db8::1]:1"`,
		`addr: "127.0.0.1:1", listen: ":1"`, `addr: "127.0.0.1:1", admin: "0.0.0.0:2"`,
	} {
		nodes := "nodes: {a: {" + addresses + "}}\n"
		if _, err := load(t, nodes); !strings.Contains(fmt.Sprint(err), "insecure: true") {
			t.Errorf("%s: got %v", addresses, err)
		}
		for _, remedy := range []string{"insecure: true", "tls: {dir: certs}"} {
			if _, err := load(t, nodes+remedy); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestMachinesMayListenAlike(t *testing.T) {
	_, err := load(t, `
insecure: true
nodes:
  a: &same {addr: "a.example.com:1", listen: ":1", admin: "127.0.0.1:2"}
  b: {<<: *same, addr: "b.example.com:1"}`)
	if err != nil {
		t.Error(err)
	}
}

func TestValidateSpeaksOfFlags(t *testing.T) {
	cat := []string{"cat"}
	for want, e := range map[string]Exchange{
		"--key is for --route key":        {Key: "id", Route: RouteLoad},
		"--hash is for --route key":       {Hash: "flink"},
		"--batch needs --ack line":        {Batch: 2, Exec: cat},
		"its --batch of 8":                {Batch: 8, Prefetch: 4, Ack: AckLine, Exec: cat},
		"--prefetch needs --ack line":     {Prefetch: 1, Exec: cat},
		"--retries needs --ack line":      {Retries: new(0), Exec: cat},
		"--retries cannot be negative":    {Retries: new(-1)},
		"--retries is for --route load":   {Retries: new(1), Ack: AckLine, Exec: cat, Key: "1"},
		"--ack line needs a command":      {Ack: AckLine},
		"--route broadcast gives one per": {KeepOrder: true, Ack: AckLine, Exec: cat, Route: RouteBroadcast},
		"--out-dir writes a file per":     {KeepOrder: true, Ack: AckLine, Exec: cat, Dir: "d"},
		`unknown --compress "gzip"`:       {Compress: "gzip"},
		"cannot be a delimiter":           {Delimiter: "::"},
		"--delimiter and --no-header are": {Format: "jsonl", NoHeader: true},
		"the key of a line is the number": {Format: "lines", Key: "id"},
		"the command's name is empty":     {Exec: []string{""}},
	} {
		if err := e.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
