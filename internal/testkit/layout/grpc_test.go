package layout

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheLibraryLinksNeitherGRPCNorPrometheus(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", module+"transport", module+"router").Output()
	if err != nil || !strings.Contains(string(out), "gnet") {
		t.Fatalf("go list printed %q: %v", out, err)
	}
	for imported := range strings.Lines(string(out)) {
		if strings.HasPrefix(imported, "google.golang.org/") || strings.HasPrefix(imported, "github.com/prometheus/") {
			t.Errorf("the library links %s", imported)
		}
	}
}
