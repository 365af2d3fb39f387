//go:build unix

package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// hangs logs and answers each record, and stays on 200 until it may go.
var hangs = `while read -r x; do echo $x >>ran; [ $x != 200 ] || ` + untilGo + `; echo $x; done`

func TestAHungRecordStrandsNoOther(t *testing.T) {
	eachWay(t, "ack=line prefetch=1", hangs, func(t *testing.T, w *way) {
		input := numbered("%d", 1, 400)
		c := w.start("").feed(input)
		c.await(c.stdout, "\n", 399)
		c.await(c.stderr, "(sh): it has been silent", 1)
		w.put("go", "")
		sameLines(t, c.exits(0, "from line 200").stdout.String(), input)
		sameLines(t, w.text("ran"), input)
		if n := c.balances(400, 0); n != 0 {
			t.Errorf("%d records were redelivered", n)
		}
	})
}

func TestAHungRecordStrandsNoOtherOnTheWayToParts(t *testing.T) {
	eachWay(t, "ack=line prefetch=1 out-dir=parts", hangs, func(t *testing.T, w *way) {
		input := numbered("%d", 1, 400)
		c := w.start("").feed(input)
		w.awaitFile("ran", "\n", 400)
		w.put("go", "")
		c.exits(0).balances(400, 0)
		sameLines(t, w.text("ran"), input)
	})
}

func TestOnlyRecordsInAHungWorkersPipeWait(t *testing.T) {
	// A record is more than a pipe holds, so the next one is in it in part.
	script := `while read -r x rest; do echo $x >>ran; [ $x != 3 ] || ` + untilGo + `; echo $x; done`
	eachWay(t, "ack=line prefetch=8", script, func(t *testing.T, w *way) {
		c := w.start("").feed(numbered("%d "+strings.Repeat("x", 70_000), 1, 12))
		c.await(c.stdout, "\n", 10)
		w.put("go", "")
		sameLines(t, c.exits(0).stdout.String(), numbered("%d", 1, 12))
		sameLines(t, w.text("ran"), numbered("%d", 1, 12))
	})
}

func TestATimeoutChargesOneRecordAndEndsTheGroup(t *testing.T) {
	script := echoUnless(`30) echo >>tries; (trap "" TERM; sleep 600) 3>alive`)
	eachWay(t, "ack=line timeout=2s retries=1 keep-order=true", script, func(t *testing.T, w *way) {
		check(t, syscall.Mkfifo(filepath.Join(w.dir, "alive"), 0o600))
		alive, err := os.OpenFile(filepath.Join(w.dir, "alive"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		check(t, err)
		defer alive.Close()
		input := numbered("%d", 1, 200)
		c := w.start("--rejects bad").feed(input).exits(3, ":30: the record crashed a worker 2 times (timeout")
		c.balances(199, 1)
		sameText(t, c.stdout.String(), strings.Replace(input, "\n30\n", "\n", 1))
		sameText(t, w.text("bad")+w.text("tries"), "30\n\n\n")
		check(t, alive.SetReadDeadline(time.Now().Add(patience)))
		_, err = io.ReadAll(alive) // ends when the last child is gone
		check(t, err)
	})
}

func TestATimeoutSparesWhatIsNotTheRecordsFault(t *testing.T) {
	t.Parallel()
	const flags = "-j 1 --ack line --timeout 2s --retries 0 --rejects bad"
	slowStart := runIn(t, t.TempDir(), flags, "sleep 3; cat").feed("a\n")
	buffering := runIn(t, t.TempDir(), flags, "exec sed s/a/b/")
	buffering.write("a\n")
	buffering.await(buffering.stdout, "b\n", 1)
	buffering.feed("").exits(0).balances(1, 0)
	slowStart.exits(0).balances(1, 0)
}

func TestATimeoutFailsAJobThatCannotRetry(t *testing.T) {
	t.Parallel()
	runIn(t, "", "-j 1 --ack line --timeout 1s --route key", echoUnless(`b) sleep 600`)).feed("a\nb\nc\n").exits(1, "no answer to line 2 within 1s")
}

func TestOtherRecordsGoOnWhileOneWaitsForItsRetry(t *testing.T) {
	eachWay(t, "ack=line retry-delay=1h", echoUnless(`7) echo >>tries; exit 1`), func(t *testing.T, w *way) {
		c := w.start("").feed(numbered("%d", 1, 3000))
		c.await(c.stdout, "\n", 2999)
		c.signal(syscall.SIGINT)
		c.exits(130, "done=2999")
		sameText(t, w.text("tries"), "\n")
	})
}

func TestRetriesWaitTwiceAsLongEachTime(t *testing.T) {
	script := echoUnless(`7) echo >>tries; exit 1;; 8) mkdir once 2>/dev/null && exit 1`)
	eachWay(t, "ack=line retry-delay=300ms retries=3 keep-order=true", script, func(t *testing.T, w *way) {
		began := time.Now()
		c := w.start("--rejects bad").feed(numbered("%d", 1, 100)).exits(3, "crashed a worker 4 times")
		if took := time.Since(began); took < (300+600+1200)*time.Millisecond {
			t.Errorf("the retries were over after %v", took)
		}
		sameText(t, c.stdout.String(), numbered("%d", 1, 6)+numbered("%d", 8, 100))
		sameText(t, w.text("bad")+w.text("tries"), "7\n\n\n\n\n")
	})
}

func TestMaxRejects(t *testing.T) {
	eachWay(t, "ack=line retries=0 format=jsonl max-rejects=2", echoUnless(`13) exit 1`), func(_ *testing.T, w *way) {
		const input = "1\n{oops\n13\n2\n"
		w.start("--rejects bad").feed(input).exits(3).balances(2, 2)
		w.start("--rejects bad").feed(input+"13\n").exits(1, "one more than --max-rejects 2")
		w.args = slices.DeleteFunc(w.args, func(arg string) bool { return arg == "--max-rejects=2" }) // only a config gives way
		w.start("--rejects bad --max-rejects 3").feed(input+"13\n").exits(3).balances(2, 3)
		w.start("--rejects bad --max-rejects 0").feed(input).exits(1, "--max-rejects 0")
	})
}
