package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/shuffled/shuffled/"

// stack lists what each package of the stack may import from this module, by their
// names within transport/internal. Every other package is a user of the stack.
var stack = map[string][]string{
	"codec":     nil,
	"framing":   nil,
	"watermark": nil,
	"credit":    {"internal/fifo"},
	"buffer":    {"internal/checked", "internal/huge"},
	"wire":      {"codec", "credit"},
	"fault":     {"wire"},
	"work":      {"internal/fifo"},
	"memory":    {"buffer", "internal/checked", "internal/huge", "work"},
	"stream":    {"watermark", "codec", "fault", "internal/fifo", "memory", "wire", "work"},
	"queue":     {"credit", "internal/fifo", "framing", "memory", "wire", "work"},
	"balance":   {"buffer", "fault", "framing", "memory", "queue", "wire", "work"},
	"align":     {"fault", "wire"},
	"send":      {"align", "balance", "buffer", "credit", "internal/checked", "codec", "fault", "internal/fifo", "framing", "memory", "queue", "stream", "wire", "work"},
	"recv":      {"align", "buffer", "credit", "internal/checked", "codec", "fault", "internal/fifo", "framing", "memory", "stream", "wire", "work"},
	"store":     {"fault", "framing"},
	"disk":      {"align", "balance", "buffer", "fault", "internal/fifo", "framing", "memory", "queue", "send", "store", "wire", "work"},
	"registry":  {"align", "buffer", "fault", "internal/fifo", "recv", "send", "work"},
	"node":      {"buffer", "disk", "fault", "memory", "recv", "registry", "send", "stream", "wire", "work"},
	"eventloop": {"stream", "work"},
	"replay":    {"buffer", "codec", "disk", "fault", "internal/fifo", "node", "recv", "send", "store", "wire", "work"},
	"netconn":   {"stream"},
	"transport": {
		"align", "registry", "balance", "buffer", "credit", "watermark", "codec", "disk", "eventloop", "fault", "framing", "memory", "netconn", "node", "recv",
		"replay", "send", "store", "stream", "wire", "work", "internal/logqueue",
	},
	"router": {"transport", "internal/hotkeys"},
}

// Only drivers and their users do I/O. The rest of the stack is handed bytes and time.
var (
	drivers = []string{"buffer", "eventloop", "netconn", "store", "transport", "router"}
	impure  = []string{"net", "os", "syscall", "context", "crypto/tls", "math/rand/v2", "github.com/panjf2000/gnet/v2"}
)

const core = "transport/internal/"

// testSupport may reach into the stack, and only tests may import it.
var testSupport = []string{
	"transport/internal/sim", "transport/internal/faultfs", "internal/testkit/testnet", "internal/testkit/browser",
	"internal/testkit/relay", "transport/transporttest",
}

func forbidden(from, imported string) bool {
	to, ours := strings.CutPrefix(imported, module)
	allowed, inStack := stack[strings.TrimPrefix(from, core)]
	switch {
	case !ours:
		return inStack && !slices.Contains(drivers, strings.TrimPrefix(from, core)) && slices.Contains(impure, imported)
	case slices.Contains(testSupport, from):
		return false
	case inStack:
		return !slices.Contains(allowed, strings.TrimPrefix(to, core))
	case strings.HasPrefix(from, "examples/"):
		return strings.HasPrefix(to, "internal/")
	}
	return strings.HasPrefix(to, core) || slices.Contains(testSupport, to)
}

func TestRulesCatchWhatTheyShould(t *testing.T) {
	for _, bad := range [][2]string{
		{"transport", module + "router"},
		{core + "stream", "net"},
		{core + "recv", module + core + "send"},
		{"router", module + "transport/internal/wire"},
		{"loadtest", module + core + "stream"},
		{"examples/wordcount", module + "internal/yamlfile"},
	} {
		if !forbidden(bad[0], bad[1]) {
			t.Errorf("%s may import %s", bad[0], bad[1])
		}
	}
}

func TestImportsPointOneWay(t *testing.T) {
	const root = "../../.."
	seen := map[string]bool{}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from := strings.TrimPrefix(filepath.ToSlash(filepath.Dir(path)), root+"/")
		seen[strings.TrimPrefix(from, core)] = true
		for _, spec := range file.Imports {
			if imported, _ := strconv.Unquote(spec.Path.Value); forbidden(from, imported) {
				t.Errorf("%s imports %s", path, imported)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for name := range stack {
		if !seen[name] {
			t.Errorf("the rules name %s, which does not exist", name)
		}
	}
}
