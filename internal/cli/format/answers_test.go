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
		{Dialect{CSV, ';'}, []string{"a;\"b\nc\"\r\n", "\n", "5\" nail\n"}, "torn;\"x\n"},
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
	a := NewAnswers(io.MultiReader(strings.NewReader("ok\n\""), repeatReader('\n')), Dialect{CSV, ','}, limit)
	got, err := readAnswers(a)
	equal(t, "answers", got, []string{"ok\n"})
	if !errors.Is(err, ErrLongAnswer) || cap(a.w.buf) > limit+2 {
		t.Errorf("got %v with a buffer of %d bytes", err, cap(a.w.buf))
	}
	contains(t, err.Error(), "unclosed quote")
}
