//go:build linux

package main

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var sortRounds = flag.Int("sort.rounds", 3, "how often BenchmarkSortBesideGNU runs each command")

// writeClicks writes a CSV file whose third column is one of two million users.
func writeClicks(b *testing.B, path string, size int) {
	f, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	w, r := bufio.NewWriter(f), rand.New(rand.NewPCG(1, 1))
	fmt.Fprintln(w, "id,time,user,verb,path,status,bytes,agent")
	for id := 0; size > 0; id++ {
		n, err := fmt.Fprintf(w, "%08d,%d,user-%07d,GET,/catalogue/items/%06d,200,%d,Mozilla/5.0 (X11; Linux x86_64)\n",
			id, 1714564800+r.IntN(30*86400), r.IntN(2_000_000), r.IntN(1_000_000), r.IntN(100_000))
		if size -= n; err != nil {
			b.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil {
		b.Fatal(err)
	}
	if err := f.Sync(); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkSortBesideGNU checks the targets of --sort on 2 GB in 64 MiB.
func BenchmarkSortBesideGNU(b *testing.B) {
	large, small := filepath.Join(b.TempDir(), "large.csv"), filepath.Join(b.TempDir(), "small.csv")
	writeClicks(b, large, 2e9)
	writeClicks(b, small, 2e8)
	ours := append([]string{os.Args[0]}, strings.Fields("run -j 2 --key user --sort --memory 64MiB")...)
	commands := [][]string{slices.Concat(ours, []string{large}), slices.Concat(ours, []string{small}),
		append(strings.Fields("sort -s -S 64M --parallel=2 -t, -k3,3"), large)}
	seconds, resident := make([][]float64, len(commands)), 0.0
	for range *sortRounds {
		for i, args := range commands {
			cmd, began := exec.Command(args[0], args[1:]...), time.Now()
			cmd.Env = append(os.Environ(), "SHUFFLED_TEST_MAIN=1", "LC_ALL=C")
			if err := cmd.Run(); err != nil {
				b.Fatal(args, err)
			}
			if seconds[i] = append(seconds[i], time.Since(began).Seconds()); i == 0 {
				resident = max(resident, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
			}
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(seconds[i]))[len(seconds[i])/2] }
	speed, growth := median(2)/median(0), median(0)/median(1)
	report := fmt.Sprintf("%.1f s to sort's %.1f s, %.2f times its speed (target 2); %.0f MiB resident (160); %.1f times as long for ten times the input (13)",
		median(0), median(2), speed, resident, growth)
	if b.Log(report); speed < 2 || resident > 160 || growth > 13 {
		b.Error("a target is missed")
	}
}
