//go:build unix

package main

import (
	"strings"
	"testing"
)

// inBatches answers eight records at a time, and the rest at the end of its input. It
// logs its start, and the size of each batch.
const inBatches = `echo start >>log
flush() { case $all in *" 100 "*) echo >>crashes; exit 9;; esac; printf '%s\n' $all; echo $n >>log; n=0 all=' '; }
n=0 all=' '
while read -r x; do all="$all$x "; n=$((n+1)); [ $n -lt 8 ] || flush; done
[ $n = 0 ] || flush`

func TestABatchIsWholeUntilTheInputEnds(t *testing.T) {
	eachWay(t, "ack=line batch=8 keep-order=true", inBatches, func(t *testing.T, w *way) {
		input := numbered("%d", 1001, 1301)
		sameText(t, w.start("").feed(input).exits(0).stdout.String(), input)
		log := w.text("log")
		starts := strings.Count(log, "start")
		if short := strings.Count(log, "\n") - starts - strings.Count(log, "8"); short > starts {
			t.Errorf("%d processes had %d short batches", starts, short)
		}
	})
}

// The slow start has records moved between the workers after the last has been sent.
func TestALastBatchIsEndedWithoutBeingStated(t *testing.T) {
	eachWay(t, "ack=line prefetch=16", "sleep 1.5\n"+inBatches, func(t *testing.T, w *way) {
		input := numbered("%d", 1001, 1077)
		c := w.start("").feed(input).exits(0)
		sameLines(t, c.stdout.String(), input)
		if strings.Contains(c.stderr.String(), "silent") {
			t.Error("a worker was left waiting")
		}
	})
}

func TestABatchMayBeLargerThanTheBoundOnUnansweredBytes(t *testing.T) {
	t.Parallel()
	const script = `head -n 12 | wc -l | { read -r n; yes $n | head -n $n; }`
	c := runIn(t, "", "-j 1 --ack line --route rebalance --batch 12", script).feed(numbered("%d"+strings.Repeat("x", 1<<20), 1, 12))
	sameText(t, c.exits(0).stdout.String(), strings.Repeat("12\n", 12))
}

func TestWaitingForTheRestOfABatchIsNoTimeout(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := runIn(t, dir, "-j 1 --ack line --batch 8 --timeout 1s --retries 0", "{ sleep 2; echo later >&2; } &\n"+inBatches)
	c.write("1\n2\n3\n")
	c.await(c.stderr, "later", 1)
	c.feed(numbered("%d", 4, 9)).exits(0).balances(9, 0)
	sameText(t, fileText(t, dir, "log"), "start\n8\n1\n")
}

func TestAPoisonRecordInABatchIsFoundInFewCrashes(t *testing.T) {
	eachWay(t, "ack=line batch=8 prefetch=32", inBatches, func(t *testing.T, w *way) {
		w.start("--rejects bad").feed(numbered("%d", 1, 300)).exits(3).balances(299, 1)
		sameText(t, w.text("bad"), "100\n")
		if crashes := len(w.text("crashes")); crashes > 2+2+5 {
			t.Errorf("it caused %d crashes", crashes)
		}
	})
}

func TestAWorkerThatDoesNotAnswerTheHeaderIsToldSo(t *testing.T) {
	t.Parallel()
	c := runIn(t, "", "-j 1 --ack line --format csv", `read -r header; while read -r x; do echo "$x"; done`)
	c.write("n\n" + numbered("%d", 1, 500))
	c.await(c.stderr, "the header needs a line", 1)
	c.feed("").exits(1, "one was missing when it exited: the header needs a line")
}

func TestAWorkerThatFailsAfterItsLastAnswerFailsTheJob(t *testing.T) {
	for name, script := range map[string]string{"at the end of its input": "cat; exit 5", "before that": "head -n 1; exit 5"} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, "ack=line", script, func(_ *testing.T, w *way) { w.start("").feed("a\n").exits(1, "exit status 5") })
		})
	}
}
