package format

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func readAnswers(a *Answers) (answers []string, err error) {
	for {
		answer, err := a.Next()
		if err != nil {
			return answers, err
		}
		answers = append(answers, string(answer))
	}
}

func TestAnswers(t *testing.T) {
	const text = "a;\"b\nc\"\r\n\n5\" nail\ntorn;\"x\n"
	for _, c := range []struct {
		dialect Dialect
		want    []string
		rest    string
	}{
		{Dialect{Format: JSONL}, []string{"a;\"b\n", "c\"\r\n", "\n", "5\" nail\n", "torn;\"x\n"}, ""},
		{Dialect{Format: CSV, Delimiter: ';'}, []string{"a;\"b\nc\"\r\n", "\n", "5\" nail\n"}, "torn;\"x\n"},
	} {
		a := NewAnswers(iotest.OneByteReader(strings.NewReader(text)), c.dialect, 0)
		got, err := readAnswers(a)
		equal(t, "answers", got, c.want)
		equal(t, "end", fmt.Sprint(err, string(a.Rest())), fmt.Sprint(io.EOF, c.rest))

		a = NewAnswers(strings.NewReader(text), c.dialect, 0)
		run, count, err := a.NextRun()
		equal(t, "run", fmt.Sprint(string(run), count, err), fmt.Sprint(strings.Join(c.want, ""), len(c.want), nil))
		equal(t, "Ready", a.Ready(), false)
	}
}

func TestEndlessAnswerIsBounded(t *testing.T) {
	const limit = 1 << 20
	a := NewAnswers(io.MultiReader(strings.NewReader("ok\n\""), repeatReader('\n')), Dialect{Format: CSV, Delimiter: ','}, limit)
	got, err := readAnswers(a)
	equal(t, "answers", got, []string{"ok\n"})
	if !errors.Is(err, ErrLongAnswer) || cap(a.w.buf) > limit+2 {
		t.Errorf("got %v with a buffer of %d bytes", err, cap(a.w.buf))
	}
	contains(t, err.Error(), "unclosed quote")
}

func TestAnswersToUnquotedRowsAreLines(t *testing.T) {
	records := []string{"1\ta\n", "2\t\"open\n", "3\t12\"\n", "4\t\"two\nlines\"\n", "5\t\"open\n"}
	d, left := Dialect{Format: TSV, Delimiter: '\t'}, records
	a := NewAnswers(strings.NewReader(strings.Join(records, "")), d, 0)
	a.Asked = func(i int) []byte { return []byte(left[i]) }
	var got []string
	for run, count, err := a.NextRun(); err == nil; run, count, err = a.NextRun() {
		for of := d.Of(run, count); len(run) > 0; run = run[of.RecordLen(run):] {
			got = append(got, string(run[:of.RecordLen(run)]))
		}
		left = left[count:]
	}
	equal(t, "answers", got, records)
}
