package format

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func readAnswers(a *Answers) (answers []string, err error) {
	for {
		run, count, err := a.NextRun()
		if err != nil {
			return answers, err
		}
		for of := a.dialect.Of(run, count); count > 1; count-- {
			answers, run = append(answers, string(run[:of.RecordLen(run)])), run[of.RecordLen(run):]
		}
		answers = append(answers, string(run))
	}
}

func TestOutputIsSplitAlikeHoweverItArrives(t *testing.T) {
	csv, tsv, jsonl := Dialect{Format: CSV, Delimiter: ','}, Dialect{Format: TSV, Delimiter: '\t'}, Dialect{Format: JSONL}
	for _, c := range []struct {
		dialect    Dialect
		want       []string
		rest, fail string
	}{
		{dialect: Dialect{Format: Lines}, want: []string{"a,\"b\n", "{\n"}, rest: "c"},
		{dialect: csv, want: []string{"a,\"b\nc\"\r\n", "\n", "5\" nail\n", `{"note": "Dear Sir,"}` + "\n", "[x],\"y\nz\"\n"}, rest: "torn,\"x\n"},
		{dialect: csv, want: []string{"a\n"}, rest: "\"Lee\n\"Ray\n", fail: "--output-format"},
		{dialect: tsv, want: []string{"\"a\n", "\"b\" c\n", "\"d\ne\"\n", "\"f\n", "g\n"}},
		{dialect: jsonl, want: []string{"{\n \"a\": [\"}\\\"\",\n NaN]\n}\n", "{\"a\":{}\n}\n", "7\n", "[worker 1\n", "{\"cut\n", "\n", "[]\n"}, rest: "[\n1,\n"},
		{dialect: jsonl, rest: "{\"a\":1,\n{\"a\":2,\n", fail: "--output-format"},
	} {
		text := strings.Join(c.want, "") + c.rest
		for _, src := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			a := NewAnswers(src, c.dialect, 1<<10)
			got, err := readAnswers(a)
			equal(t, "answers", got, c.want)
			if c.fail != "" {
				contains(t, err.Error(), c.fail)
			} else {
				equal(t, "end", fmt.Sprint(err, string(a.Rest())), fmt.Sprint(io.EOF, c.rest))
			}
		}
	}
}

func TestNestingCountsBracketsOutsideStrings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, most := "", math.MinInt
		for range rapid.IntRange(1, 4).Draw(t, "lines") {
			depth := 0
			for _, c := range rapid.SliceOf(rapid.SampledFrom([]byte(`{[]}",`))).Draw(t, "tokens") {
				depth += strings.Count("{[", string(c)) - strings.Count("]}", string(c))
				if c == '"' {
					text += strconv.Quote(rapid.StringOfN(rapid.RuneFrom([]rune(`{]"\x`)), 0, 70, -1).Draw(t, "string"))
				} else {
					text += string(c)
				}
			}
			text += rapid.SampledFrom([]string{"\n", "\"{\n", "\"\\\n"}).Draw(t, "ending")
			most = max(most, depth)
		}
		equal(t, text, nesting([]byte(text)), most)
	})
}

func TestAnAnswerThatIsNoRowFailsWithoutWaiting(t *testing.T) {
	p := &pipe{t: t}
	p.WriteString(`note="Dear Sir," id=2` + "\n")
	a := NewAnswers(p, Dialect{Format: CSV, Delimiter: ','}, 1<<10)
	a.Asked = func(int) []byte { return []byte("2,\"Dear Sir,\"\n") }
	_, err := readAnswers(a)
	contains(t, err.Error(), "--output-format")
}

func TestEndlessAnswerIsBounded(t *testing.T) {
	const limit = 1 << 20
	a := NewAnswers(io.MultiReader(strings.NewReader("ok\n\""), repeatReader('\n')), Dialect{Format: CSV, Delimiter: ','}, limit)
	a.w.limit = limit
	got, err := readAnswers(a)
	equal(t, "answers", got, []string{"ok\n"})
	equal(t, "bounded", cap(a.w.buf) <= limit+3, true)
	contains(t, err.Error(), "over the limit")
}

func TestAnswersToUnquotedRowsAreLines(t *testing.T) {
	records := []string{"1\ta\n", "2\t\"open\n", "3\t12\"\n", "4\t\"two\nlines\"\n", "5\t\"open\n"}
	d, left := Dialect{Format: TSV, Delimiter: '\t'}, records
	a := NewAnswers(strings.NewReader(strings.Join(records, "")), d, 1<<10)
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
