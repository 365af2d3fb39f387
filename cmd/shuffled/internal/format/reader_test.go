package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// A reading is everything that a Reader yields.
type reading struct {
	Header  string
	Records []string
	Keys    []string
	Lines   []int64
	Refused []string // the errors
	Rejects string
	Err     string
}

func drain(r *Reader, err error) (got reading) {
	var rejects strings.Builder
	if err == nil {
		defer r.Close()
		got.Header = string(r.Header())
	}
	for err == nil {
		var record []byte
		record, err = r.Next()
		r.Ready() // must disturb nothing
		if _, refused := errors.AsType[*RecordError](err); refused {
			got.Refused = append(got.Refused, err.Error())
			err = r.Reject(&rejects)
		} else if err == nil {
			_, line := r.Position()
			got.Keys = append(got.Keys, string(r.Key()))
			got.Records, got.Lines = append(got.Records, string(record)), append(got.Lines, line)
		}
	}
	if errors.Is(err, io.EOF) {
		err = r.MissingKey()
	}
	if got.Rejects = rejects.String(); err != nil {
		got.Err = err.Error()
	}
	return got
}

// asFile reads text as a regular file, through a buffer of some size.
func asFile(name string, src io.Reader, o Options, size int) (*Reader, error) {
	r, err := newReader([]string{name}, o, size)
	if err != nil {
		return nil, err
	}
	return r, r.begin(name, src, false)
}

// trickled reads a byte at a time into a tiny buffer, so that every record meets every boundary.
func trickled(name, text string, o Options) (*Reader, error) {
	return asFile(name, iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(text))), o, 1)
}

// A failer is a test or a property.
type failer interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// read also checks that the result does not depend on how the bytes arrive.
func read(t failer, name, text string, o Options) reading {
	t.Helper()
	got, slow := drain(asFile(name, strings.NewReader(text), o, 4096)), drain(trickled(name, text, o))
	// Advice in errors may draw on what happens to have arrived.
	diff := cmp.Diff(got, slow, cmpopts.IgnoreFields(reading{}, "Err", "Refused"))
	if diff != "" || (got.Err == "") != (slow.Err == "") || len(got.Refused) != len(slow.Refused) {
		t.Fatalf("%q read at once and bytewise differs: %q %q, %q %q\n%s", text, got.Err, got.Refused, slow.Err, slow.Refused, diff)
	}
	return got
}

func equal[T any](t failer, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}
}

func TestRecordsTravelAsTyped(t *testing.T) {
	for _, c := range []struct {
		name, text, header string
		records            []string
		lines              []int64
	}{
		{"empty.txt", "", "", nil, nil},
		{"empty.csv", "\n\n", "", nil, nil},
		{"header.csv", "a,b", "a,b\n", nil, nil},
		{"blank.txt", "a\n\n \r\n\"b\x00\n", "", []string{"a\n", "\n", " \r\n", "\"b\x00\n"}, []int64{1, 2, 3, 4}},
		{"notepad.txt", "a\r\nb", "", []string{"a\r\n", "b\r\n"}, []int64{1, 2}},
		{"bom.txt", "\ufeffa\n", "", []string{"a\n"}, []int64{1}},
		{"blank.jsonl", "{}\r\n \n\n[1, 2]", "", []string{"{}\r\n", "[1, 2]\n"}, []int64{1, 4}},
		{"rows.csv", "\n,\n\"a\nb\",c\r\n1,\"x\n\n\"\"y\"\r\n\r\n,\n3", "\"a\nb\",c\r\n", []string{"1,\"x\n\n\"\"y\"\r\n", ",\n", "3\n"}, []int64{5, 9, 10}},
		{"rows.tsv", "a\tb\n\t\n1,\"x\t\"y\nz\"\n", "a\tb\n", []string{"\t\n", "1,\"x\t\"y\nz\"\n"}, []int64{2, 3}},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := read(t, c.name, c.text, Options{})
			got.Keys = nil
			equal(t, "reading", got, reading{Header: c.header, Records: c.records, Lines: c.lines})
		})
	}
}

