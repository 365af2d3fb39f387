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

// stack lists what each package of the stack may import from this module. Every
// other package is a user of the stack.
var stack = map[string][]string{
	"internal/core/checked":   nil,
	"internal/core/fifo":      nil,
	"internal/core/codec":     nil,
	"internal/core/framing":   nil,
	"watermark":               nil,
	"credit":                  nil,
	"buffer":                  {"internal/core/checked"},
	"internal/core/wire":      {"internal/core/codec"},
	"internal/core/link":      {"buffer", "credit", "watermark", "internal/core/checked", "internal/core/codec", "internal/core/fifo", "internal/core/framing", "internal/core/wire"},
	"internal/core/eventloop": {"internal/core/link"},
	"internal/core/netconn":   {"internal/core/link"},
	"transport": {
		"buffer", "credit", "watermark", "internal/core/codec", "internal/core/framing", "internal/core/wire",
		"internal/core/link", "internal/core/eventloop", "internal/core/netconn",
	},
	"router": {"transport", "internal/hotkeys"},
}

// pure packages are handed bytes and time, so they have no use for these.
var (
	pure   = []string{"credit", "watermark", "internal/core/wire", "internal/core/framing", "internal/core/link"}
	impure = []string{"net", "os", "syscall", "context", "crypto/tls", "math/rand/v2", "github.com/panjf2000/gnet/v2"}
)

// testSupport may reach into the stack, and only tests may import it.
var testSupport = []string{"internal/testkit/sim", "internal/testkit/testnet", "internal/testkit/released", "internal/testkit/browser"}

func forbidden(from, imported string) bool {
	to, ours := strings.CutPrefix(imported, module)
	allowed, inStack := stack[from]
	switch {
	case !ours:
		return slices.Contains(pure, from) && slices.Contains(impure, imported)
	case slices.Contains(testSupport, from):
		return false
	case inStack:
		return !slices.Contains(allowed, to)
	case strings.HasPrefix(from, "examples/"):
		return strings.HasPrefix(to, "internal/")
	}
	return strings.HasPrefix(to, "internal/core/") || slices.Contains(testSupport, to)
}

func TestRulesCatchWhatTheyShould(t *testing.T) {
	for _, bad := range [][2]string{
		{"transport", module + "router"},
		{"internal/core/link", "net"},
		{"router", module + "internal/core/wire"},
		{"loadtest", module + "internal/core/link"},
		{"examples/wordcount", module + "internal/cli/config"},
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
		seen[from] = true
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
