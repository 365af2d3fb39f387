//go:build unix

package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
)

// feedUntil writes numbered records, a few at a time, until the sender's standard
// error has a text. It returns the next number.
func feedUntil(c *child, format string, next int, text string) int {
	c.t.Helper()
	eventually(c.t, func() error {
		if strings.Contains(c.stderr.String(), text) {
			return nil
		}
		c.write(numbered(format, next, next+19))
		next += 20
		return fmt.Errorf("the sender has not said %q", text)
	})
	return next
}

func TestEnrichSurvivesANodesDeathAndTakesInLatecomers(t *testing.T) {
	t.Parallel()
	s := newSite(t, `exchanges: {enrich: {format: jsonl, exec: [sh, enrich.sh], ack: line, workers: {a: 3, b: 1}}}`)
	// Worker 3, on b, takes a record and then holds it for as long as a file is there.
	putFile(t, s.dir, "enrich.sh", `while read -r x; do
	if [ $SHUFFLED_SUBTASK = 3 ]; then if [ -e hold ]; then echo holding >&2; cat >/dev/null; exit 1; fi; echo working >&2; fi
	echo "[$x]"
done`)
	const record = `{"n":%d}`
	c := s.send("enrich --keep-order")
	s.serve("a")
	c.write(numbered(record, 0, 99))
	c.await(c.stdout, "\n", 100)

	putFile(t, s.dir, "hold", "")
	b := s.serve("b")
	next := feedUntil(c, record, 100, "[worker 3] holding")
	b.signal(syscall.SIGKILL)
	c.await(c.stdout, "\n", next)

	check(t, syscall.Unlink(filepath.Join(s.dir, "hold")))
	b = s.serve("b")
	next = feedUntil(c, record, next, "[worker 3] working")
	c.write(numbered(record, next, next+2000))
	b.signal(syscall.SIGKILL)
	c.feed("").exits(0)
	sameText(t, c.stdout.String(), numbered("["+record+"]", 0, next+2000))
	if c.balances(next+2001, 0) == 0 {
		t.Error("no record was redelivered")
	}
}

const usersExchange = `
reconnect-wait: 2s
exchanges: {users: {format: csv, key: user, dir: parts, workers: {a: 2, b: 2}}}`

func userRows(sender, count int) string {
	rows := []string{"user,sender,n\n"}
	for n := range count {
		rows = append(rows, fmt.Sprintf("u%d,%d,%d\n", n%97, sender, n))
	}
	return strings.Join(rows, "")
}

func TestTwoSendersGroupATable(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tls: {dir: certs}"+usersExchange)
	s.command("certs", "--out certs").exits(0)
	second := s.send("users --job day --sender 1/2").feed(userRows(1, 5000))
	s.serve("a")
	first := s.send("users --job day --sender 0/2").feed(userRows(0, 3000))
	s.serve("b")
	first.exits(0).balances(3000, 0)
	second.exits(0).balances(5000, 0)

	dir := filepath.Join(s.dir, "parts", "day")
	wantFiles(t, dir, "_SUCCESS", "part-00000.csv", "part-00001.csv", "part-00002.csv", "part-00003.csv")
	home, all := map[string]int{}, "user,sender,n\nuser,sender,n\n"
	for part := range 4 {
		rows, headed := strings.CutPrefix(fileText(t, dir, fmt.Sprintf("part-%05d.csv", part)), "user,sender,n\n")
		if all += rows; !headed {
			t.Fatalf("part %d has no header", part)
		}
		last := map[string]int{"0": -1, "1": -1}
		for row := range strings.Lines(rows) {
			f := strings.Split(strings.TrimSpace(row), ",")
			n, _ := strconv.Atoi(f[2])
			if other, seen := home[f[0]]; seen && other != part || n <= last[f[1]] {
				t.Fatalf("%q in part %d is out of place or out of order", row, part)
			}
			home[f[0]], last[f[1]] = part, n
		}
	}
	sameLines(t, all, userRows(0, 3000)+userRows(1, 5000))

	s.send("users --job day").feed(userRows(0, 1)).exits(1, "earlier job")
	other := s.send("users --job mixed --sender 0/2").feed("user,x\n1,2\n")
	s.send("users --job mixed --sender 1/2").feed("user,y\n1,2\n").exits(1, "header")
	other.exits(1, "header")
}

func TestADeathFailsAJobThatWritesParts(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{`node "b"`, "sender 1/2"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, usersExchange)
			a, b := s.serve("a"), s.serve("b")
			first, second := s.send("users --job day --sender 0/2").feed(userRows(0, 1000)), s.send("users --job day --sender 1/2")
			second.write(userRows(1, 1000))
			a.await(a.stderr, "job started", 1)
			b.await(b.stderr, "job started", 1)
			map[string]*child{`node "b"`: b, "sender 1/2": second}[victim].signal(syscall.SIGKILL)
			first.exits(1, victim)
			a.await(a.stderr, "job failed", 1)
			if named, _ := filepath.Glob(filepath.Join(s.dir, "parts", "day", "[_p]*")); len(named) > 0 {
				t.Errorf("the job left %q", named)
			}
		})
	}
}

