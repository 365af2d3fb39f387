//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// runIn starts shuffled run with flags that have no blanks, and a shell script as the worker.
func runIn(t *testing.T, dir, flags, script string) *child {
	t.Helper()
	args := append([]string{"run"}, strings.Fields(flags)...)
	if script != "" {
		args = append(args, "--", "sh", "-c", script)
	}
	return spawn(t, dir, args...)
}

const tagLines = `sed "s/^/$SHUFFLED_SUBTASK /"`

func TestRunDeliversEveryRecordOnce(t *testing.T) {
	t.Parallel()
	input := numbered("record %d", 1, 5000) + "\n" + strings.Repeat("long", 100_000) + "\n\xff\r\nlast"
	for _, flags := range []string{
		"", "--route rebalance", "--key 2", "--nodes 3 --compress s2", "--nodes 2 --route key --compress zstd",
		"--ack line", "--ack line --nodes 2 --key 2", "--memory 576KiB",
	} {
		c := runIn(t, "", "-j 4 "+flags, "cat").feed(input).exits(0)
		sameLines(t, c.stdout.String(), input+"\n")
		c.balances(5004, 0)
	}
}

func TestRunRoutes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "a", "a1\na2\n")
	putFile(t, dir, "b", "b1\nb2\n")
	for flags, want := range map[string]string{
		"-j 2 --route rebalance": "0 a1\n1 a2\n0 b1\n1 b2\n",
		"-j 2 --route forward":   "0 a1\n0 a2\n1 b1\n1 b2\n",
		"-j 4 --route rescale":   "0 a1\n1 a2\n3 b1\n2 b2\n",
		"-j 1 --route rescale":   "0 a1\n0 a2\n0 b1\n0 b2\n",
		"-j 2 --route broadcast": "0 a1\n0 a2\n0 b1\n0 b2\n1 a1\n1 a2\n1 b1\n1 b2\n",

		"-j 2 --route load-rescale --nodes 2": "0 a1\n0 a2\n1 b1\n1 b2\n",
		"-j 2 --route broadcast --ack line":   "0 a1\n0 a2\n0 b1\n0 b2\n1 a1\n1 a2\n1 b1\n1 b2\n",
	} {
		c := runIn(t, dir, flags+" a b", tagLines).exits(0)
		sameLines(t, c.stdout.String(), want)
		c.balances(4, 0)
	}
	c := runIn(t, dir, "-j 4 --route load-rescale --ack line --keep-order b a", "cat").exits(0)
	sameText(t, c.stdout.String(), "b1\nb2\na1\na2\n")
}

func TestRunPlacesKeysAsWhereSays(t *testing.T) {
	t.Parallel()
	keys := strings.Fields(numbered("%d", 1, 50))
	const hash = "-j 3 --hash flink --key-type long"
	placed := spawn(t, "", append(strings.Fields("where "+hash), keys...)...).exits(0)
	var want string
	for line := range strings.Lines(placed.stdout.String()) {
		f := strings.Fields(line)
		want += fmt.Sprintf("%s {\"u\":{\"id\":%s}}\n", f[2], f[0])
	}
	c := runIn(t, "", hash+" --format jsonl --key u.id", tagLines).feed(numbered(`{"u":{"id":%d}}`, 1, 50)).exits(0)
	sameLines(t, c.stdout.String(), want)
}

func TestRunSpreadsAShortInput(t *testing.T) {
	t.Parallel()
	// No worker goes past its first record until all have had one.
	const meet = `read x; touch $SHUFFLED_SUBTASK; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.01; done; echo $x; cat`
	input := numbered("%d", 1, 100)
	sameLines(t, runIn(t, t.TempDir(), "-j 3", meet).feed(input).exits(0).stdout.String(), input)
}

func TestRunPassesALoneLineAndStandardErrorAtOnce(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"", "--route key", "--ack line --keep-order"} {
		c := runIn(t, "", "-j 1 "+flags, `echo "of $SHUFFLED_SUBTASKS" >&2; cat`)
		c.write("lone\n")
		c.await(c.stdout, "lone\n", 1)
		c.await(c.stderr, "[worker 0] of 1\n", 1)
		c.feed("").exits(0).balances(1, 0)
	}
}

