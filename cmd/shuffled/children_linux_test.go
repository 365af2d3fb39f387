package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// escapes starts tools that leave the worker's process group in every way, and waits
// for them. Each adds its ID to the file pids.
const escapes = `tool='echo $$ >>pids; exec sleep 600'
(setsid sh -c "$tool" &)
timeout 600 sh -c "$tool" &
[ -e first ] || env -i sh -c "$tool" & # which only its group gives away
setsid sh -c "env -i sh -c '$tool'; :" &
wait`

const escaping = 4

func living(pids string) error {
	for pid := range strings.FieldsSeq(pids) {
		if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
			return fmt.Errorf("a process lives on: %.40s", stat)
		}
	}
	return nil
}

func TestATimeoutEndsWhatHasLeftTheGroup(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runIn(t, dir, "-j 1 --ack line --timeout 2s --retries 0 --rejects bad", "read -r x\n"+escapes).feed("a\n").exits(3)
	pids := fileText(t, dir, "pids")
	if err := living(pids); err != nil || len(strings.Fields(pids)) != escaping {
		t.Errorf("of the tools %q: %v", pids, err)
	}
}

func TestAKilledJobLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	w := &way{t: t, dir: t.TempDir()}
	c := runIn(t, w.dir, "-j 1", escapes)
	c.write("a\n")
	w.awaitFile("pids", "\n", escaping)
	c.signal(syscall.SIGKILL)
	eventually(t, func() error { return living(w.text("pids")) })
}

// The second run's worker answers with how many of the first run's tools it finds alive.
const outlived = `read -r x || exit 0
if mkdir first 2>/dev/null; then ` + escapes + `; fi
for pid in $(cat pids); do grep -sv ') Z ' /proc/$pid/stat; done | wc -l`

func TestAResumedJobNeverRunsBesideTheOldOnesChildren(t *testing.T) {
	eachWay(t, "ack=line", outlived, func(t *testing.T, w *way) {
		w.put("in", "a\n")
		for _, name := range []string{"", "--job nightly"} {
			if name != "" && w.args[0] != "send" {
				continue
			}
			c := w.start("in --resume -o out " + name)
			w.awaitFile("pids", "\n", escaping-1)
			killGuardian(c)
			c.signal(syscall.SIGKILL)
			<-c.exited
			w.start("in --resume -o out " + name).exits(0)
			sameText(t, w.text("out"), "0\n")
			check(t, os.Remove(w.dir+"/first"))
			w.put("pids", "")
		}
	})
}

// killGuardian leaves a child with nobody to clean up after it.
func killGuardian(c *child) {
	processes, err := os.ReadDir("/proc")
	check(c.t, err)
	for _, p := range processes {
		name, _ := os.ReadFile("/proc/" + p.Name() + "/cmdline")
		status, _ := os.ReadFile("/proc/" + p.Name() + "/status")
		if string(name) == "shuffled-guardian\x00" && strings.Contains(string(status), fmt.Sprintf("PPid:\t%d\n", c.cmd.Process.Pid)) {
			var pid int
			_, err := fmt.Sscan(p.Name(), &pid)
			check(c.t, err)
			check(c.t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
}

func TestWorkersTakeNoThreadOfTheirNode(t *testing.T) {
	t.Parallel()
	const workers = 100
	c := prepare(t, "", "run", "-j", fmt.Sprint(workers), "--route", "broadcast", "--", "cat")
	c.cmd.Env = append(c.cmd.Env, "GOMAXPROCS=2")
	c.start().write("a\n")
	c.await(c.stdout, "a\n", workers)
	if threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", c.cmd.Process.Pid)); err != nil || len(threads) > workers/2 {
		t.Errorf("it has %d threads: %v", len(threads), err)
	}
	c.feed("").exits(0)
}

func TestALimitOnTasksFailsOneJobByName(t *testing.T) {
	prlimit, err := exec.LookPath("prlimit")
	if err != nil || os.Geteuid() != 0 {
		t.Skip("it takes root and prlimit to limit a user that nothing else runs as")
	}
	t.Parallel()
	s := newSite(t, "exchanges: {wide: {route: rebalance, exec: [cat], workers: {a: 150}}, small: {exec: [cat], workers: {a: 1}}}")
	node := prepare(t, s.dir, "serve", "nodes.yaml", "--node", "a")
	// The user can reach neither the test's binary nor its folder by name.
	self, err := os.Open(node.cmd.Path)
	check(t, err)
	defer self.Close()
	check(t, os.Chmod(s.dir+"/..", 0o755))
	user := uint32(100_000 + os.Getpid())
	node.cmd.Path, node.cmd.Args = prlimit, append([]string{prlimit, "--nproc=80", "/proc/self/fd/3"}, node.cmd.Args[1:]...)
	node.cmd.ExtraFiles, node.cmd.Env = []*os.File{self}, append(node.cmd.Env, "GOMAXPROCS=2")
	node.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	node.start()
	wide := s.send("wide")
	wide.write("a\n")
	wide.exits(1, "the limit on processes and threads")
	s.send("small").feed("a\n").exits(0)
}
