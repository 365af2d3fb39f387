package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const cleanTable = "id,café name,note\n1,Zoë,\"a\nb\"\n2,Bo,c\n"

func encoded(e encoding.Encoding, text string) string {
	text, _ = e.NewEncoder().String(text)
	return text
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	w.Name = "named"
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func zstded(text string) string {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	return string(w.EncodeAll([]byte(text), nil))
}

func TestUntidyTablesRouteAsTheCleanOne(t *testing.T) {
	replace := func(from, to string) string { return strings.ReplaceAll(cleanTable, from, to) }
	utf16 := encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), cleanTable)
	for name, c := range map[string]struct {
		text string
		o    Options
	}{
		"clean":          {text: cleanTable},
		"BOM":            {text: "\ufeff" + replace("id", `"id"`)},
		"CRLF":           {text: replace("\n", "\r\n")},
		"UTF-16LE":       {text: utf16},
		"UTF-16BE":       {text: encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), cleanTable)},
		"gzip":           {text: gzipped(cleanTable[:9]) + gzipped(cleanTable[9:])},
		"zstd":           {text: zstded(cleanTable[:9]) + zstded(cleanTable[9:])},
		"gzipped UTF-16": {text: gzipped(utf16)},
		"semicolons":     {text: replace(",", ";")},
		"tabs":           {text: replace(",", "\t")},
		"bars":           {text: replace(",", "|")},
		"quoted comma":   {text: strings.Replace(replace(",", ";"), "note", `"a,b,c,d"`, 1)},
		"sep line":       {text: "sep=:\r\n" + replace(",", ":")},
		"delimiter":      {replace(",", ":"), Options{Delimiter: ':'}},
		"blank rows":     {text: "\n,,\n" + replace("\n2", "\n\n  \r\n2") + "\n"},
		"title":          {"\"Report\n\n" + cleanTable, Options{SkipRows: 2}},
		"spaces":         {text: replace(",", ", ")},
		"joined":         {text: replace("\n2", "\n,,\n\ufeff\"id\",café name,note\r\n2") + ",,\n\n,,"},
		"comments":       {text: "# made on Monday\n#\n" + cleanTable},
		"header's case":  {text: replace("café name", " CAFE\u0301_Name\u00a0")},
		"stray quote":    {text: replace("2,", "2\",")},
	} {
		for _, c.o.Key = range []string{"café name", "2"} {
			t.Run(name+"/"+c.o.Key, func(t *testing.T) {
				got := read(t, "in.csv", c.text, c.o)
				equal(t, "errors", got.Err+strings.Join(got.Refused, ""), "")
				equal(t, "keys", got.Keys, []string{"Zoë", "Bo"})
			})
		}
	}
}

func TestKeySettlesTheDelimiter(t *testing.T) {
	equal(t, "keys", read(t, "in.csv", "a,b,c;k\n1,5;x\n", Options{Key: "k"}).Keys, []string{"x"})
}

func TestNoHeader(t *testing.T) {
	got := read(t, "in.csv", ";\n1;a\n", Options{Key: "2", NoHeader: true})
	equal(t, "reading", got, reading{Records: []string{";\n", "1;a\n"}, Keys: []string{"", "a"}, Lines: []int64{1, 2}})
}

func TestErrorsNameTheCauseAndTheFlag(t *testing.T) {
	for _, c := range []struct {
		text string
		o    Options
		want string
	}{
		{cleanTable, Options{Key: "town"}, `in.csv:1: no column "town"; the columns are "id", "café name", "note"`},
		{cleanTable, Options{Key: "4"}, `no column 4: the first row has 3, counted from 1: "id", `},
		{cleanTable, Options{Key: "0"}, "no column 0"},
		{"\x1b[2J,b\n", Options{Key: "c"}, `"\x1b[2J"`},
		{"1,2\n", Options{Key: "id"}, "--no-header"},
		{"1,2\n", Options{Key: "id", NoHeader: true}, "--key must be a number"},
		{"1,2\n", Options{Key: "3", NoHeader: true}, "no column 3: the first row has 2"},
		{"a,b,a\n", Options{Key: "a"}, `columns 1 and 3 are both named "a"`},
		{"a;b,c\n", Options{Key: "1"}, "choose with --delimiter"},
		{"caf\xe9,b\n", Options{Key: "café"}, "the header is not UTF-8"},
		{"Report, 2024\n\n" + cleanTable, Options{Key: "1"}, "--skip-rows 2"},
		{"Report\nof May\n\n" + cleanTable, Options{}, "--skip-rows 3"},
		{"Report,,\n" + cleanTable, Options{Key: "2"}, "--skip-rows 1"},
		{"Report\na;b\n1;2\n", Options{Key: "1"}, "--skip-rows 1"},
		{"\"Report\n" + cleanTable, Options{}, "in.csv:1: unclosed quote in the header"},
		{"a,b,c,d\n", Options{MaxRecord: 4}, "in.csv:1: the record is over the limit"},
		{strings.Repeat("a,", maxColumns), Options{}, "over 65536 columns"},
		{"a\x00,\x00b\x00\n\x00", Options{}, "UTF-16 without a byte-order mark"},
		{"PK\x03\x04\x14\x00\n", Options{}, "not text"},
		{"a b\n", Options{Key: "a", Format: Lines}, "set --format"},
		{"a b\n", Options{Key: "0", Format: Lines}, "numbered from 1"},
		{"{}\n", Options{Delimiter: ';', Format: JSONL}, "are for tables"},
		{"", Options{Format: "xml"}, `unknown format "xml"`},
	} {
		got := drain(NewReader("in.csv", strings.NewReader(c.text), c.o))
		contains(t, got.Err, c.want)
		equal(t, "recoverable errors", got.Refused, nil)
	}
}

