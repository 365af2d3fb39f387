//go:build unix

package transport_test

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

var kills = flag.Int("kills", 4, "how often a process that spills and keeps is killed")

const victimsFolder = "SHUFFLED_TEST_VICTIM"

func keptScript(attempt uint64) script { return script{seed: attempt, steps: 1500, consumers: 3} }

// beVictim spills, and keeps and releases one attempt after another, until it is killed. It
// says what it has done, and what it is about to.
func beVictim(t *testing.T, dir string) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	n := testnet.New(t, testnet.Local)
	a := n.Node("a", onDisk(dir), buffers(32))
	check(t, script{steps: 5000, consumers: 1}.write(n.Output(a, transport.OutputConfig{Exchange: "spilled", To: to(a, 1), Storage: transport.Spill})))
	for attempt := uint64(1); ; attempt++ {
		keptScript(attempt).keep(t, n, a, transport.OutputConfig{Exchange: fmt.Sprint(attempt), Attempt: attempt})
		if fmt.Println("finished", attempt); attempt > 2 {
			fmt.Println("releasing", attempt-2)
			check(t, a.Release(fmt.Sprint(attempt-2), attempt-2))
		}
	}
}

func TestAKilledProcessLeavesWholeOutputsAndNothingElse(t *testing.T) {
	if dir := os.Getenv(victimsFolder); dir != "" {
		beVictim(t, dir)
	}
	dir := t.TempDir()
	for round := range *kills {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			owed := killVictim(t, dir)
			if len(filesIn(dir)) == 0 {
				t.Fatal("it has left no files")
			}
			n := testnet.New(t, testnet.Local)
			a := n.Node("a", onDisk(dir), buffers(256))
			kept, err := a.Kept()
			check(t, err)
			for _, k := range kept {
				delete(owed, k.Attempt)
				s := keptScript(k.Attempt)
				for c := range s.consumers {
					in, err := a.OpenReplay(n.Ctx, transport.InputConfig{Exchange: k.Exchange, Attempt: k.Attempt, Subtask: c, Events: true}, []transport.Source{{}})
					check(t, err)
					check(t, s.read(in, c, 0, in.Next))
					in.Close()
				}
				check(t, a.Release(k.Exchange, k.Attempt))
			}
			if len(owed) > 0 {
				t.Errorf("these had finished, and are not kept: %v", owed)
			}
			check(t, a.Close())
			if left, _ := filepath.Glob(dir + "/*"); len(left) > 0 {
				t.Errorf("these are left: %q", left)
			}
		})
	}
}

// killVictim returns the attempts that it had finished and not begun to release.
func killVictim(t *testing.T, dir string) map[uint64]bool {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+strings.Split(t.Name(), "/")[0]+"$")
	cmd.Env, cmd.Stderr = append(os.Environ(), victimsFolder+"="+dir), os.Stderr
	_, err := cmd.StdinPipe()
	check(t, err)
	said, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	owed, last := map[uint64]bool{}, 1+rand.Uint64N(3)
	for lines, began := bufio.NewScanner(said), time.Now(); lines.Scan(); {
		var what string
		var attempt uint64
		if _, err := fmt.Sscan(lines.Text(), &what, &attempt); err != nil {
			t.Error(lines.Text())
		} else if what == "releasing" {
			delete(owed, attempt)
		} else if owed[attempt] = true; attempt == last {
			// Any moment of the next attempt or two, however fast this machine is.
			time.AfterFunc(rand.N(time.Since(began)), func() { _ = cmd.Process.Kill() })
		} else {
			began = time.Now()
		}
	}
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		t.Fatalf("it was not killed: %v", cmd.ProcessState)
	}
	return owed
}
