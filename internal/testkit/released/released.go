// Package released builds programs against the first release, taken from the
// repository's history, so that tests can run today's code beside it.
package released

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Commit is the first release.
const Commit = "e5d8c23"

// Build compiles the main package at dir, such as "cmd/shuffled", as it was in
// the release, and returns the program's path.
func Build(t testing.TB, dir string) string {
	t.Helper()
	return compile(t, checkout(t), dir)
}

// BuildAgainst compiles today's main package at dir against the released library.
// The package must import only public packages of this module.
func BuildAgainst(t testing.TB, dir string) string {
	t.Helper()
	tree := checkout(t)
	if err := os.CopyFS(filepath.Join(tree, dir), os.DirFS(filepath.Join(root(t), dir))); err != nil {
		t.Fatal(err)
	}
	return compile(t, tree, dir)
}

func root(t testing.TB) string { return run(t, "", "git", "rev-parse", "--show-toplevel") }

// checkout fails, and does not skip, in a clone without history: a promise that
// goes untested is not kept.
func checkout(t testing.TB) string {
	tree := t.TempDir()
	archive := filepath.Join(tree, "release.tar")
	run(t, root(t), "git", "archive", "--output", archive, Commit)
	run(t, tree, "tar", "-xf", archive)
	return tree
}

// compiling lets the second of two tests find the first one's work in the build cache.
var compiling sync.Mutex

// compile trims paths, which lets the build cache serve every checkout.
func compile(t testing.TB, tree, dir string) string {
	compiling.Lock()
	defer compiling.Unlock()
	program := filepath.Join(t.TempDir(), filepath.Base(dir))
	run(t, tree, "go", "build", "-trimpath", "-buildvcs=false", "-o", program, "./"+dir)
	return program
}

func run(t testing.TB, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("building commit %s, which needs the repository's whole history: %s: %v\n%s", Commit, cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}