func TestKeyIsItsValue(t *testing.T) {
	for _, c := range []struct {
		name, key, text string
		want            []string
	}{
		{"whole.txt", "", "a b\r\n\ncaf\xe9", []string{"a b", "", "caf\xe9"}},
		{"field.txt", "2", "a b c\n \ta\t\tb\r\na\na \n", []string{"b", "b", "", ""}},
		{"quotes.csv", "k", "a,k\n1,x\n1,\"x\"\n\"1,\"\"\",x\r\n1,\"x\" \n", []string{"x", "x", "x", "x"}},
		{"escapes.csv", "k", "k,b\n\"5\"\" nail\",1\n5\" nail,1\n\"5\" nail\",1\n", []string{`5" nail`, `5" nail`, `5" nail`}},
		{"leading.csv", "k", "k,b\n\"Big\" Jim,1\n\"\"\"Big\"\" Jim\",1\n", []string{`"Big" Jim`, `"Big" Jim`}},
		{"absent.csv", "3", "a,b,c\n1,2,\n1,2,\"\"\n1\n\"1\"\n1,2,x\n", []string{"", "", "", "", "x"}},
		{"year.csv", "2024", "x,2024\na,b\n", []string{"b"}},
		{"exact.csv", "id", "ID,id\na,b\n", []string{"b"}},
		{"strings.jsonl", "u.id", `{"u":{"id":"é/"}}` + "\n" + `{"\u0075": {"id": "\u00e9\/"}}` + "\n{\"u\":{\"id\":\"\xe9/\"}}", []string{"é/", "é/", "\xe9/"}},
		{"numbers.jsonl", "$.n", "{\"n\":42}\n{\"n\":\"42\"}\n{\"n\":4.20e1}\n{\"n\":9007199254740993}\n", []string{"42", "42", "42", "9007199254740993"}},
		{"others.jsonl", ".n", "{\"n\":null}\n{}\n7\n{\"n\":true}\n{\"n\":[1, \"a b\"]}\n", []string{"", "", "", "true", `[1,"a b"]`}},
		{"compound.jsonl", "k", `{"k":{"b":[1.0,"\u00e9\""],"a":null}}` + "\n" + `{"k":{"\u0061":null, "b":[1,"é\u0022"]}}`, []string{`{"a":null,"b":[1,"é\""]}`, `{"a":null,"b":[1,"é\""]}`}},
		{"mixed.jsonl", "k", "{\"a\":\"\xe9\",\"k\":\"é\"}", []string{"é"}},
		{"logs.jsonl", "@timestamp", `{"@timestamp":"noon"}`, []string{"noon"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := read(t, c.name, c.text, Options{Key: c.key})
			equal(t, "errors", got.Err+strings.Join(got.Refused, ""), "")
			equal(t, "keys", got.Keys, c.want)
		})
	}
}

func TestBadRecordsAreSetAside(t *testing.T) {
	long := strings.Repeat("x", 100)
	for _, c := range []struct{ name, before, bad, after, want string }{
		{"long.txt", "a\n", long + "\r\n", "b\n", "long.txt:2: the record is over the limit of 32 B"},
		{"one-over.txt", long[:31] + "\n", long[:32] + "\n", "b\n", "one-over.txt:2: the record is over"},
		{"long.csv", "a,b\n", "1,\"" + long + "\n\"\"\n" + long + "\",\"\n\"\n", "2,b\n", "long.csv:2: the record is over"},
		{"endless.csv", "a,b\n", "1,\"" + long + "\n2,b\n", "", "it may have an unclosed quote"},
		{"unclosed.csv", "a,b\n1,\"x\ny\"\n", "2,\"oops\n", "3,c\n4,d\n", "unclosed.csv:4: unclosed quote"},
		{"paired.csv", "a,b\n", "2,\"oops\n", "3,c\n4,\"d\"\n", "paired.csv:2: unclosed quote"},
		{"second.csv", "a,b\n", "\"x\ny\",\"oops\n", "3,c\n", "second.csv:2: unclosed quote: the field that opens on line 3"},
		{"shifted.csv", "a,b\n", "\"say \"hi, you\" ok\",2\n", "3,c\n", "shifted.csv:2: a stray quote leaves 3 columns instead of 2"},
		{"spaced.csv", "a,b\n1, \"x\"\n", "2, \"x, y\"\n", "3,c\n", "spaced.csv:3: a stray quote leaves 3 columns"},
		{"array.jsonl", "", "[\n", "{}\n", "it starts an array"},
		{"torn.jsonl", "{}\n", "{\"a\": 1\n", "{}\n", "torn.jsonl:2: not one JSON value"},
		{"two.jsonl", "", "{} {}\n", "{}\n", "two.jsonl:1: not one JSON value"},
	} {
		t.Run(c.name, func(t *testing.T) {
			text, o := c.before+c.bad+c.after, Options{MaxRecord: 32}
			got := read(t, c.name, text, o)
			equal(t, "error", got.Err, "")
			equal(t, "refusals", len(got.Refused), 1)
			contains(t, fmt.Sprint(got.Refused), c.want)
			equal(t, "rejects", got.Rejects, c.bad)
			equal(t, "records", got.Header+strings.Join(got.Records, ""), c.before+c.after)
			if c.after != "" {
				equal(t, "last line", got.Lines[len(got.Lines)-1], int64(strings.Count(text, "\n")))
			}
			runs, count := readRuns(t, c.name, text, o, 1000) // which never calls Reject
			equal(t, "runs", runs, strings.Join(got.Records, ""))
			equal(t, "records in runs", count, len(got.Records))
		})
	}
}

