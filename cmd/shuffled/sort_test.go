//go:build unix

package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// clicks returns rows of user, time and a note that tells them apart.
func clicks(seed uint64, count int) (rows [][]string) {
	r := rand.New(rand.NewPCG(seed, 0))
	for i := range count {
		user := fmt.Sprint([]string{"u", "Lee, \"A\" ", "two\nlines"}[r.IntN(3)], r.IntN(100))
		rows = append(rows, []string{user, strconv.Itoa(r.IntN(120) - 10), fmt.Sprintf("%d-%0200d", seed, i)})
	}
	return rows
}

func tableOf(t *testing.T, rows [][]string) string {
	t.Helper()
	var text strings.Builder
	check(t, csv.NewWriter(&text).WriteAll(append([][]string{{"user", "time", "note"}}, rows...)))
	return text.String()
}

// wantSorted checks that each user's rows are in one part, and each part in stable order.
func wantSorted(t *testing.T, dir string, rows [][]string, within func(a, b []string) int) {
	t.Helper()
	rows = slices.Clone(rows)
	slices.SortStableFunc(rows, func(a, b []string) int { return cmp.Or(strings.Compare(a[0], b[0]), within(a, b)) })
	paths, err := filepath.Glob(filepath.Join(dir, "part-*"))
	check(t, err)
	total := 0
	for _, path := range paths {
		text, users := fileText(t, path), map[string]bool{}
		got, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		check(t, err)
		for _, row := range got[1:] {
			users[row[0]] = true
		}
		sameText(t, text, tableOf(t, slices.DeleteFunc(slices.Clone(rows), func(row []string) bool { return !users[row[0]] })))
		total += len(got) - 1
	}
	if total != len(rows) {
		t.Errorf("the parts have %d rows of %d", total, len(rows))
	}
}

func asTheyCame(_, _ []string) int { return 0 }

func latestFirst(a, b []string) int {
	x, _ := strconv.Atoi(a[1])
	y, _ := strconv.Atoi(b[1])
	return y - x
}

func TestSortGroupsMoreThanFitsInMemory(t *testing.T) {
	t.Parallel()
	dir, rows := t.TempDir(), clicks(1, 20000)
	putFile(t, dir, "in.csv", tableOf(t, rows))
	for flags, within := range map[string]func(a, b []string) int{"--sort": asTheyCame, "--nodes 2 --sort-by time:nr -- cat": latestFirst} {
		spawn(t, dir, strings.Fields("run in.csv -j 3 --key user --memory 2MiB --spill runs --out-dir out --force "+flags)...).exits(0).balances(len(rows), 0)
		wantSorted(t, filepath.Join(dir, "out"), rows, within)
		wantFiles(t, filepath.Join(dir, "runs"))
	}
}

func TestSortedOrderIsThatOfSendersAndTheirFiles(t *testing.T) {
	t.Parallel()
	s := twoNodes(t, "  users: {format: csv, key: user, sort-by: 'time:nr', spill: runs, exec: [cat], dir: out, workers: {a: 1, b: 2}}")
	var rows [][]string
	for i := range uint64(3) {
		rows = append(rows, clicks(i, 3000)...)
		putFile(t, s.dir, fmt.Sprint(i), tableOf(t, clicks(i, 3000)))
	}
	// The first file is mapped only when the second is done.
	second := s.send("users 2 --job j --sender 1/2")
	spawn(t, s.dir, "send", "nodes.yaml", "users", "0", "1", "--job", "j", "--sender", "0/2",
		"--map", `if [ "$SHUFFLED_FILE" = 1 ]; then cat; touch done; else until [ -e done ]; do sleep 0.01; done; cat; fi`).exits(0).balances(6000, 0)
	second.exits(0).balances(3000, 0)
	wantSorted(t, filepath.Join(s.dir, "out", "j"), rows, latestFirst)
}

func TestAValueThatIsNoNumberIsABadRecord(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "in.jsonl", `{"u":1,"t":10}`+"\n"+`{"u":1,"t":"soon"}`+"\n"+`{"u":1.0,"t":9}`+"\n")
	c := spawn(t, dir, strings.Fields("run in.jsonl --key u --sort-by t:n --rejects bad")...).exits(3, `in.jsonl:2: "soon" is not a number`)
	c.balances(2, 1)
	sameText(t, c.stdout.String(), `{"u":1.0,"t":9}`+"\n"+`{"u":1,"t":10}`+"\n")
}

func TestAKilledSortLeavesNoRuns(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "in.csv", tableOf(t, clicks(1, 20000)))
	// The worker has its first record only once all runs are on disk.
	c := spawn(t, dir, "run", "in.csv", "-j", "1", "--key", "user", "--sort", "--memory", "2MiB", "--spill", "runs",
		"--", "sh", "-c", "read header; read row; echo merging >&2; exec sleep 60")
	c.await(c.stderr, "merging", 1)
	c.signal(syscall.SIGKILL)
	<-c.exited
	wantFiles(t, filepath.Join(dir, "runs"))
}

func TestASortThatCannotWriteFailsByName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "in.csv", tableOf(t, clicks(1, 20000)))
	c := prepare(t, dir, strings.Fields("run in.csv -j 1 --key user --sort --memory 2MiB --spill runs --out-dir out")...)
	sh, err := exec.LookPath("sh")
	check(t, err)
	c.cmd.Path, c.cmd.Args = sh, append([]string{"sh", "-c", `ulimit -f 64; exec "$@"`, "sh"}, c.cmd.Args...)
	c.start().exits(1, "cannot sort on disk in runs: file too large")
	wantFiles(t, filepath.Join(dir, "out"))

	check(t, os.Remove(filepath.Join(dir, "runs")))
	putFile(t, dir, "runs", "")
	spawn(t, dir, strings.Fields("run --key 1 --sort --spill runs")...).exits(1, "cannot sort on disk in runs")
}
