//go:build unix

package main

import (
	"compress/gzip"
	"encoding/csv"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestRowsWithNewlinesAreMergedWhole(t *testing.T) {
	// Each worker prints the first line of a row, and the second only once both have.
	const script = `read header; read -r top; echo "$top"; touch $SHUFFLED_SUBTASK; until [ -e 0 -a -e 1 ]; do sleep 0.02; done; cat`
	eachWay(t, "route=rebalance format=csv", script, func(t *testing.T, w *way) {
		out := w.start("").feed("id,note\n" + numbered("%[1]d,\"top %[1]d\nbottom %[1]d\"", 1, 20_000)).exits(0).stdout.String()
		rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
		if check(t, err); len(rows) != 20_000 {
			t.Fatalf("there are %d rows", len(rows))
		}
		for _, row := range rows {
			sameText(t, row[1], "top "+row[0]+"\nbottom "+row[0])
		}
	})
}

func TestOutputThatIsNoTableNeedsItsFormat(t *testing.T) {
	t.Parallel()
	const open = `cat >/dev/null; echo '"never closed'; echo a`
	runIn(t, "", "-j 1 --format csv", open).feed("n\n1\n").exits(1, "--output-format")
	for _, format := range []string{"lines", "raw"} {
		c := runIn(t, "", "-j 2 --format csv --output-format "+format, open).feed("n\n1\n")
		sameLines(t, c.exits(0).stdout.String(), strings.Repeat("\"never closed\na\n", 2))
	}
}

func TestBinaryOutputsFollowEachOtherWhole(t *testing.T) {
	input := numbered("%d", 1, 200_000)
	unpacks := func(t *testing.T, c *child) {
		c.feed(input).exits(0).balances(200_000, 0)
		packed, err := gzip.NewReader(strings.NewReader(c.stdout.String()))
		check(t, err)
		plain, err := io.ReadAll(packed)
		check(t, err)
		sameLines(t, string(plain), input)
	}
	unpacks(t, runIn(t, "", "-j 1", "gzip -1"))
	eachWay(t, "route=rebalance", "gzip -1", func(t *testing.T, w *way) { unpacks(t, w.start("")) })
}

func TestOutputThatTurnsBinaryFailsTheJob(t *testing.T) {
	t.Parallel()
	runIn(t, "", "-j 2 --route rebalance", "seq 1000; gzip").feed("a\nb\n").exits(1, "binary", "--out-dir")
}

func TestAChildsLateOutputArrivesOrFailsTheJob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	never := runIn(t, dir, "-j 1 --out-dir parts", "cat; sleep 600 &").feed("a\n")
	for _, flags := range []string{"", "--ack line"} {
		late := runIn(t, "", "-j 1 "+flags, `all=$(cat); (sleep 2.5; echo "$all") &`).feed("a\n")
		defer func() { sameText(t, late.exits(0).stdout.String(), "a\n") }()
	}
	saving := runIn(t, dir, "-j 1", "cat; (sleep 2.5; echo saved) >file &").feed("a\n")
	stuck := runIn(t, "", "-j 1 --ack line", "sleep 600 >/dev/null & cat").feed("a\n")
	saving.exits(0)
	sameText(t, fileText(t, dir, "file"), "saved\n")
	stuck.exits(1, "The child was killed")
	never.exits(1, "The child was killed")
	wantFiles(t, filepath.Join(dir, "parts"))
}

func TestAnOutputThatTurnsNonBlockingIsWaitedFor(t *testing.T) {
	t.Parallel()
	var fds [2]int
	syscall.ForkLock.RLock()
	check(t, syscall.Pipe(fds[:]))
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	syscall.ForkLock.RUnlock()
	r, w := os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w")
	defer r.Close()
	c, input := prepare(t, "", "run", "-j", "1", "--", "sh", "-c", "echo up >&2; cat"), numbered("%d", 1, 100_000)
	c.cmd.Stdout = w
	c.start().await(c.stderr, "up", 1)
	check(t, syscall.SetNonblock(fds[1], true))
	w.Close()
	c.feed(input)
	var got strings.Builder
	_, err := io.CopyBuffer(&got, struct{ io.Reader }{r}, make([]byte, 512))
	check(t, err)
	sameText(t, got.String(), input)
	c.exits(0)
}