func TestRunTables(t *testing.T) {
	t.Parallel()
	const header, rows = "id,note\n", "1,\"two\nlines\"\n2,plain\n3,\"a \"\"quote\"\"\"\n"
	c := runIn(t, "", "-j 3 --format csv --ack line --keep-order", "cat").feed(header + rows).exits(0)
	sameText(t, c.stdout.String(), header+rows)
	c.balances(3, 0)
	sameText(t, runIn(t, "", "-j 1 --format csv", "").feed(header+rows).exits(0).stdout.String(), header+rows)
	sameText(t, runIn(t, "", "-j 3 --format csv", "").feed(header).exits(0).stdout.String(), header)
	sameText(t, runIn(t, "", "-j 3 --format csv", "cat").feed(header).exits(0).stdout.String(), header)
}

func TestRunWritesParts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	out := filepath.Join(dir, "out")
	putFile(t, dir, "in.csv", "n\n"+numbered("%d", 1, 4))
	runIn(t, dir, "-j 3 --nodes 2 --route rebalance --out-dir out in.csv", "").exits(0).balances(4, 0)
	three := []string{"_SUCCESS", "part-00000.csv", "part-00001.csv", "part-00002.csv"}
	wantFiles(t, out, three...)

	runIn(t, dir, "-j 1 --out-dir out in.csv", "").exits(2, "--force")
	runIn(t, dir, "-j 1 --out-dir out --force in.csv", "cat; exit 1").exits(1)
	wantFiles(t, out, three...)
	sameText(t, fileText(t, out, "part-00000.csv"), "n\n1\n4\n")

	runIn(t, dir, "-j 1 --out-dir out --force --ack line in.csv", "sed s/^/x/").exits(0).balances(4, 0)
	wantFiles(t, out, "_SUCCESS", "part-00000.csv")
	sameText(t, fileText(t, out, "part-00000.csv"), "xn\nx1\nx2\nx3\nx4\n")
}

