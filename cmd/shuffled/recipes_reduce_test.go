//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestRecipeForSessions(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("the recipe needs python3")
	}
	dir, log, want := t.TempDir(), "user,time,page\n", ""
	for _, time := range []int{5000, 900, 10000, 80, 5001} {
		log += numbered(fmt.Sprintf("\"Lee, %%d\",%d,\"a\nb\"", time), 1, 30)
	}
	for _, session := range []string{"80,900,2", "5000,5001,2", "10000,10000,1"} {
		want += numbered(`"Lee, %d",`+session, 1, 30)
	}
	putFile(t, dir, "clicks.csv", log)
	recipe(t, dir, "Sessions from a click log that is larger than memory", "/var/tmp", "runs").start().exits(0).balances(150, 0)
	sameLines(t, fileText(t, dir, "sessions.csv"), want)
}

func TestRecipeForMapShuffleReduce(t *testing.T) {
	t.Parallel()
	const heading = "Map, shuffle, reduce"
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "books"), 0o755))
	for i, words := range []string{"to be, or not to be", "to do is to be", "do be do be do, to boot"} {
		putFile(t, dir, fmt.Sprint("books/", i), words+"\n")
	}
	got := recipe(t, dir, heading, "NR <= 10", "NR <= 2").start().exits(0).stdout.String()
	sameText(t, strings.Join(strings.Fields(got), " "), "5 be 5 to")
}

func TestRecipeForAJoin(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "users.txt", numbered("%[1]d user%[1]d", 1, 30))
	putFile(t, dir, "orders.txt", numbered("%d tea", 11, 40)+numbered("%d jam", 11, 20))
	c := recipe(t, dir, "A join").start().exits(0)
	c.balances(70, 0)
	sameLines(t, c.stdout.String(), numbered("user%d tea", 11, 30)+numbered("user%d jam", 11, 20))
}

func TestRecipeForACombiner(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "logs"), 0o755))
	for i := range 3 {
		putFile(t, dir, fmt.Sprint("logs/", i), numbered("guest /%d", 1, 1000)+numbered("user%d /", i, 2))
	}
	c := recipe(t, dir, "A combiner for a hot key").start().exits(0)
	c.balances(9, 0)
	sameLines(t, c.stdout.String(), "guest 3000\nuser0 1\nuser1 2\nuser2 3\n")
}

func TestRecipeForTwoStages(t *testing.T) {
	t.Parallel()
	const heading = "Two stages that fail together"
	dir := t.TempDir()
	putFile(t, dir, "words.txt", "To\nbe\nto\nBE\nor\n")
	for stage, failing := range map[string]string{"tr A-Z a-z": `sh -c "cat; exit 7"`, "uniq -c": `sh -c "uniq -c; exit 7"`} {
		recipe(t, dir, heading, stage, failing).start().exits(1, "exit status 7")
		wantFiles(t, dir, "words.txt")
	}
	recipe(t, dir, heading).start().exits(0).balances(5, 0)
	var counts strings.Builder
	for line := range strings.Lines(fileText(t, dir, "counts.txt")) {
		counts.WriteString(strings.TrimLeft(line, " "))
	}
	sameLines(t, counts.String(), "2 be\n1 or\n2 to\n")
}
