//go:build unix

package main

import (
	"strings"
	"testing"
)

// echoUnless answers each record with itself, after a shell case for some of them.
func echoUnless(cases string) string {
	return `while read -r x; do case $x in ` + cases + `;; esac; echo "$x"; done`
}

func TestAckKeepsOrderThroughAProgramThatBuffers(t *testing.T) {
	t.Parallel()
	for _, records := range []int{1, 20_000} {
		c := runIn(t, "", "-j 3 --ack line --keep-order", "exec sed s/^/x/").feed(numbered("%d", 1, records)).exits(0)
		sameText(t, c.stdout.String(), numbered("x%d", 1, records))
		if n := c.balances(records, 0); n != 0 {
			t.Errorf("%d records were redelivered", n)
		}
	}
}

func TestAckFlushesAProgramThatHoldsMoreThanItMayBeGiven(t *testing.T) {
	t.Parallel()
	input := numbered("%d "+strings.Repeat("x", 20_000), 1, 600)
	c := runIn(t, "", "-j 1 --ack line --keep-order", "exec cut -d' ' -f1").feed(input).exits(0)
	sameText(t, c.stdout.String(), numbered("%d", 1, 600))
}

func TestAckWarnsOfASilentWorker(t *testing.T) {
	t.Parallel()
	c := runIn(t, "", "-j 1 --ack line", "exec sed s/a/b/")
	c.write("a\n")
	c.await(c.stderr, "buffering", 1)
	sameText(t, c.feed("").exits(0).stdout.String(), "b\n")
}

func TestAckLetsOthersPassALongRecord(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := runIn(t, dir, "-j 2 --ack line --prefetch 1", echoUnless(`1) until [ -e go ]; do sleep 0.01; done`))
	c.feed(numbered("%d", 1, 200))
	c.await(c.stdout, "\n", 199)
	putFile(t, dir, "go", "")
	sameText(t, c.exits(0).stdout.String(), numbered("%d", 2, 200)+"1\n")
}

func TestAckNeedsExactlyOneLineForEachRecord(t *testing.T) {
	t.Parallel()
	for script, says := range map[string]string{
		"sed p": "more lines", "cat; echo extra": "more lines", "sed 2d": "fewer lines", "head -1": "fewer lines",
	} {
		runIn(t, "", "-j 1 --ack line", script).feed("a\nb\nc\n").exits(1, says)
	}
	c := runIn(t, "", "-j 1 --ack line", `read x; printf %s $x`).feed("unended\n").exits(0)
	sameText(t, c.stdout.String(), "unended\n")
}

func TestAckRedeliversAfterACrash(t *testing.T) {
	t.Parallel()
	input, once := numbered("%d", 1, 2000), echoUnless(`700) mkdir crashed 2>/dev/null && { printf torn; kill -9 $$; }`)
	c := runIn(t, t.TempDir(), "-j 2 --ack line --keep-order --format csv", once).feed("n\n"+input).exits(0, "killed")
	sameText(t, c.stdout.String(), "n\n"+input)
	if c.balances(2000, 0) == 0 {
		t.Error("no record was redelivered")
	}
	for _, flags := range []string{"--retries 0", "--route key"} {
		runIn(t, t.TempDir(), "-j 2 --ack line "+flags, once).feed(input).exits(1, "killed")
	}
}

func TestAckSinglesOutAPoisonRecord(t *testing.T) {
	t.Parallel()
	input := numbered("%d", 1, 500)
	poisoned := echoUnless(`300) echo >>tries; exit 9`)
	for name, c := range map[string]struct{ flags, script, tries string }{
		"prompt":           {"", poisoned, "\n\n\n"},
		"one retry":        {"--retries 1", poisoned, "\n\n"},
		"no retry":         {"--retries 0 --prefetch 1", poisoned, "\n"},
		"loses its buffer": {"", `all=$(` + poisoned + `) || exit 9; [ -z "$all" ] || echo "$all"`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			child := runIn(t, dir, "-j 2 --ack line --keep-order --rejects bad "+c.flags, c.script).feed(input)
			child.exits(3, ":300: the record crashed a worker").balances(499, 1)
			sameText(t, child.stdout.String(), strings.Replace(input, "\n300\n", "\n", 1))
			sameText(t, fileText(t, dir, "bad"), "300\n")
			if c.tries != "" {
				sameText(t, fileText(t, dir, "tries"), c.tries)
			}
		})
	}
	runIn(t, t.TempDir(), "--ack line", poisoned).feed(input).exits(1, ":300: the record crashed a worker 3 times", "--rejects")
}

func TestAckBlamesNoRecordForAWorkerThatCannotRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runIn(t, dir, "--ack line --rejects bad", "exit 4").feed("a\nb\n").exits(1, "exit status 4, before it read a record")
	sameText(t, fileText(t, dir, "bad"), "")
}

func TestAckGivesUpOnAWorkerThatQuitsInsideTheHeader(t *testing.T) {
	t.Parallel()
	header := strings.Repeat("n", 400_000) + "\n" // more than a pipe holds
	runIn(t, "", "-j 1 --ack line --format csv", "true").feed(header+"1\n").exits(1, "fewer lines")
}
