package admin

// A worker's last words are so many lines of its standard error, each cut to stderrBytes.
const (
	stderrLines = 10
	stderrBytes = 300
)

// A tail is the last lines of a stream, in a ring.
type tail struct {
	lines [stderrLines][]byte
	count uint64
}

// Stderr notes a line of the worker's standard error.
func (w *Worker) Stderr(line []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	slot := &w.stderr.lines[w.stderr.count%stderrLines]
	*slot = append((*slot)[:0], line[:min(len(line), stderrBytes+1)]...)
	w.stderr.count++
}

func (w *Worker) lastLines() (lines []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := w.stderr.count - min(w.stderr.count, stderrLines); i < w.stderr.count; i++ {
		lines = append(lines, tidy(string(w.stderr.lines[i%stderrLines]), stderrBytes))
	}
	return lines
}

// Restarted counts a restart of the worker's process.
func (w *Worker) Restarted() {
	w.restarts.Add(1)
	w.accuse(false)
}

// Rejected counts a record that the worker has given up on.
func (w *Worker) Rejected() {
	w.rejected.Add(1)
	w.accuse(false)
}

// Failed says that the worker fails its job.
func (w *Worker) Failed() { w.accuse(true) }

func (w *Worker) accuse(guilty bool) {
	j := w.job
	j.monitor.mu.Lock()
	defer j.monitor.mu.Unlock()
	if !j.guilty && j.ending.at.IsZero() {
		j.suspect, j.guilty = w, guilty
	}
}
