package format

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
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

var names = []string{"id", "name", "city", "note"}

// A flaw is something that people's files have, and that may make one ambiguous.
type flaw struct {
	above      string // with ~ for the delimiter
	headerless bool
	numbered   bool // the key is given by position
	joined     bool // the header comes again
	padded     bool // there are empty rows below
}

var flaws = rapid.Custom(func(t *rapid.T) flaw {
	above := []string{"", "", `# made by "us, today`, "# by Ann~night shift", "Sales report", "Sales report~~\n~~", "Sales~May~"}
	f := flaw{above: rapid.SampledFrom(above).Draw(t, "above"), numbered: rapid.Bool().Draw(t, "numbered")}
	f.headerless = f.above == "" && f.numbered && rapid.Bool().Draw(t, "headerless")
	f.joined, f.padded = !f.headerless && rapid.Bool().Draw(t, "joined"), rapid.Bool().Draw(t, "padded")
	return f
})

func drawTable(t *rapid.T, w writer, f flaw) (table table) {
	width := rapid.IntRange(2, 4).Draw(t, "width")
	if strings.HasPrefix(f.above, "Sales~") {
		width = max(width, 3) // a title that fills its row passes for a header
	}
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
	header := join(names[:width]) + ending
	table.key = strings.Join(pick(names), ",")
	if f.numbered && !w.rowName {
		table.key = strings.Join(pick([]string{"1", "2", "3", "4"}), ",")
	}
	if f.above != "" {
		table.text = strings.NewReplacer("~", w.sep, "\n", ending).Replace(f.above + "\n")
	}
	if !f.headerless {
		table.text += header
	}
	for i, row := range rapid.SliceOfN(rapid.SliceOfN(values(w.lacks), width, width), 1, 12).Draw(t, "rows") {
		if f.headerless || strings.Trim(join(row), w.sep+" \t") == "" {
			row[0] = fmt.Sprint(i) // a record must differ from a header, and from padding
		}
		record := join(row)
		if w.rowName {
			record = w.field(fmt.Sprint(i+1)) + w.sep + record
		}
		if f.joined && i == 2 {
			table.text += header
		}
		table.text += record + ending
		table.records = append(table.records, record+ending[:len(ending)-1]+"\n")
		table.keys = append(table.keys, string(Key(pick(row)...)))
	}
	if f.padded {
		table.text += strings.Repeat(strings.Repeat(w.sep, width-1)+ending, 2)
	}
	return table
}

// readAsWritten checks a reading. A refusal will do if it names one of the flags.
func readAsWritten(t *rapid.T, name string, want table, o Options, flags ...string) {
	o.Key = want.key
	got := read(t, name, want.text, o)
	refusals := got.Err + strings.Join(got.Refused, "")
	if slices.ContainsFunc(flags, func(flag string) bool { return strings.Contains(refusals, flag) }) {
		return
	}
	t.Logf("%q with --key %s", want.text, want.key)
	equal(t, "errors", refusals, "")
	equal(t, "records", got.Records, want.records)
	equal(t, "keys", got.Keys, want.keys)
	runs, count := readRuns(t, name, want.text, o, 40)
	equal(t, "runs", fmt.Sprint(runs, count), fmt.Sprint(strings.Join(want.records, ""), len(want.records)))
}

func TestRandomTablesAreReadAsWritten(t *testing.T) {
	for _, w := range writers {
		t.Run(w.name, rapid.MakeCheck(func(t *rapid.T) {
			f := flaws.Draw(t, "flaw")
			f.numbered, f.headerless = false, false
			var flags []string
			if w.name == "spreadsheet.tsv" {
				flags = []string{"--quoting double"} // its lines may each fit as well
			}
			readAsWritten(t, w.name, drawTable(t, w, f), w.options, flags...)
		}))
	}
}

func TestRandomTablesInDoubtAreReadAsWrittenOrRefused(t *testing.T) {
	for _, w := range writers {
		t.Run(w.name, rapid.MakeCheck(func(t *rapid.T) {
			readAsWritten(t, w.name, drawTable(t, w, flaws.Draw(t, "flaw")), w.options, "--skip-rows", "--header", "--delimiter", "--quoting")
		}))
	}
}

func TestUnquotedTSVIsReadAsWrittenOrTheFlagIsNamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawTable(t, writer{sep: "\t", lacks: "\t\r\n", field: asItIs}, flaw{})
		got := read(t, "in.tsv", want.text, Options{Key: want.key})
		if refusals := got.Err + strings.Join(got.Refused, ""); !strings.Contains(refusals, "--quoting") {
			equal(t, "errors", refusals, "")
			equal(t, "records", got.Records, want.records) // a key that is wholly in quotes loses them
		}
	})
}

func TestBackslashesAreReadAsWrittenOrTheFlagIsNamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// With newlines as well, a few tables are sound in both ways.
		readAsWritten(t, "in.csv", drawTable(t, writer{sep: ",", lacks: "\\\n\r", field: escaping(`"`, `"`)}, flaw{}), Options{}, "--quoting backslash", "row name")
	})
}

func TestABareDelimiterNeverShiftsAKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, want := "name,city,note\nAnn,Oslo,\n", []string{"Oslo"}
		for _, name := range rapid.SliceOf(rapid.SampledFrom([]string{"Bo", `"Lee, Bob"`, "Lee, Bob", `Lee\, Bob`})).Draw(t, "names") {
			text += name + ",Oslo," + rapid.SampledFrom([]string{"", "x", `"y"`}).Draw(t, "note") + "\n"
		}
		equal(t, "keys", slices.Compact(read(t, "in.csv", text, Options{Key: "city"}).Keys), want)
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
