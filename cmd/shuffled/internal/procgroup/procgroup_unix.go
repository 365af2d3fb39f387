//go:build unix

package procgroup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
)

const (
	markVariable = "SHUFFLED_MARK"
	// spareThreads is how many goroutines, beyond those that run, may be in system calls
	// while the commands have all the tasks that the system allows.
	spareThreads = 8
)

// owner tells this process's marks from those of any other.
var owner = rand.Text()[:13]

// starts lets one command start at a time, since each start holds a thread.
var starts struct {
	sync.Mutex
	count int
}

// Start starts cmd in a group of its own, which a terminal's Ctrl-C does not reach.
// If it reads the terminal it is stopped, which the caller must look out for. The
// family, which may be empty and has no colon, is for KillStrays.
func Start(cmd *exec.Cmd, family string) (Group, error) {
	return start(cmd, family, &syscall.SysProcAttr{Setpgid: true})
}

// StartSession starts cmd in a session of its own. That has no terminal, so a
// prompt for a password fails at once.
func StartSession(cmd *exec.Cmd) (Group, error) {
	return start(cmd, "", &syscall.SysProcAttr{Setsid: true})
}

func start(cmd *exec.Cmd, family string, attr *syscall.SysProcAttr) (Group, error) {
	starts.Lock()
	defer starts.Unlock()
	if starts.count == 0 {
		makeThreads(runtime.GOMAXPROCS(0) + spareThreads)
	}
	starts.count++
	g := Group{mark: fmt.Sprintf("%s:%s:%d", family, owner, starts.count)}
	dieWithParent(attr)
	cmd.SysProcAttr, cmd.Env = attr, append(cmd.Environ(), markVariable+"="+g.mark)
	if err := cmd.Start(); err != nil {
		return Group{}, explain(err)
	}
	g.id = cmd.Process.Pid
	if err := guardian.watch(g); err != nil {
		g.Kill()
		_ = cmd.Wait() // it was killed
		return Group{}, explain(err)
	}
	return g, nil
}

func explain(err error) error {
	if errors.Is(err, syscall.EAGAIN) {
		return fmt.Errorf("%w: the limit on processes and threads is reached, as set by ulimit -u, TasksMax or a pod's PID limit", err)
	}
	return err
}

// makeThreads has the runtime make threads while it can. It keeps them for good, and
// it crashes if it is refused one.
func makeThreads(count int) {
	var locked, unlocked sync.WaitGroup
	locked.Add(count)
	for range count {
		unlocked.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	unlocked.Wait()
}

// Terminate asks the process group to end, and wakes it so that it can.
func (g Group) Terminate() {
	g.signal(syscall.SIGTERM)
	g.signal(syscall.SIGCONT)
}

// Suspend stops the process group, or lets it go on.
func (g Group) Suspend(suspend bool) {
	if suspend {
		g.signal(syscall.SIGSTOP)
	} else {
		g.signal(syscall.SIGCONT)
	}
}

func (g Group) signal(s syscall.Signal) { _ = syscall.Kill(-g.id, s) }

// Release lets whatever is left of the group outlive this process.
func (g Group) Release() { guardian.forget(g) }

// kills lets one search of the system's processes serve all the groups that wait for
// one, as thousands may when a job fails.
var kills struct {
	searching sync.Mutex
	mu        sync.Mutex // guards waiting
	waiting   []Group
}

// Kill ends all of the group's processes, and returns once they are gone.
func (g Group) Kill() {
	kills.mu.Lock()
	kills.waiting = append(kills.waiting, g)
	kills.mu.Unlock()

	kills.searching.Lock()
	defer kills.searching.Unlock()
	kills.mu.Lock()
	groups := kills.waiting
	kills.waiting = nil
	kills.mu.Unlock()
	killGroups(groups)
}

func killGroups(groups []Group) {
	if len(groups) == 0 {
		return
	}
	ids, marks := map[int]bool{}, map[string]bool{}
	for _, g := range groups {
		ids[g.id], marks[g.mark] = true, true
	}
	sweep(func(group int, mark string) bool { return ids[group] || marks[mark] })
	for _, g := range groups {
		g.signal(syscall.SIGKILL) // which is all that there is without /proc
	}
}

// KillStrays ends what other processes have started in a family, and returns once that is gone.
func KillStrays(family string) {
	sweep(func(_ int, mark string) bool {
		rest, related := strings.CutPrefix(mark, family+":")
		return related && !strings.HasPrefix(rest, owner)
	})
}
