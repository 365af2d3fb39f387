package sender

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
)

// rerouting returns the output of a sender that keeps order, and has sent so many records.
func rerouting(stdout *strings.Builder, sent uint64) *output {
	s := &sender{
		Options: Options{Exchange: &config.Exchange{KeepOrder: true}, Stdout: stdout},
		workers: []string{"a"}, spec: protocol.Start{Reroute: true}, producers: []*producer{{files: []string{"in"}}}, rejects: &rejects{},
	}
	s.producers[0].sent.Store(sent)
	return newOutput(s, format.Dialect{Format: format.Lines})
}

func answers(first, count int) (text string) {
	for id := first; id < first+count; id++ {
		text += fmt.Sprintln(id)
	}
	return text
}

func TestRepeatedAnswersArePrintedOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stdout strings.Builder
		total := rapid.IntRange(1, 300).Draw(t, "total")
		o := rerouting(&stdout, uint64(total))
		answer := func(first, count int) {
			if err := o.take(protocol.KindAnswers, append(protocol.AppendNumbers(nil, 0, uint64(first), uint64(count)), answers(first, count)...)); err != nil {
				t.Fatal(err)
			}
		}
		for range rapid.IntRange(0, 20).Draw(t, "runs") {
			first := rapid.IntRange(0, total-1).Draw(t, "first")
			answer(first, rapid.IntRange(1, total-first).Draw(t, "count"))
		}
		answer(0, total)
		if err := o.flush(); err != nil || stdout.String() != answers(0, total) || o.sender.done.Load() != uint64(total) {
			t.Fatalf("%d are done, and the output is %q (%v)", o.sender.done.Load(), &stdout, err)
		}
		if open, held := len(o.settled[0].open), len(o.order.lanes[0].held); open+held > 0 {
			t.Fatalf("%d words and %d runs are still kept", open, held)
		}
	})
}

func TestOrderAdmitsFewerRecordsWhenAnswersAreLarge(t *testing.T) {
	o := newOrder(1, 2, func([]byte, uint64) error { return nil })
	answer, id := make([]byte, 1<<20), uint64(1)
	for ; id < o.limit(0); id++ {
		if err := o.add(0, id, 1, answer); err != nil || id > orderBudget>>20 {
			t.Fatalf("%d MiB wait for the first answer (%v)", id, err)
		}
	}
	if err := o.add(0, 0, 1, answer); err != nil || o.limit(0) <= id {
		t.Fatalf("once the first answer is in, the limit is %d after %d (%v)", o.limit(0), id, err)
	}
}

func TestAnswersBeyondTheBudgetWaitOnDisk(t *testing.T) {
	const size, count = 1 << 20, 3 * orderBudget >> 20
	answer := func(id uint64) []byte { return bytes.Repeat([]byte{byte(id)}, size) }
	printed := uint64(0)
	o := newOrder(1, 2, func(b []byte, _ uint64) error {
		if !bytes.Equal(b, answer(printed)) {
			t.Fatalf("answer %d is damaged or out of turn", printed)
		}
		printed++
		return nil
	})
	for id := uint64(count - 1); id > 0; id-- {
		if err := o.add(0, id, 1, answer(id)); err != nil {
			t.Fatal(err)
		}
	}
	inMemory := 0
	for _, run := range o.lanes[0].held {
		inMemory += len(run.answers)
	}
	if inMemory > orderBudget || o.limit(0) > 2 {
		t.Fatalf("%d MiB are in memory, and records up to %d are admitted", inMemory>>20, o.limit(0))
	}
	if err := o.add(0, 0, 1, answer(0)); err != nil || printed != count || o.overflow != nil || o.memory != 0 {
		t.Fatalf("%d answers are printed, and %d bytes and the file %v are kept (%v)", printed, o.memory, o.overflow, err)
	}
}

func TestALedgerIsRebuiltFromItsRanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l, rebuilt ledger
		settled := map[uint64]bool{}
		for range rapid.IntRange(0, 30).Draw(t, "runs") {
			first, count := rapid.Uint64Range(0, 400).Draw(t, "first"), rapid.Uint64Range(1, 80).Draw(t, "count")
			if l.settleAll(first, count) {
				for id := range count {
					settled[first+id] = true
				}
			}
		}
		for _, ids := range l.ranges() {
			rebuilt.settleAll(ids[0], ids[1]-ids[0])
		}
		for id := range uint64(500) {
			if rebuilt.has(id) != settled[id] {
				t.Fatalf("from %v, record %d is settled: %v", l.ranges(), id, rebuilt.has(id))
			}
		}
	})
}

func TestMalformedRepliesAreRefused(t *testing.T) {
	for _, reply := range []string{"a", "a\x01\x00\x01x\n", "a\x00\x09\x02x\ny\n", "a\x00\x00\x00", "r\x00\x00\x05\x01\x00x\n", "r\x00\x00\x00\x01\x7fx\n", "e\x80",
		"t", "t\x00\x00\x00\x01x", "t\x00\x0a\x00\x01x\n", "t\x00\x80", "b\x01x", "?",
	} {
		if err := rerouting(new(strings.Builder), 10).take(reply[0], []byte(reply[1:])); !errors.Is(err, protocol.ErrMalformed) {
			t.Errorf("%q gives %v", reply, err)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add([]byte("\x00\x02\x02x\ny\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		o := rerouting(new(strings.Builder), 200)
		for _, kind := range []byte{protocol.KindAnswers, protocol.KindAnswers, protocol.KindReject, protocol.KindReturn} {
			if o.take(kind, body) == nil && o.sender.done.Load() > 200 {
				t.Fatalf("%d of 200 records are done", o.sender.done.Load())
			}
		}
	})
}
