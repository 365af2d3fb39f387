package report

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"
)

// NewPage starts a report with the facts that its figures depend on. The program is
// the name of the one that is running.
func NewPage(title, program string) Page {
	return Page{Title: title, Facts: []Fact{
		{"Command", strings.Join(append([]string{program}, os.Args[1:]...), " ")},
		{"Date", time.Now().Format(time.RFC1123)},
		{"Host", fmt.Sprintf("%d cores, %s/%s, %s", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())},
	}}
}

// Save writes the file at path, unless that is empty. It leaves an earlier file
// alone if write fails.
func Save(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var b bytes.Buffer
	if err := write(&b); err != nil {
		return err
	}
	return os.WriteFile(path, b.Bytes(), 0o666)
}
