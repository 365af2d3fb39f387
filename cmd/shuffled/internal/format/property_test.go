package format

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Properties run on a fixed seed, so that CI is repeatable. -rapid.seed explores.
func init() {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1") // cannot fail: it is a number
	}
}

// A writer is some program's way of writing a table.
type writer struct {
	name    string
	options Options // what a user must say, beyond the key
	sep     string
	lacks   string // characters that its values cannot hold
	field   func(value string) string
	rowName bool
}

func inQuotes(value string) string { return `"` + strings.ReplaceAll(value, `"`, `""`) + `"` }

func whereNeeded(special string) func(string) string {
	return func(value string) string {
		if strings.ContainsAny(value, special+"\"\r\n") {
			return inQuotes(value)
		}
		return value
	}
}

func escaping(special, quote string) func(string) string {
	return func(value string) string {
		var b strings.Builder
		for _, c := range value {
			if strings.ContainsRune(special, c) {
				b.WriteByte('\\')
			}
			b.WriteRune(c)
		}
		return quote + b.String() + quote
	}
}

func asItIs(value string) string { return value }

var writers = []writer{
	{name: "minimal.csv", sep: ",", field: whereNeeded(",")},
	{name: "all.csv", sep: ",", field: inQuotes},
	{name: "semicolon.csv", sep: ";", field: whereNeeded(";")},
	{name: "spreadsheet.tsv", sep: "\t", field: whereNeeded("\t")},
	{name: "double.tsv", options: Options{Quoting: Double}, sep: "\t", field: whereNeeded("\t")},
	{name: "r.tsv", sep: "\t", field: inQuotes, rowName: true},
	{name: "none.tsv", options: Options{Quoting: None}, sep: "\t", lacks: "\t\r\n", field: asItIs},
	{name: "none.csv", options: Options{Quoting: None}, sep: ",", lacks: ",\r\n", field: asItIs},
	{name: "php.csv", options: Options{Quoting: Backslash}, sep: ",", field: escaping(`\"`, `"`)},
	{name: "mysql.tsv", options: Options{Quoting: Backslash}, sep: "\t", lacks: "\r", field: escaping("\\\"\t\n", "")},
	{name: "spaced.csv", options: Options{Delimiter: ',', Spaced: true}, sep: ", ", field: whereNeeded(", ")},
}

func values(lacks string) *rapid.Generator[string] {
	letters := strings.Map(func(c rune) rune {
		if strings.ContainsRune(lacks, c) {
			return -1
		}
		return c
	}, "ab7é#\"\"\\,;|\t \n\r")
	return rapid.StringOfN(rapid.RuneFrom([]rune(letters)), 0, 5, -1)
}

// A table is what was written.
type table struct {
	text, key     string
	records, keys []string
}

func drawTable(t *rapid.T, w writer) (table table) {
	width := rapid.IntRange(2, 4).Draw(t, "width")
	ending := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "ending")
	columns := rapid.SliceOfNDistinct(rapid.IntRange(0, width-1), 1, 2, rapid.ID).Draw(t, "key")
	join := func(row []string) string {
		var fields []string
		for _, value := range row {
			fields = append(fields, w.field(value))
		}
		return strings.Join(fields, w.sep)
	}
	pick := func(row []string) (picked []string) {
		for _, c := range columns {
			picked = append(picked, row[c])
		}
		return picked
	}
	names := []string{"id", "name", "city", "note"}[:width]
	table.key, table.text = strings.Join(pick(names), ","), join(names)+ending
	if rapid.Bool().Draw(t, "comment") {
		table.text = `# made by "us, today` + ending + table.text
	}
	for i, row := range rapid.SliceOfN(rapid.SliceOfN(values(w.lacks), width, width), 1, 12).Draw(t, "rows") {
		record := join(row)
		if w.rowName {
			record = w.field(fmt.Sprint(i+1)) + w.sep + record
		}
		table.text += record + ending
		table.records = append(table.records, record+ending[:len(ending)-1]+"\n")
		table.keys = append(table.keys, string(Key(pick(row)...)))
	}
	return table
}

func TestRandomTablesAreReadAsWritten(t *testing.T) {
	for _, w := range writers {
		t.Run(w.name, rapid.MakeCheck(func(t *rapid.T) {
			want, o := drawTable(t, w), w.options
			o.Key = want.key
			got := read(t, w.name, want.text, o)
			equal(t, "errors", got.Err+strings.Join(got.Refused, ""), "")
			equal(t, "records", got.Records, want.records)
			equal(t, "keys", got.Keys, want.keys)
			runs, count := readRuns(t, w.name, want.text, o, 40)
			equal(t, "runs", fmt.Sprint(runs, count), fmt.Sprint(strings.Join(want.records, ""), len(want.records)))
		}))
	}
}

func TestUnquotedTSVIsReadAsWrittenOrTheFlagIsNamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawTable(t, writer{sep: "\t", lacks: "\t\r\n", field: asItIs})
		got := read(t, "in.tsv", want.text, Options{Key: want.key})
		if !strings.Contains(got.Warned+strings.Join(got.Refused, ""), "--quoting none") {
			equal(t, "errors", got.Err+strings.Join(got.Refused, ""), "")
			equal(t, "records", got.Records, want.records)
		}
	})
}

func TestBackslashesAreReadAsWrittenOrTheFlagIsNamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// With newlines as well, a few tables are sound in both ways.
		want := drawTable(t, writer{sep: ",", lacks: "\\\n\r", field: escaping(`"`, `"`)})
		got := read(t, "in.csv", want.text, Options{Key: want.key})
		if !strings.Contains(got.Warned+strings.Join(got.Refused, ""), "--quoting backslash") {
			equal(t, "errors", got.Err+strings.Join(got.Refused, ""), "")
			equal(t, "records", got.Records, want.records)
			equal(t, "keys", got.Keys, want.keys)
		}
	})
}

func TestRandomJSONIsReadAsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ending := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "ending")
		var text string
		var keys []string
		for _, value := range rapid.SliceOfN(values(""), 1, 8).Draw(t, "values") {
			quoted, _ := json.Marshal(value)
			n := rapid.Int64().Draw(t, "n")
			text += fmt.Sprintf(`{"x":%s,"s":%s,"n":[%d%s]}%s`, rapid.SampledFrom([]string{"NaN", "-Infinity", "{}"}).Draw(t, "x"),
				quoted, n, rapid.SampledFrom([]string{"", ".0", "e0", ".00E+0"}).Draw(t, "spelling"), ending)
			keys = append(keys, string(Key(value, fmt.Sprint(n))))
		}
		got := read(t, "in.jsonl", text, Options{Key: "s,n[0]"})
		equal(t, "errors", got.Err+strings.Join(got.Refused, ""), "")
		equal(t, "keys", got.Keys, keys)
	})
}
