//go:build unix

package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var kills = flag.Int("kills", 4, "how often each case of TestResumeAfterKillsAtRandomMoments kills its job")

func (w *way) wantHidden(want ...string) {
	w.t.Helper()
	got, err := filepath.Glob(filepath.Join(w.dir, ".*"))
	for i := range got {
		got[i] = filepath.Base(got[i])
	}
	check(w.t, err)
	sameText(w.t, fmt.Sprint(got), fmt.Sprint(want))
}

func TestOutputIsNamedOnlyOnceItIsWhole(t *testing.T) {
	eachWay(t, "", `cat; echo up >&2; `+untilGo+`; exit $(cat status)`, func(t *testing.T, w *way) {
		w.put("out", "earlier\n")
		check(t, os.Chmod(filepath.Join(w.dir, "out"), 0o600))
		w.put("status", "1")
		w.put("bad", "kept\n")
		c := w.start("-o out").feed("a\n")
		c.await(c.stderr, "up", 1)
		w.start("-o ./out --rejects bad").feed("b\n").exits(2, "another job is writing it")
		w.put("go", "")
		c.exits(1, "done=0")
		sameText(t, w.text("out")+w.text("bad"), "earlier\nkept\n")
		w.wantHidden()

		w.put("status", "0")
		sameText(t, w.start("--output out").feed("a\n").exits(0).stdout.String(), "")
		sameText(t, w.text("out"), "a\n")
		if info, err := os.Stat(filepath.Join(w.dir, "out")); err != nil || info.Mode() != 0o600 {
			t.Errorf("the output is no longer private: %v, %v", info, err)
		}
		w.wantHidden()
		sameText(t, w.start("-o /dev/stdout").feed("a\n").exits(0).stdout.String(), "a\n")
	})
}

func TestResumeDoesNotRepeatWhatIsDone(t *testing.T) {
	script := `while read -r x; do echo $x >>ran; case $x in 5) [ -e go ] || sleep 600;; 9) exit 1;; esac; echo "r$x"; done`
	eachWay(t, "ack=line prefetch=1 retries=0 keep-order=true", script, func(t *testing.T, w *way) {
		const args = "--resume -o out --rejects bad in.csv"
		w.put("in.csv", "n\n"+numbered("%d", 1, 40))
		c := w.start(args)
		w.awaitFile(".out.journal", "r40\n", 1)
		w.awaitFile("ran", "\n5\n", 1)
		w.start(args).exits(2, "another job")
		eventually(t, func() error {
			if journal := w.text(".out.journal"); strings.Count(journal, "\x01r") < 34 || !strings.HasSuffix(journal, "}") {
				return errors.New("the journal lacks answers")
			}
			return nil
		})
		c.signal(syscall.SIGKILL)
		<-c.exited

		w.put("go", "")
		w.put("ran", "")
		w.start(args).exits(3, "going on from").balances(39, 1)
		sameText(t, w.text("out"), "rn\n"+numbered("r%d", 1, 8)+numbered("r%d", 10, 40))
		sameText(t, w.text("bad"), "n\n9\n")
		sameText(t, strings.ReplaceAll(w.text("ran"), "n\n", ""), "5\n")
		w.wantHidden()
	})
}

// overridden drops the earlier of two uses of the flag that args end with.
func overridden(args string) string {
	words := strings.Fields(args)
	last := len(words) - 2
	if i := slices.Index(words, words[last]); i < last && strings.HasPrefix(words[i], "--") {
		words = slices.Delete(words, i, i+2)
	}
	return strings.Join(words, " ")
}

func TestResumeRefusesAnotherJobByName(t *testing.T) {
	t.Parallel()
	dir, input := t.TempDir(), "{oops\n"+numbered("%d", 1, 9)
	const same = "-j 1 --ack line --prefetch 1 --format jsonl --resume -o out --rejects bad --max-rejects 1 in"
	script := echoUnless(`5) [ -e go ] || exit 1`)
	putFile(t, dir, "in", input)
	putFile(t, dir, "more", "")
	runIn(t, dir, "--ack line --resume -o out in -- ./mistyped", "").exits(1, "cannot start")
	wantFiles(t, dir, "in", "more")
	runIn(t, dir, same, script).exits(1, "done=4")

	runIn(t, dir, same, "cat").exits(2, "the command has changed", "remove it to start again")
	for flags, says := range map[string]string{
		"--format lines": "--format has changed: it was jsonl, and is now lines", "--keep-order": "--keep-order has changed",
		"--skip-rows 1": "--skip-rows has changed", "more": "more is new", "--rejects other": "--rejects has changed", "--resume=false": "add --resume",
	} {
		runIn(t, dir, overridden(same+" "+flags), script).exits(2, says)
	}
	info, err := os.Stat(filepath.Join(dir, "in"))
	check(t, err)
	putFile(t, dir, "in", strings.Replace(input, "3", "0", 1))
	check(t, os.Chtimes(filepath.Join(dir, "in"), info.ModTime(), info.ModTime()))
	runIn(t, dir, same, script).exits(2, "the input in has changed")
	putFile(t, dir, "in", input)
	for name, whole := range map[string]string{".out.partial": "1\n2\n3\n4\n", "bad": "{oops\n"} {
		putFile(t, dir, name, "1\n")
		runIn(t, dir, same, script).exits(2, name+" has lost")
		putFile(t, dir, name, whole+"what a crash left\n")
	}

	putFile(t, dir, "go", "")
	runIn(t, dir, same+" --timeout 1m", script).exits(3).balances(9, 1)
	sameText(t, fileText(t, dir, "out")+fileText(t, dir, "bad"), numbered("%d", 1, 9)+"{oops\n")
	wantFiles(t, dir, "bad", "go", "in", "more", "out")
}

func TestResumeAfterKillsAtRandomMoments(t *testing.T) {
	const records = 1500
	var input, answers, rejects strings.Builder
	for n := range records {
		switch {
		case n%211 == 7:
			fmt.Fprintf(&input, "{%d\n", n)
			fmt.Fprintf(&rejects, "{%d\n", n)
		case n%500 == 399:
			fmt.Fprintln(&input, n)
			fmt.Fprintln(&rejects, n)
		default:
			fmt.Fprintln(&input, n)
			fmt.Fprintln(&answers, n)
		}
	}
	script := echoUnless(`399|899|1399) exit 1;; *50) sleep 0.45;; *0) sleep 0.01`)
	t.Parallel()
	for order, same := range map[string]func(*testing.T, string, string){"keep-order=true": sameText, "keep-order=false": sameLines} {
		t.Run(order, func(t *testing.T) {
			eachWay(t, "ack=line format=jsonl retries=0 "+order, script, func(t *testing.T, w *way) {
				w.put("in", input.String())
				for left, ended := *kills, false; left > 0 || !ended; {
					c := w.start("--resume -o out --rejects bad in")
					var late <-chan time.Time
					if left > 0 {
						late = time.After(rand.N(1500 * time.Millisecond))
					}
					select {
					case <-c.exited:
					case <-late:
						_ = c.cmd.Process.Kill() // it may have exited
						<-c.exited
					}
					if ended = c.cmd.ProcessState.Exited(); ended {
						c.exits(3).balances(strings.Count(answers.String(), "\n"), strings.Count(rejects.String(), "\n"))
						sameLines(t, w.text("bad"), rejects.String())
						w.wantHidden()
					} else {
						left--
					}
					if out, err := os.ReadFile(filepath.Join(w.dir, "out")); ended || err == nil {
						same(t, string(out), answers.String())
					}
				}
			})
		})
	}
}
