package main

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var seed = flag.Uint64("seed", 1, "of the moments at which workers are killed")

// TestMain lets the job start this binary as its workers.
func TestMain(m *testing.M) {
	if isWorker() {
		main()
		return
	}
	m.Run()
}

func plainLoop() (result []string) {
	for window := int64(0); window < lineCount; window += windowSize {
		counts := map[string]int{}
		for now := window; now < window+windowSize; now++ {
			for word := range strings.FieldsSeq(line(now)) {
				counts[word]++
			}
		}
		result = append(result, summary(window, topic(window), counts))
	}
	return result
}

func TestResultIsExactWithASlowSinkAndKilledWorkers(t *testing.T) {
	dir, rng := t.TempDir(), rand.New(rand.NewPCG(*seed, 0))
	var (
		processes sync.Map // by node
		killer    sync.WaitGroup
		done      = make(chan struct{})
	)
	killer.Go(func() {
		for _, after := range []int64{rng.Int64N(4) + 1, rng.Int64N(7) + 5, rescaleAt - 1, rescaleAt, rescaleAt + rng.Int64N(8) + 1} {
			for lastCheckpoint(dir).Number < after {
				select {
				case <-done:
					return
				case <-time.After(time.Millisecond):
				}
			}
			time.Sleep(time.Duration(rng.IntN(30)) * time.Millisecond)
			p, _ := processes.Load(nodes[rng.IntN(len(nodes))])
			_ = p.(*os.Process).Kill() // it may be the one that was killed last
		}
	})
	got, err := coordinate(t.Context(), plan{Dir: dir, Delay: time.Millisecond}, func(node string, p *os.Process) { processes.Store(node, p) })
	close(done)
	killer.Wait()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(plainLoop(), got); diff != "" {
		t.Errorf("result (-want +got):\n%s", diff)
	}
	if last := lastCheckpoint(dir); last.Attempt < 2 || overtaken(t, dir) == 0 {
		t.Errorf("the last checkpoint is %+v, and %d records were overtaken", last, overtaken(t, dir))
	}
}

// overtaken counts the records in all checkpoints.
func overtaken(t *testing.T, dir string) (records int) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	for _, path := range paths {
		var s snapshot
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &s)
		}
		if err != nil {
			t.Fatal(err)
		}
		records += len(s.Unread)
	}
	return records
}
