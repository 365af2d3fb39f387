package logqueue

import (
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALogThatNobodyReadsDropsLinesAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const backlog = 100
		r, w := io.Pipe()
		q := New(slog.NewTextHandler(w, nil), slog.LevelInfo, backlog)
		log := q.Logger().With("node", "a")
		log.Info("first")
		synctest.Wait()
		for range backlog + 7 {
			log.Debug("this takes no room")
			log.Info("more")
		}
		if got := q.Dropped(); got != 7 {
			t.Errorf("%d lines were dropped, want 7", got)
		}
		q.Flush(time.Second) // it must return, though nothing has been read

		go func() {
			q.Flush(time.Second)
			w.Close()
		}()
		text, err := io.ReadAll(r)
		if err != nil || strings.Count(string(text), "node=a") != backlog+1 || !strings.HasSuffix(string(text), "dropped=7\n") {
			t.Errorf("the log is\n%s%v", text, err)
		}
	})
}