func TestRunFailsWhenAPartCannotGrow(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := prepare(t, dir, "run", "-j", "2", "--out-dir", "out")
	c.cmd.Path, c.cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 8; exec "$@"`, "sh"}, c.cmd.Args...)
	c.start().feed(numbered("%d", 1, 50_000)).exits(1, "too large")
	wantFiles(t, filepath.Join(dir, "out"))
}

func TestRunFailures(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "in", numbered("%d", 1, 50_000))
	putFile(t, dir, "one", "1\n")
	putFile(t, dir, "t.csv", "a,b\n1,2\n")
	for _, c := range []struct {
		flags, script string
		status        int
		says          string
	}{
		{"absent", "", 1, "absent"},
		{"-j 1 in", "cat; exit 7", 1, "worker 0 (sh): exit status 7"},
		{"-j 1 in", "kill -9 $$", 1, "killed"},
		{"in", "head -1", 1, "without reading all of its input"},
		{"one", "true", 1, "without reading all of its input"},
		{"in -- ./absent", "", 1, "cannot start"},
		{"--key c t.csv", "", 2, `"a", "b"`},
		{"-j 4 --memory 544KiB in", "", 2, "576KiB"},
		{"-j 3 --route forward in one", "", 2, "2 of those and 3 workers"},
		{"--rejects in in", "", 2, "also an input"},
		{"--keep-order in", "cat", 2, "--ack line"},
		{"--ack line --prefetch 0 in", "cat", 2, "at least 1"},
		{"-j 0 in", "", 2, "at least 1"},
		{"in --", "", 2, "command"},
	} {
		child := runIn(t, dir, c.flags, c.script).exits(c.status, c.says)
		if has := summaryLine.MatchString(child.stderr.String()); has != (c.status == 1) {
			t.Errorf("%s: a summary is there: %v", c.flags, has)
		}
	}
}

func TestRunRejectsMalformedRecords(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "in.jsonl", "{\"k\":1}\n{oops\n{\"k\":\"x\"}\n{\"k\":2}\n")
	const flags = "--key k --hash flink --key-type int in.jsonl"
	runIn(t, dir, flags, "").exits(1, "in.jsonl:2")
	c := runIn(t, dir, flags+" --rejects bad --ack line --keep-order", "cat").exits(3, "in.jsonl:2", "in.jsonl:3")
	c.balances(2, 2)
	sameText(t, c.stdout.String(), "{\"k\":1}\n{\"k\":2}\n")
	sameText(t, fileText(t, dir, "bad"), "{oops\n{\"k\":\"x\"}\n")
}

func TestRunLeavesNoWorkerBehind(t *testing.T) {
	t.Parallel()
	// Every worker, and a child of each, holds a FIFO open and ignores SIGTERM.
	const stubborn = `trap "" TERM; exec 3>alive; sleep 600 & echo up >&2; `
	for name, stop := range map[string]func(c *child, stdout *os.File){
		"interrupted":   func(c *child, _ *os.File) { c.signal(syscall.SIGINT); c.exits(130, "interrupted") },
		"output closed": func(c *child, stdout *os.File) { stdout.Close(); c.exits(1, "broken pipe") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			check(t, syscall.Mkfifo(filepath.Join(dir, "alive"), 0o600))
			stdout, w, err := os.Pipe()
			check(t, err)
			defer stdout.Close()
			c := prepare(t, dir, "run", "-j", "2", "--", "sh", "-c", stubborn+"read x; yes")
			c.cmd.Stdout = w
			c.start()
			w.Close()
			alive, err := os.Open(filepath.Join(dir, "alive"))
			check(t, err)
			defer alive.Close()
			c.await(c.stderr, "up\n", 2)
			c.write("go\n")
			_, err = stdout.Read(make([]byte, 1))
			check(t, err)
			stop(c, stdout)
			_, err = io.ReadAll(alive) // ends when the last of them is gone
			check(t, err)
			if !summaryLine.MatchString(c.stderr.String()) {
				t.Error("the last line is not the summary")
			}
		})
	}
}

func TestRunIsInterruptedThoughNobodyReadsItsMessages(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, syscall.Mkfifo(filepath.Join(dir, "alive"), 0o600))
	unread, w, err := os.Pipe()
	check(t, err)
	defer w.Close()
	defer unread.Close()
	// Even the stacks of a process that hangs have to get through.
	defer time.AfterFunc(patience+time.Second, func() { unread.Close() }).Stop()
	go func() { _, _ = w.Write(make([]byte, 4<<20)) }() // keeps the pipe full until it is closed
	_, err = unread.Read(make([]byte, 1))
	check(t, err)
	c := prepare(t, dir, "run", "-j", "1", "--", "sh", "-c", "exec cat 3>alive")
	c.cmd.Stderr = w
	c.start()
	alive, err := os.Open(filepath.Join(dir, "alive"))
	check(t, err)
	defer alive.Close()
	c.signal(syscall.SIGTERM)
	c.exits(130)
}

func TestRunIsInterruptedWhileItOpensAFIFO(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"in", "bad"} {
		check(t, syscall.Mkfifo(filepath.Join(dir, name), 0o600))
	}
	c := runIn(t, dir, "--rejects bad in", "")
	putFile(t, dir, "in", "a record\n") // waits for the reader
	c.signal(syscall.SIGINT)
	c.exits(130, "interrupted")
}

func TestQuietVersionAndCompletion(t *testing.T) {
	t.Parallel()
	sameText(t, runIn(t, "", "--quiet", "").feed("a\n").exits(0).stderr.String(), "")
	for args, want := range map[string]string{
		"--version": "shuffled version ", "completion bash": "__shuffled", "__complete run --route load-": "load-rescale",
	} {
		c := spawn(t, "", strings.Fields(args)...).exits(0)
		c.await(c.stdout, want, 1)
	}
}
