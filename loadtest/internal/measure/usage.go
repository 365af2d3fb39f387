package measure

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"time"
)

// Usage is what this process has used so far.
type Usage struct {
	CPU    time.Duration // user and system; zero where it is not known
	Allocs uint64        // heap objects
}

// ReadUsage does not stop the world, so it may be called during a measurement.
func ReadUsage() Usage {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:objects"}, {Name: "/gc/heap/tiny/allocs:objects"}}
	metrics.Read(samples)
	return Usage{CPU: cpuTime(), Allocs: samples[0].Value.Uint64() + samples[1].Value.Uint64()}
}

// Since returns what was used after an earlier reading.
func (u Usage) Since(earlier Usage) Usage {
	return Usage{CPU: u.CPU - earlier.CPU, Allocs: u.Allocs - earlier.Allocs}
}

// LiveHeap returns the bytes that the process can still reach. It collects twice, which also
// empties every sync.Pool.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC()
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64())
}

// PeakRSS returns the most memory that this process has had resident, or zero
// without /proc. Getrusage will not do: its figure includes the parent's.
func PeakRSS() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, line, _ := bytes.Cut(status, []byte("VmHWM:"))
	var kib int64
	if _, err := fmt.Sscan(string(line), &kib); err != nil {
		return 0
	}
	return kib << 10
}
