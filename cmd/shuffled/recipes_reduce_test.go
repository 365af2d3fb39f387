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
