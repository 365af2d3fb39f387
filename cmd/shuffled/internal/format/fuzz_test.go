package format

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

var fuzzSeeds = []string{
	"a,b\n1,\"x\n\"\"y\"\r\n\n5\" nail,\"Big\" Jim\n2,\"oops\n3,\"c\"",
	"sep=;\n\"a\";b\n1;2\n", "a b\tc\n\n", `{"a":"\u00e9","b":[1.0,{"a":null}]}` + "\n{\n", "\xff\xfea\x00\n\x00",
	"# a, b\ra,b\r1,\"x\\\" y\r2\"\r", "a\tb\n1\t\"x\n2\t\"y\" z\n", "\"a\"\n\"1\",2\n\n", `{"a":NaN}` + "\r[-Infinity]\r",
}

// FuzzReader checks, for every format, that the result does not depend on how
// the bytes arrive or on whether they leave in runs, and that nothing is lost.
func FuzzReader(f *testing.F) {
	for i, seed := range append(fuzzSeeds, gzipped("a,b\n1,2\n"), zstded("a\n")) {
		for mode := range 4 {
			f.Add(seed, uint8(mode+8*i), uint8(20+40*i))
		}
	}
	f.Fuzz(func(t *testing.T, text string, mode, limit uint8) {
		o := Options{Format: []Format{Lines, CSV, TSV, JSONL}[mode%4], Key: []string{"", "1", "2", "a"}[mode/8%4], MaxRecord: int(limit)}
		if o.Format.Tabular() {
			o.NoHeader, o.Quoting, o.Spaced = mode&4 != 0, Quoting(mode/32%4), mode&128 != 0
		}
		if strings.HasPrefix(text, "\x1f\x8b") || strings.HasPrefix(text, "(\xb5") || strings.HasPrefix(text, "P*M") {
			// What precedes the damage in an archive depends on the size of reads.
			if r, err := NewReader("in", strings.NewReader(text), o); err == nil {
				for n := 0; err == nil && n < 1000; n++ {
					_, err = r.Next()
				}
				r.Close()
			}
			return
		}
		got := read(t, "in", text, o)
		for i, record := range got.Records {
			if !strings.HasSuffix(record, "\n") || limit > 0 && len(record) > int(limit) {
				t.Errorf("record %q has key %q, under a limit of %d", record, got.Keys[i], limit)
			}
		}
		runs, count := readRuns(t, "in", text, o, 24)
		equal(t, "runs", runs, strings.Join(got.Records, ""))
		equal(t, "records in runs", count, len(got.Records))
		if got.Err == "" && utf8.ValidString(text) && !strings.Contains(text, "sep=") && !strings.Contains(text, "#") && o.Key != "a" && !strings.Contains(got.Header, "x") {
			equal(t, "letters", strings.Count(got.Header+runs+got.Rejects, "x"), strings.Count(text, "x"))
		}
	})
}

// FuzzCSV compares keys with those of encoding/csv, on whatever that accepts.
func FuzzCSV(f *testing.F) {
	for _, seed := range append(fuzzSeeds, "\"a\"\"\",\"b,\r\nc\",\n,,\n\"\"\n") {
		f.Add(seed, uint8(1))
	}
	f.Fuzz(func(t *testing.T, text string, column uint8) {
		column %= 4
		text = "a,b,c,d\n" + text + "\n"
		if strings.Contains(text, "\r\r\n") { // a row's ending to us, where they leave a CR in the field
			return
		}
		theirs := csv.NewReader(strings.NewReader(text))
		theirs.FieldsPerRecord = -1
		rows, err := theirs.ReadAll()
		if err != nil || !IsText([]byte(text)) || slices.ContainsFunc(rows, func(row []string) bool { return len(row) > 4 }) {
			return
		}
		got := read(t, "in.csv", text, Options{Key: strconv.Itoa(int(column) + 1), NoHeader: true, Delimiter: ',', Quoting: Double})
		equal(t, "errors", got.Err+strings.Join(got.Refused, ""), "")
		// They turn a quoted CRLF into LF, and keep lines of spaces.
		var ours, want []string
		for _, key := range got.Keys {
			if strings.Trim(key, " \t\r") != "" {
				ours = append(ours, strings.ReplaceAll(key, "\r\n", "\n"))
			}
		}
		for _, row := range rows {
			if int(column) < len(row) && strings.Trim(row[column], " \t\r") != "" {
				want = append(want, row[column])
			}
		}
		equal(t, "keys", ours, want)
	})
}

// FuzzJSONL compares what is accepted, and the keys that are strings, with encoding/json.
func FuzzJSONL(f *testing.F) {
	for _, seed := range []string{`"\ud83d\ude00\n\/"`, `"é"`, "[1, 2]", "1e3", "{", `1,"b":2`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if strings.Contains(value, "\n") || !IsText([]byte(value+"}")) {
			return
		}
		line := `{"z":{"k":0},"k":` + value + "}"
		got := read(t, "in.jsonl", line, Options{Key: "k"})
		if !strings.Contains(value, "NaN") && !strings.Contains(value, "Infinity") && !strings.Contains(value, "\r") {
			equal(t, "accepted", len(got.Records) == 1, json.Valid([]byte(line)))
		}
		var want string
		if json.Unmarshal([]byte(value), &want) == nil && !strings.ContainsRune(want, utf8.RuneError) {
			equal(t, "keys", got.Keys, []string{want})
		}
	})
}

// FuzzAnswers checks that a worker's output is only cut, and that one which
// echoes its records answers each exactly once.
func FuzzAnswers(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, text string, table bool) {
		o := Options{Format: Lines}
		if table {
			o = Options{Format: CSV, Delimiter: ',', NoHeader: true}
		}
		dialect := Dialect{Format: o.Format, Delimiter: o.Delimiter}
		a := NewAnswers(iotest.OneByteReader(strings.NewReader(text)), dialect, 1<<10)
		answers, err := readAnswers(a)
		if errors.Is(err, io.EOF) && strings.Join(answers, "")+string(a.Rest()) != text {
			t.Errorf("got %q, then %q and %v", answers, a.Rest(), err)
		}
		records := drain(NewReader("in", strings.NewReader("a\n"+text), o)).Records
		answers, _ = readAnswers(NewAnswers(strings.NewReader(strings.Join(records, "")), dialect, 1<<10))
		equal(t, "echoes", answers, records)
	})
}