func TestALiveStreamOutlastsACutAndADrain(t *testing.T) {
	t.Parallel()
	for name, ack := range map[string]string{"drain": "ack: line,", "SIGTERM": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, `exchanges: {logs: {exec: [sh, log.sh], `+ack+` workers: {a: 1, b: 2}}}`)
			putFile(t, s.dir, "log.sh", `while read -r x; do echo $x >>seen; echo $x; [ -n "$told" ] || echo working >&2; told=1; done`)
			s.serve("a")
			b := s.serve("b")
			c := s.send("logs")
			c.write("0\n")
			c.await(c.stdout, "0\n", 1)

			next := feedUntil(c, "%d", feedUntil(c, "%d", 1, "[worker 0] working"), "[worker 1] working")
			c.write(numbered("%d", next, next+999))
			if s.link.cut() == 0 {
				t.Fatal("there was no connection to cut")
			}
			c.write(numbered("%d", next+1000, next+1999))
			if name == "drain" {
				s.command("drain", "b").exits(0)
			} else {
				b.signal(syscall.SIGTERM)
			}
			b.exits(0, "drained")

			c.write(numbered("%d", next+2000, next+2999))
			c.await(c.stdout, "\n", next+3000)
			all := numbered("%d", 0, next+2999)
			sameLines(t, c.feed("").exits(0).stdout.String(), all)
			sameLines(t, fileText(t, s.dir, "seen"), all)
			if n := c.balances(next+3000, 0); n != 0 {
				t.Errorf("%d records were redelivered", n)
			}
		})
	}
}

func TestStatusNamesAStuckWorkerAndAHotKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, `exchanges: {count: {key: "1", exec: [sleep, "600"], workers: {a: 2}}}`)
	s.serve("a")
	owner := strings.Fields(spawn(t, "", "where", "-j", "2", "whale").exits(0).stdout.String())[2]
	s.send("count --job stuck").feed(strings.Repeat(numbered("whale %0200d", 1, 1), 50_000))
	eventually(t, func() error {
		cluster := s.status(1)
		if down := cluster.Down(); len(down) != 1 || down[0] != "b" || len(cluster.Jobs) != 1 {
			return fmt.Errorf("status has %+v", cluster)
		}
		v := cluster.Jobs[0].Verdict
		if v.Limit != admin.LimitWorker || fmt.Sprint(v.Worker.Subtask) != owner || v.Seconds <= 0 || v.HotKey == nil || v.HotKey.Key != "whale" {
			return fmt.Errorf("the verdict is %+v", v)
		}
		return nil
	})
}

func (s *site) metric(name string) float64 {
	s.t.Helper()
	resp, err := http.Get("http://" + s.admin + "/metrics")
	check(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(s.t, err)
	m := regexp.MustCompile(`\n` + name + ` (\S+)\n`).FindSubmatch(text)
	if m == nil {
		s.t.Fatalf("there is no metric %s", name)
	}
	value, err := strconv.ParseFloat(string(m[1]), 64)
	check(s.t, err)
	return value
}

var passingJobs = flag.Int("jobs", 80, "how many jobs pass a stuck one; it takes a thousand to show a small leak of memory")

func TestManyJobsPassAStuckOneAndLeaveNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, `pprof: true
exchanges:
  stuck: {exec: [sleep, "600"], workers: {a: 2}}
  plain: {exec: [cat], workers: {a: 1}}
  acked: {exec: [cat], ack: line, workers: {a: 1}}`)
	a := s.serve("a")
	s.send("stuck").feed(bulk(10 << 20))
	a.await(a.stderr, "job started", 1)
	// The senders share this process, which spares starting so many.
	putFile(t, s.dir, "in", "1\n")
	send := func(jobs int) {
		var g errgroup.Group
		g.SetLimit(8)
		for i := range jobs {
			g.Go(func() error {
				var stdout, stderr strings.Builder
				args := []string{"send", filepath.Join(s.dir, "nodes.yaml"), []string{"plain", "acked"}[i%2], filepath.Join(s.dir, "in")}
				if status := execute(newRootCommand(), args, &stdout, &stderr); status != 0 || stdout.String() != "1\n" {
					return fmt.Errorf("job %d exited with %d and wrote %q and %q", i, status, &stdout, &stderr)
				}
				return nil
			})
		}
		check(t, g.Wait())
	}
	live := func(name string) float64 {
		resp, err := http.Get("http://" + s.admin + "/debug/pprof/heap?gc=1")
		check(t, err)
		_, _ = io.Copy(io.Discard, resp.Body) // the collection is all that is wanted
		resp.Body.Close()
		return s.metric(name)
	}
	send(24)
	limits := map[string]float64{"go_goroutines": 8, "process_open_fds": 4, "go_memstats_heap_alloc_bytes": 4 << 20}
	for name := range limits {
		limits[name] += live(name)
	}
	send(*passingJobs)
	for name, limit := range limits {
		eventually(t, func() error {
			if got := live(name); got > limit {
				return fmt.Errorf("%s is %.0f, want at most %.0f", name, got, limit)
			}
			return nil
		})
	}
}
