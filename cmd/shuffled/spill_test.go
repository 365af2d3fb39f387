//go:build unix

package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// lagging is a worker of which number 0 reads nothing until there is a file called go.
const lagging = `if [ $SHUFFLED_SUBTASK = 0 ]; then until [ -e go ]; do sleep 0.02; done; fi; cat; echo "through $SHUFFLED_SUBTASK" >&2`

func segmentsIn(dir string) func() error {
	return func() error {
		if found, _ := filepath.Glob(dir + "/*/*/*.seg"); len(found) == 0 {
			return fmt.Errorf("there is no segment in %s", dir)
		}
		return nil
	}
}

func TestSpillLetsTheOtherWorkersGoOn(t *testing.T) {
	t.Parallel()
	input := numbered("%0100d", 1, 60_000)
	for _, flags := range []string{"--route key", "--route broadcast --nodes 2"} {
		dir := t.TempDir()
		putFile(t, dir, "in", input)
		start := func() *child {
			c := spawn(t, dir, append(strings.Fields("run in -j 2 --memory 2MiB --spill waiting --out-dir out --force "+flags), "--", "sh", "-c", lagging)...)
			c.await(c.stderr, "through 1", 1)
			eventually(t, segmentsIn(filepath.Join(dir, "waiting")))
			return c
		}
		killed := start()
		killed.signal(syscall.SIGKILL)
		<-killed.exited

		c := start()
		putFile(t, dir, "go", "")
		c.exits(0).balances(60_000, 0)
		wantFiles(t, filepath.Join(dir, "waiting"))
		if first, second := fileText(t, dir, "out", "part-00000"), fileText(t, dir, "out", "part-00001"); flags == "--route key" {
			sameLines(t, first+second, input)
		} else {
			sameText(t, first, input)
		}
	}
}

func TestASenderStaysWithinItsSpillLimitAndShowsIt(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	s := newSite(t, fmt.Sprintf("memory: 4MiB\nexchanges:\n  slow: {route: key, spill: waiting, exec: [sh, -c, %q], workers: {a: 2}}", lagging))
	s.serve("a")
	s.serve("b")
	input := numbered("%0100d", 1, 150_000)
	putFile(t, s.dir, "in", input)
	c := s.send("slow in --spill-limit 1MiB")
	eventually(t, func() error {
		jobs := s.status(0).Jobs
		if len(jobs) == 0 || len(jobs[0].Senders) == 0 || jobs[0].Senders[0].OnDisk < limit/2 {
			return fmt.Errorf("the jobs are %+v", jobs)
		}
		if got := jobs[0].Senders[0].OnDisk; got > limit {
			t.Errorf("%d bytes are on disk", got)
		}
		return nil
	})
	if text := s.command("status", "--timeout 30s").exits(0).stdout.String(); !strings.Contains(text, "iB on disk") {
		t.Errorf("status says:\n%s", text)
	}
	if got := s.metric(`shuffled_spilled_bytes{exchange="slow"}`); got < limit/2 {
		t.Errorf("the metric is %v", got)
	}
	putFile(t, s.dir, "go", "")
	c.exits(0).balances(150_000, 0)
	sameLines(t, c.stdout.String(), input)
	wantFiles(t, filepath.Join(s.dir, "waiting"))
}

func TestASpillFolderThatCannotBeUsedIsNamed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "file", "x\n")
	spawn(t, dir, strings.Fields("run file --route key --spill file/below")...).exits(1, "file: not a directory")
	spawn(t, dir, strings.Fields("run file --route key --sort --spill d --spill-limit 1GiB")...).exits(2, "--spill-limit does not go with sorting")
}