// readRuns returns all the runs of text, joined, and their records' number.
func readRuns(t failer, name, text string, o Options, size int) (string, int) {
	t.Helper()
	var all []byte
	total := 0
	r, err := asFile(name, strings.NewReader(text), o, 4096)
	for _, refused := errors.AsType[*RecordError](err); err == nil || refused; _, refused = errors.AsType[*RecordError](err) {
		var run []byte
		var count int
		run, count, err = r.NextRun(size)
		if len(run) > size && count > 1 {
			t.Fatalf("a run of %d records has %d bytes, over %d", count, len(run), size)
		}
		all, total = append(all, run...), total+count
		for d := r.Dialect().Of(run, count); len(run) > 0 && d.RecordLen(run) > 0; count-- {
			run = run[d.RecordLen(run):]
		}
		if count != 0 || len(run) != 0 {
			t.Fatalf("taking a run apart left %d records and %q", count, run)
		}
	}
	return string(all), total
}

func TestRunsAreAsLongAsFits(t *testing.T) {
	for _, f := range []Format{Lines, CSV, JSONL} {
		r, err := NewReader("in", strings.NewReader(strings.Repeat("[1,2]\n", 100)), Options{Format: f, NoHeader: f == CSV})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := r.Next(); err != nil {
			t.Fatal(err)
		}
		run, count, err := r.NextRun(35)
		equal(t, string(f), fmt.Sprint(string(run), count, err), strings.Repeat("[1,2]\n", 5)+"5 <nil>")
	}
}

type repeatReader byte

func (c repeatReader) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(c)}, len(p))), nil
}

type countingWriter int

func (c *countingWriter) Write(p []byte) (int, error) {
	*c += countingWriter(len(p))
	return len(p), nil
}

func TestGiganticLineNeedsNoMoreThanTheLimit(t *testing.T) {
	const size, limit = 64 << 20, 1 << 20
	r, err := NewReader("in", io.MultiReader(io.LimitReader(repeatReader('x'), size), strings.NewReader("\nlast")), Options{MaxRecord: limit})
	if err != nil {
		t.Fatal(err)
	}
	_, err = r.Next()
	contains(t, fmt.Sprint(err), "in:1: the record is over the limit of 1.0 MiB")
	var rejected countingWriter
	if err := r.Reject(&rejected); err != nil || rejected != size+1 {
		t.Errorf("rejected %d bytes: %v", rejected, err)
	}
	equal(t, "records", drain(r, nil).Records, []string{"last\n"})
	if cap(r.buf) > limit+3 {
		t.Errorf("the buffer grew to %d bytes", cap(r.buf))
	}
}

func TestDeepJSONIsRefusedWithoutACrash(t *testing.T) {
	got := drain(NewReader("in.jsonl", strings.NewReader(strings.Repeat("[", 15<<20)+"\n{}\n"), Options{Key: "a"}))
	contains(t, fmt.Sprint(got.Refused), "in.jsonl:1: not one JSON value")
	equal(t, "records", got.Records, []string{"{}\n"})
}

// A pipe holds what has been written so far. To read past that would be to wait.
type pipe struct {
	t *testing.T
	bytes.Buffer
}

func (p *pipe) Read(b []byte) (int, error) {
	if p.Len() == 0 {
		p.t.Fatal("the reader waits for input that it does not need")
	}
	return p.Buffer.Read(b)
}

func TestLoneRecordIsReturnedAtOnce(t *testing.T) {
	for _, c := range []struct{ name, first, record, then string }{
		{"empty-line", "\n", "\n", "b"},
		{"like-zstd", "(\n", "(\n", ""},
		{"like-zip", "PK\n", "PK\n", ""},
		{"utf-16", "\xff\xfea\x00\n\x00", "a\n", ""},
		{"zstd", zstded("a\n"), "a\n", ""},
		{"in.jsonl", "1\n", "1\n", "\n \n"},
		{"in.csv", "a;b\n1;\"2\"\n", "1;\"2\"\n", "\n3;\"x\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := &pipe{t: t}
			p.WriteString(c.first + c.then)
			r, err := NewReader(c.name, p, Options{Key: "1"})
			if err != nil {
				t.Fatal(err)
			}
			run, count, err := r.NextRun(1000)
			equal(t, "run", fmt.Sprint(string(run), count, err), c.record+"1 <nil>")
			equal(t, "Ready", r.Ready(), false)
		})
	}
}

func TestReadySeesPastBlankRows(t *testing.T) {
	r, err := NewReader("in.csv", strings.NewReader("a,b\n\n\n1,2\n"), Options{})
	if err != nil || !r.Ready() {
		t.Errorf("a record has arrived, but the reader is not ready: %v", err)
	}
}
