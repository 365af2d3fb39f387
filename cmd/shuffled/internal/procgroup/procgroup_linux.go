package procgroup

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// deathWait is how long a killed process is waited for. One that is stuck in the
// kernel for longer will run none of its own code again.
const deathWait = 2 * time.Second

// dieWithParent spares the command itself the wait for the guardian.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// executable leads to this program even after an upgrade has replaced its file.
func executable() (string, error) {
	const self = "/proc/self/exe"
	if _, err := os.Stat(self); err != nil {
		return os.Executable()
	}
	return self, nil
}

// sweep kills the processes that match and their descendants, until it finds none that
// it may kill. One may start another just before it dies.
func sweep(matches func(group int, mark string) bool) {
	for began, pause := time.Now(), time.Millisecond; time.Since(began) < deathWait; pause *= 2 {
		killed := false
		for _, pid := range find(matches) {
			err := syscall.Kill(pid, syscall.SIGKILL)
			killed = killed || err == nil
		}
		if !killed {
			return
		}
		time.Sleep(pause)
	}
}

// find returns the living processes that match, and their descendants.
func find(matches func(group int, mark string) bool) (found []int) {
	entries, _ := os.ReadDir("/proc")
	others := map[int][]int{} // by parent
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		parent, group, alive := describe(entry.Name())
		switch {
		case !alive:
		case matches(group, markOf(entry.Name())):
			found = append(found, pid)
		default:
			others[parent] = append(others[parent], pid)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, others[found[i]]...)
	}
	return found
}

func describe(pid string) (parent, group int, alive bool) {
	// After the name in brackets come the state, the parent and the group, and the
	// eighteenth field counts the threads. One that has gone has none of them.
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 18 || fields[0] == "Z" && fields[17] == "1" {
		return 0, 0, false
	}
	parent, _ = strconv.Atoi(fields[1])
	group, _ = strconv.Atoi(fields[2])
	return parent, group, true
}

// markOf returns the mark that a process was started with, or "".
func markOf(pid string) string {
	environ, _ := os.ReadFile("/proc/" + pid + "/environ") // another user's is closed to us
	for variable := range bytes.SplitSeq(environ, []byte{0}) {
		if mark, found := bytes.CutPrefix(variable, []byte(markVariable+"=")); found {
			return string(mark)
		}
	}
	return ""
}