func TestEveryTruncationOfAnArchiveIsAnError(t *testing.T) {
	text := strings.Repeat("a whole line\n", 50)
	for name, archive := range map[string]string{"in.gz": gzipped(text), "in.zst": zstded(text)} {
		for n := range len(archive) {
			got := drain(NewReader(name, strings.NewReader(archive[:n]), Options{}))
			contains(t, got.Err, fmt.Sprintf("%s:%d: ", name, len(got.Records)+1), "is truncated")
			equal(t, "records", strings.Join(got.Records, ""), strings.Repeat("a whole line\n", len(got.Records)))
		}
		for n := 1; n < len(archive); n++ {
			contains(t, drain(NewReader(name, strings.NewReader(archive+archive[:n]), Options{})).Err, "is truncated")
		}
		contains(t, drain(NewReader(name, strings.NewReader(archive+"some trailing junk"), Options{})).Err, "archive cannot be read")
	}
}

// files writes pairs of names and texts, and returns the names.
func files(t *testing.T, pairs ...string) (paths []string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if err := os.WriteFile(pairs[0], []byte(pairs[1]), 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, pairs[0])
	}
	return paths
}

func TestSeveralFilesSendOneHeader(t *testing.T) {
	r, err := Open(files(t, "0.csv", "", "1.CSV", "a;k\n1;x", "2.csv", "", "3.csv.gz", gzipped("\ufeff\"A\"; K\r\n\r\n2;y\r\n"), "4.csv", ""), Options{Key: "k"})
	equal(t, "reading", drain(r, err), reading{Header: "a;k\n", Records: []string{"1;x\n", "2;y\r\n"}, Keys: []string{"x", "y"}, Lines: []int64{2, 3}})
	equal(t, "dialect", r.Dialect(), Dialect{Format: CSV, Delimiter: ';'})
	if read, size := r.Progress(); read != size || size == 0 {
		t.Errorf("read %d of %d bytes", read, size)
	}
}

func TestRowsAreSkippedInEachFile(t *testing.T) {
	got := drain(Open(files(t, "a", "title\n1", "b", "title only", "c", "title\n2\n"), Options{SkipRows: 1}))
	equal(t, "records", got.Records, []string{"1\n", "2\n"})
}

func TestOpenFindsFaultsInLaterFiles(t *testing.T) {
	files(t, "a.csv", "a,k\n1,2\n", "order.csv", "k,a\n", "other.csv", "a,b\n", "semi.csv", "a;k\n", "b.jsonl", "", "twice.csv", "a,k,k\n")
	if err := os.Mkdir("dir.csv", 0o700); err != nil {
		t.Fatal(err)
	}
	for later, want := range map[string]string{
		"order.csv": `order.csv:1: the header differs from that of a.csv: it has "k", "a" instead of "a", "k"`,
		"other.csv": "the header differs",
		"twice.csv": "the header differs",
		"semi.csv":  "separated by ';', but in a.csv by ','",
		"b.jsonl":   "a.csv is csv but b.jsonl is jsonl",
		"gone.csv":  "cannot read gone.csv: no such file",
		"dir.csv":   "cannot read dir.csv: it is a directory",
	} {
		_, err := Open([]string{"a.csv", later}, Options{Key: "k"})
		contains(t, fmt.Sprint(err), want)
	}
}

func TestFilesThatAreReadSideBySideMustAgree(t *testing.T) {
	var readers []*Reader
	for _, text := range []string{"a,b\n", "A, B\n", "", "b,a\n"} {
		r, err := NewReader("in.csv", strings.NewReader(text), Options{})
		if err != nil {
			t.Fatal(err)
		}
		readers = append(readers, r)
	}
	if err := errors.Join(readers[0].SameLayout(readers[1]), readers[0].SameLayout(readers[2])); err != nil {
		t.Error(err)
	}
	contains(t, fmt.Sprint(readers[0].SameLayout(readers[3])), "the header differs")
}

func TestFormatFromExtension(t *testing.T) {
	for path, want := range map[string]Format{"a.tsv.zst": TSV, "A.NDJSON.GZ": JSONL, "a.gz": Lines, filepath.Join("a.csv", "b"): Lines} {
		got, err := OfFiles([]string{Stdin, path})
		equal(t, path, fmt.Sprint(got, err), fmt.Sprint(want, nil))
	}
}

func TestParseDelimiter(t *testing.T) {
	for text, want := range map[string]byte{";": ';', "tab": '\t', `\t`: '\t', "\t": '\t', `"`: 0, "\n": 0, ";;": 0, ", ": ',', "  ": 0, "§": 0} {
		if got, spaced, err := ParseDelimiter(text); got != want || spaced != (text == ", ") || (err != nil) != (want == 0) {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}
