package console

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rs/zerolog"
)

func TestALogThatNobodyReadsDropsLinesAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		log := NewLog(w, zerolog.InfoLevel)
		log.Info("first")
		synctest.Wait()
		for range logBacklog + 7 {
			log.Info("more")
		}
		if got := log.Dropped(); got != 7 {
			t.Errorf("%d lines were dropped, want 7", got)
		}
		log.Close() // it must return, though nothing has been read

		go func() {
			<-log.closed
			w.Close()
		}()
		text, err := io.ReadAll(r)
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		if last := lines[len(lines)-1]; err != nil || len(lines) != logBacklog+2 || !strings.Contains(last, fmt.Sprintf("%q:7", "lines")) {
			t.Errorf("the log has %d lines and ends in %s: %v", len(lines), last, err)
		}
	})
}