func TestAJobCannotEatItsInput(t *testing.T) {
	eachWay(t, "", "cat", func(t *testing.T, w *way) {
		w.put("in", "a\n")
		w.put("other", "b\n")
		check(t, os.Symlink("in", filepath.Join(w.dir, "link")))
		in, err := os.OpenFile(filepath.Join(w.dir, "in"), os.O_RDWR|os.O_APPEND, 0)
		check(t, err)
		defer in.Close()
		for _, args := range []string{"other in", "link", "-"} {
			c := w.prepare(args)
			c.cmd.Stdin, c.cmd.Stdout = in, in
			c.start().exits(2, "standard output is also an input")
		}
		w.start("-o link in").exits(2, "--output link is also an input")
		w.start("--rejects in link").exits(2, "--rejects in is also an input")
		w.start("-o new --rejects ./new in").exits(2, "is also the output")
		sameText(t, w.text("in"), "a\n")
	})
}

func TestDoneCountsOnlyWhatIsWritten(t *testing.T) {
	script := echoUnless(`5) sleep 600;; *) echo >>seen`)
	eachWay(t, "ack=line prefetch=1 keep-order=true", script, func(t *testing.T, w *way) {
		c := w.start("").feed(numbered("%d", 1, 50))
		w.awaitFile("seen", "\n", 49)
		c.await(c.stdout, "\n", 4)
		c.signal(syscall.SIGINT)
		sameText(t, c.exits(130, "read=50 done=4 ").stdout.String(), numbered("%d", 1, 4))
	})
}

func TestOKExitAndTheWorkersEnvironment(t *testing.T) {
	eachWay(t, "route=rebalance ok-exit=0,1", `grep b && echo "$SHUFFLED_JOB $SHUFFLED_NODE"; exit $(cat status)`, func(t *testing.T, w *way) {
		args, want := "", "b\nrun local\n"
		if w.tail == nil {
			args, want = "--job monday", "b\nmonday b\n"
		}
		w.put("status", "1")
		sameText(t, w.start(args).feed("a\nb\n").exits(0).stdout.String(), want)
		w.put("status", "2")
		w.start("").feed("a\nb\n").exits(1, "exit status 2, which ", "ok-exit does not list")
	})
}

func TestFlagsThatDoNotGoTogetherAreRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "in", "a\n")
	for flags, says := range map[string]string{
		"--timeout 1s":                            "--timeout needs --ack line",
		"--retry-delay 1s":                        "--retry-delay needs --ack line",
		"--ack line --timeout -1s":                "negative",
		"--ack line --retry-delay 1s --retries 0": "--retries is 0",
		"--ack line --retry-delay 1s --key 1":     "not retried",
		"--max-rejects 1":                         "needs --rejects",
		"--max-rejects -1 --rejects bad":          "negative",
		"--ok-exit 256":                           "from 0 to 255",
		"--ok-exit 0-1":                           "such as 0,1",
		"-o out --out-dir parts":                  "one merged output",
		"-o absent/out":                           "--output absent/out",
		"-o .":                                    "directory",
		"--resume --ack line":                     "needs --output",
		"--resume -o out":                         "needs --ack line",
		"--resume -o out --ack line --key 1":      "needs a load route",
		"--resume -o out --ack line -":            "needs regular files",
		"--resume -o out --ack line /dev/null":    "needs regular files",
		"--resume -o /dev/null --ack line":        "needs a regular file",
	} {
		runIn(t, dir, flags+" in", "cat").exits(2, says)
	}
	wantFiles(t, dir, "in")
}
