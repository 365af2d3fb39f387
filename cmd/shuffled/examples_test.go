//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

var (
	// invocation matches a line of shell that runs shuffled, and synopsis one that only shows how to.
	invocation = regexp.MustCompile(`(^|\| )(shuffled|go run \./cmd/shuffled) [a-z]`)
	synopsis   = regexp.MustCompile(`\[[A-Z]+[A-Z.]*\]| CONFIG\b`)
	needsNodes = regexp.MustCompile(`shuffled (?:send|receive|status|jobs|drain) (\S+)`)
	servedNode = regexp.MustCompile(`^shuffled serve .*--node (\w+)`)
	endless    = regexp.MustCompile(`tail -F|--watch`)
	otherTools = regexp.MustCompile(`\b(jq|python3|xz)\b`)
	address    = regexp.MustCompile(`127\.0\.0\.1:\d+`)
)

// An example is a command, and what it prints if the page shows that.
type example struct{ command, output string }

// examplesIn finds the commands in a page's shell blocks, and its lines with this indent.
func examplesIn(page, indent string) (examples []example) {
	fence, shown := "", false
	for line := range strings.Lines(strings.ReplaceAll(page, "\\\n", "")) {
		text, indented := strings.CutPrefix(strings.TrimSuffix(line, "\n"), indent)
		command, prompted := strings.CutPrefix(strings.TrimSpace(text), "$ ")
		switch {
		case strings.HasPrefix(line, "```") && fence == "":
			fence, shown = text, false
		case strings.HasPrefix(line, "```"):
			fence = ""
		case (fence == "```sh" || fence == "" && indented) && invocation.MatchString(command) && !synopsis.MatchString(command):
			examples, shown = append(examples, example{command: command}), prompted
		case shown && (indented || text == ""):
			examples[len(examples)-1].output += text + "\n"
		default:
			shown = false
		}
	}
	return examples
}

// exampleFiles makes a folder with the files that examples name. The configs are
// the examples' own, on spare ports.
func exampleFiles(t *testing.T) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("../../examples/deploy")))
	onSparePorts := func(path ...string) string {
		return address.ReplaceAllStringFunc(fileText(t, path...), func(string) string { return spareAddr() })
	}
	config := onSparePorts(dir, "shuffled.yaml")
	table := "user_id,time\n" + numbered("u%[1]d,%[1]d", 1, 20)
	for name, text := range map[string]string{
		"shuffled.yaml": config, "nodes.yaml": config, "LICENSE": fileText(t, "../../LICENSE"),
		"standing.yaml": onSparePorts("../../examples/cameras/standing.yaml"),
		"access.log":    numbered("GET /%d 200 512", 1, 200) + "GET /gone 404 0\n", "events.jsonl": numbered(`{"id": %d}`, 1, 20),
		"events.csv": table, "east.csv": table, "west.csv": table, "ids.txt": numbered("%d", 1, 20), "urls.txt": numbered("/page/%d", 1, 20),
		"fetch.py": "import sys\nfor line in sys.stdin: print(len(line))\n",
	} {
		putFile(t, dir, name, text)
	}
	cat, err := exec.LookPath("cat")
	check(t, err)
	check(t, os.Symlink(cat, filepath.Join(dir, "lookup")))
	return dir
}

// shell starts a command in a process group of its own, with shuffled on its path.
func shell(t *testing.T, dir, command string) *child {
	bash, err := exec.LookPath("bash")
	check(t, err)
	c, bin := prepare(t, dir), t.TempDir()
	check(t, os.Symlink(c.cmd.Path, filepath.Join(bin, "shuffled")))
	c.cmd.Path, c.cmd.Args = bash, []string{"bash", "-o", "pipefail", "-c", strings.ReplaceAll(command, "go run ./cmd/shuffled", "shuffled")}
	c.cmd.Env = append(c.cmd.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	c.cmd.SysProcAttr, c.cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, patience
	c.start().feed("")
	t.Cleanup(func() {
		select {
		case <-c.exited:
		default:
			_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL) // it may just have exited
		}
	})
	return c
}

// runExamples runs the examples of one page in turn, as its reader would.
func runExamples(t *testing.T, examples []example) {
	dir, served := exampleFiles(t), map[string]bool{}
	serve := func(node, command string) {
		if !served[node] {
			c := shell(t, dir, command)
			c.await(c.stderr, `"ready"`, 1)
			served[node] = true
		}
	}
	var jobs []*child
	for _, e := range examples {
		tools := otherTools.FindAllString(e.command, -1)
		if strings.Contains(e.command, " enrich") {
			tools = append(tools, "python3")
		}
		if slices.ContainsFunc(tools, func(tool string) bool { _, err := exec.LookPath(tool); return err != nil }) {
			t.Logf("not run, for want of one of %q: %s", tools, e.command)
			continue
		}
		if m := needsNodes.FindStringSubmatch(e.command); m != nil {
			serve("a", "shuffled serve "+m[1]+" --node a")
			serve("b", "shuffled serve "+m[1]+" --node b")
		}
		command, background := strings.CutSuffix(e.command, " &")
		if m := servedNode.FindStringSubmatch(command); m != nil {
			serve(m[1], command)
			continue
		}
		switch c := shell(t, dir, command); {
		case strings.HasPrefix(command, "shuffled receive"): // it stays for those that follow
			shell(t, dir, "echo first | shuffled send standing.yaml frames").exits(0)
			c.await(c.stdout, "first\n", 1)
		case background:
			jobs = append(jobs, c)
		case endless.MatchString(command):
			c.await(c.stdout, "\n", 1)
			check(t, syscall.Kill(-c.cmd.Process.Pid, syscall.SIGINT))
			<-c.exited
		default:
			if said := c.exits(0).stderr.String(); strings.Contains(said, "warning") {
				t.Errorf("%s warns:\n%s", command, said)
			}
			if e.output != "" {
				sameText(t, strings.TrimSpace(c.stdout.String()), strings.TrimSpace(e.output))
			}
		}
	}
	for _, c := range jobs {
		c.exits(0)
	}
}

func TestExamplesInHelp(t *testing.T) {
	t.Parallel()
	for _, cmd := range newRootCommand().Commands() {
		t.Run(cmd.Name(), func(t *testing.T) {
			t.Parallel()
			examples := examplesIn(cmd.Example, "  ")
			if want := len(strings.Split(cmd.Example, "\n")); len(examples) != want {
				t.Fatalf("found %d examples in %d lines", len(examples), want)
			}
			runExamples(t, examples)
		})
	}
}

// The recipes need more than files, and are left to tests of their own.
func TestExamplesInTheDocs(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../../docs/*.md")
	check(t, err)
	found := 0
	for _, page := range append(pages, "../../README.md") {
		if examples := examplesIn(fileText(t, page), "    "); len(examples) > 0 && filepath.Base(page) != "recipes.md" {
			found += len(examples)
			t.Run(filepath.Base(page), func(t *testing.T) {
				t.Parallel()
				runExamples(t, examples)
			})
		}
	}
	if found < 15 {
		t.Errorf("only %d examples were found", found)
	}
}
