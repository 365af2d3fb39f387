//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// logs makes a folder of count files, and returns all that they hold.
func logs(t *testing.T, dir string, count, lines int) (all string) {
	t.Helper()
	check(t, os.Mkdir(filepath.Join(dir, "logs"), 0o755))
	for i := range count {
		text := numbered(fmt.Sprint("file", i, " %d"), 1, lines)
		putFile(t, dir, fmt.Sprintf("logs/%02d", i), text)
		all += text
	}
	return all
}

func TestMapReadsWhatMappersPrintOnEveryRoute(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	want := strings.ToUpper(logs(t, dir, 9, 2000))
	for _, flags := range []string{"-j 3", "-j 3 --key 2", "-j 9 --route forward", "-j 3 --ack line --keep-order -- cat"} {
		c := spawn(t, dir, append([]string{"run", "logs", "--map", "tr a-z A-Z"}, strings.Fields(flags)...)...).exits(0)
		c.balances(9*2000, 0)
		if sameLines(t, c.stdout.String(), want); strings.Contains(flags, "keep-order") {
			sameText(t, c.stdout.String(), want)
		}
	}
	sameText(t, spawn(t, dir, "run", "-j", "1", "--map", `cat; printf %s "$SHUFFLED_FILE"`).feed("a\n").exits(0).stdout.String(), "a\n-\n")
}

func TestMappersRunAtOnceAndNoneHoldsUpAnother(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	logs(t, dir, 3, 1)
	// The first prints half a line, and the rest only once the others' records are out.
	c := spawn(t, dir, "run", "logs", "--map", `case $SHUFFLED_FILE in *0) printf half; until [ -e go ]; do sleep 0.01; done;; esac; cat`)
	c.await(c.stdout, "file", 2)
	putFile(t, dir, "go", "")
	sameLines(t, c.exits(0).stdout.String(), "halffile0 1\nfile1 1\nfile2 1\n")
}

func TestAFileNameStaysText(t *testing.T) {
	t.Parallel()
	dir, name := t.TempDir(), `a'; touch hit; '$(touch hit)" {}.csv`
	putFile(t, dir, name, "x")
	c := spawn(t, dir, "run", name, "--map", `printf '%s\n' "$SHUFFLED_FILE"; echo remark >&2`).exits(0, "[map "+name+"] remark\n")
	sameText(t, c.stdout.String(), name+"\n")
	wantFiles(t, dir, name)
}

func TestMappedTablesShareOneHeader(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, text := range map[string]string{"0": "", "1": "k,v\n", "2": "k,v\na,\"1\n2\"\n", "3": "k,v\nb,3", "other": "v,k\n1,a\n"} {
		putFile(t, dir, name, text)
	}
	const run = "run -j 1 --map cat --format csv --key k --sort "
	sameText(t, spawn(t, dir, strings.Fields(run+"0 3 1 2 0")...).exits(0).stdout.String(), "k,v\na,\"1\n2\"\nb,3\n")
	spawn(t, dir, strings.Fields(run+"0 0")...).exits(0).balances(0, 0)
	spawn(t, dir, strings.Fields(run+"2 other")...).exits(1, "the header differs")
}

// held makes a pipe named held, and returns a function that waits until every
// process that has opened it is gone.
func held(t *testing.T, dir string) (awaitGone func()) {
	t.Helper()
	path := filepath.Join(dir, "held")
	check(t, syscall.Mkfifo(path, 0o600))
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	check(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	return func() {
		eventually(t, func() error {
			_, err := syscall.Read(fd, make([]byte, 1)) // EAGAIN while it has a writer
			return err
		})
	}
}

func TestAMapperThatFailsFailsTheJob(t *testing.T) {
	t.Parallel()
	s := twoNodes(t, "  parts: {key: 1, dir: out, workers: {a: 1, b: 1}}")
	logs(t, s.dir, 3, 10)
	awaitGone := held(t, s.dir)
	for failure, want := range map[string]string{"exit 7": "exit status 7", "kill -9 $$": "signal: killed"} {
		// Every mapper has a child that would keep its output open.
		mapper := `exec 3>held; sleep 60 & cat; printf torn; case $SHUFFLED_FILE in *1) ` + failure + `;; esac; wait`
		for _, args := range []string{"run --out-dir out/j", "send nodes.yaml parts --job j"} {
			spawn(t, s.dir, append(strings.Fields(args), "logs", "--map", mapper)...).exits(1, "logs/01 (mapped):11: the mapper failed: "+want)
			awaitGone()
			eventually(t, func() error {
				if left, _ := filepath.Glob(filepath.Join(s.dir, "out/j/*")); len(left) > 0 {
					return fmt.Errorf("the job has left %q", left)
				}
				return nil
			})
		}
	}
}

func TestAnInterruptStopsTheMappers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	logs(t, dir, 2, 1)
	awaitGone := held(t, dir)
	c := spawn(t, dir, "run", "logs", "--format", "csv", "--map", `exec 3>held; trap '' TERM; sleep 60 & echo up >&2; wait`)
	c.await(c.stderr, "up\n", 2)
	c.signal(syscall.SIGINT)
	c.exits(130)
	awaitGone()
}

func TestOneJobsPartsFeedTheNext(t *testing.T) {
	t.Parallel()
	dir, text := t.TempDir(), "k,v\n"+numbered("%d,x", 1, 5)
	putFile(t, dir, "in.csv", text)
	spawn(t, dir, strings.Fields("run in.csv -j 8 --key k --out-dir first")...).exits(0)
	sameText(t, spawn(t, dir, strings.Fields("run first -j 1 --key k --sort")...).exits(0).stdout.String(), text)
	check(t, os.Remove(filepath.Join(dir, "first", "_SUCCESS")))
	spawn(t, dir, "run", "first").exits(2, "first holds parts but no _SUCCESS")
}
