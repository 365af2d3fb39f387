//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// recipe prepares the first shell block under a heading of the recipes to be run in dir,
// with some texts replaced by others.
func recipe(t *testing.T, dir, heading string, replace ...string) *child {
	t.Helper()
	_, section, _ := strings.Cut(fileText(t, "../../docs/recipes.md"), "\n## "+heading+"\n")
	_, block, _ := strings.Cut(section, "```sh\n")
	script, _, found := strings.Cut(block, "```")
	if !found {
		t.Fatalf("there is no recipe for %q", heading)
	}
	c, bin := prepare(t, dir), t.TempDir()
	check(t, os.Symlink(c.cmd.Path, filepath.Join(bin, "shuffled")))
	c.cmd.Path, c.cmd.Args = "/bin/sh", []string{"sh", "-ec", strings.NewReplacer(replace...).Replace(script)}
	c.cmd.Env = append(c.cmd.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	return c
}

func TestRecipeForAFlakyService(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("the recipe needs curl")
	}
	var called sync.Map
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := path.Base(r.URL.Path)
		_, again := called.LoadOrStore(id, nil)
		switch {
		case id == "13", strings.HasSuffix(id, "7") && !again:
			w.WriteHeader(http.StatusServiceUnavailable)
		case id == "20" && !again:
			<-r.Context().Done()
		default:
			fmt.Fprint(w, "item ", id)
		}
	}))
	t.Cleanup(service.Close)
	dir := t.TempDir()
	putFile(t, dir, "ids.txt", numbered("%d", 1, 40))
	c := recipe(t, dir, "A million calls to a flaky service", "-j 32", "-j 4", "timeout 30s", "timeout 2s", "delay 5s", "delay 10ms")
	c.cmd.Env = append(c.cmd.Env, "SERVICE="+service.URL, "no_proxy=*")
	c.start().exits(3, "timeout").balances(39, 1)
	sameLines(t, fileText(t, dir, "items.tsv"), numbered("%[1]d\titem %[1]d", 1, 12)+numbered("%[1]d\titem %[1]d", 14, 40))
	sameText(t, fileText(t, dir, "failed.txt"), "13\n")
}

func TestRecipeForAJobThatDies(t *testing.T) {
	t.Parallel()
	const heading = "A ten-hour job that dies in the ninth"
	dir := t.TempDir()
	putFile(t, dir, "reviews.csv", "id,text\n"+numbered("%d,fine", 1, 100))
	score := "#!/bin/sh\n" + `while read -r row; do case $row in 90,*) [ -e go ] || { echo stuck >&2; sleep 600; };; esac; echo "$row,score"; done`
	check(t, exec.Command("sh", "-c", `printf %s "$1" >"$2"; chmod +x "$2"`, "sh", score, filepath.Join(dir, "score")).Run())
	c := recipe(t, dir, heading, "shuffled run", "exec shuffled run").start()
	c.await(c.stderr, "stuck", 1)
	c.signal(syscall.SIGTERM)
	c.exits(130)
	wantFiles(t, dir, ".scored.csv.journal", ".scored.csv.partial", "bad.csv", "reviews.csv", "score")

	putFile(t, dir, "go", "")
	recipe(t, dir, heading).start().exits(0, "going on from").balances(100, 0)
	sameText(t, fileText(t, dir, "scored.csv"), "id,text,score\n"+numbered("%d,fine,score", 1, 100))
}
