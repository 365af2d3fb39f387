package format

import (
	"fmt"
	"strings"
	"testing"
)

// says checks that text has want, or is empty if want is.
func says(t *testing.T, what, text, want string) {
	t.Helper()
	if want == "" {
		equal(t, what, text, "")
	}
	contains(t, text, want)
}

func TestTablesAsProgramsWriteThem(t *testing.T) {
	for _, c := range []struct {
		name, text string
		o          Options
		keys       string // with | between them
		refusal    string
	}{
		{name: "cr.csv", text: "a,k\r1,x\r2,\"y\rz\"\r\r3,w", keys: "x|y\rz|w"},
		{name: "cr-title.csv", text: "\"Report\ra,k\r1,x\r", o: Options{Key: "k", SkipRows: 1}, keys: "x"},
		{name: "cr-late.csv", text: "\"a\nb\",k\r1,x\r2,y\r", keys: "x|y"},
		{name: "cr-cr-lf.csv", text: "a,k\r\r\n1,x\r\r\n2,\"y\"\r\r\n", keys: "x|y"},
		{name: "cr.jsonl", text: "{\"k\":1}\r{\"k\":2}\r", keys: "1|2"},
		{name: "cr-within.jsonl", text: "{\"k\":\r1}\n", keys: "1"},
		{name: "cr.txt", text: "a\rb\r", o: Options{Key: "1"}, keys: "a|b"},
		{name: "progress.txt", text: "a\rb\nc\n", o: Options{Key: "1"}, keys: "a\rb|c"},

		{name: "unclosed.tsv", text: "a\tk\n1\t\"x\n2\ty\n", keys: `"x|y`},
		{name: "paired.tsv", text: "a\tk\n1\t\"x\n2\t\"y\" z\n3\t\"w\n4\t12\"\n", keys: `"x|"y" z|"w|12"`},
		{name: "across.tsv", text: "a\tb\tk\n\"1\t2\"\tx\n", refusal: "--quoting none"},
		{name: "header.tsv", text: "\"a\tk\n1\tx\n", keys: "x"},
		{name: "far.tsv", text: "a\tk\n1\t\"x\n" + strings.Repeat("2\ty\n", 9), o: Options{Key: "k", MaxRecord: 16}, keys: `"x` + strings.Repeat("|y", 9)},
		{name: "steady.tsv", text: "a\tk\n1\t\"x\"\n\"2\ty\n3\t\"x\" z\n4\t\"x\"\n", keys: `x|y|"x" z|x`},
		{name: "either.tsv", text: "a\tk\n1\t\"x\n2\ty\"\n", refusal: "either.tsv:2: this row's quotes can be read in two ways; choose with --quoting none"},
		{name: "none.tsv", text: "a\tk\n1\t\"x\n2\ty\"\n3\t\"z\"\n", o: Options{Key: "k", Quoting: None}, keys: `"x|y"|"z"`},
		{name: "double.tsv", text: "a\tk\n1\t\"x\n2\ty\"\n", o: Options{Key: "k", Quoting: Double}, keys: "x\n2\ty"},
		{name: "cut-short.tsv", text: "a\tk\n1\t\"x\ny\"\n2\t\"z\n", keys: "x\ny", refusal: "--quoting none"},

		{name: "slash.csv", text: "a,k\n" + `"say \"hi\" now",x`, keys: "x"},
		{name: "slash-comma.csv", text: "a,k\n" + `"2\", lot",x`, refusal: "--quoting backslash"},
		{name: "slash-torn.csv", text: "k,a\n1,\"press \\\"go\\\" and\nwait\"\n2,b\n", keys: "2", refusal: "--quoting backslash"},
		{name: "slash-last.csv", text: "k,a\n1,\"5\\\"\nnail\"\n2,b\n", keys: "2", refusal: "--quoting backslash"},
		{name: "folder.csv", text: "a,k\n" + `"C:\data\","D:\"` + "\n1,x\n", keys: `D:\|x`},
		{name: "backslash.csv", text: "a,k\n" + `"2\", lot","a\\b\"c""\d"` + "\n" + `x\,y,5\" a\` + "\nb\n", o: Options{Key: "k", Quoting: Backslash}, keys: `a\b"c"\d|5" a` + "\nb"},
		{name: "backslash-last.csv", text: "a,k\n1,x\\", o: Options{Key: "k", Quoting: Backslash}, refusal: "backslash-last.csv:2: unclosed"},

		{name: "torn.csv", text: "k,a\n1,\"the \"blue\" door\nis\nlocked\"\n2,b\n", keys: "2", refusal: "torn.csv:2: a stray quote ends a value that seems to go on to line 4"},
		{name: "torn-comma.csv", text: "k,a\n1,\"the \"blue\" door\nis, locked\"\n", refusal: "go on to line 3"},
		{name: "nickname.csv", text: "k,a\n1,\"Big\" Jim\n2,\"b\"\n3,\"Slim\" Jo\n", keys: "1|2|3"},

		{name: "spaces.csv", text: "a, k\n1, x\n2, \"x\"\n", keys: "x|x"},
		{name: "space-quote.csv", text: "a,k\n2, \"x\"\n", refusal: "--delimiter ', '"},
		{name: "spaces-first.csv", text: "k, a\nx, \"1\"\n", keys: "x"},
		{name: "spaced.csv", text: "a, k\n1, x\n \"2,\n\",  \"x, y\"\n", o: Options{Key: "k", Delimiter: ',', Spaced: true}, keys: "x|x, y"},

		{name: "comment.csv", text: "# saved on Monday, by \"us\n\n#\na,k\n1,x\n#2,y\n", keys: "x|y"},
		{name: "comment-prose.csv", text: "# on Monday, at night\na,k\nb,x\n", o: Options{Key: "2"}, keys: "x"},
		{name: "comment-words.csv", text: "#by us,today\na,k\n1,x\n", o: Options{Key: "2"}, refusal: "--skip-rows 1"},
		{name: "comment-unsure.csv", text: "# a,k\nb,x\nc,y\n", o: Options{Key: "2"}, refusal: "--skip-rows 1"},
		{name: "vcf.tsv", text: "##format=4\n##x\n#a\tk\n1\tx\n", o: Options{Key: "2"}, keys: "x"},
		{name: "vcf-named.tsv", text: "##format=4\n#k\ta\nx\t1\n", keys: "x"},
		{name: "numpy-words.csv", text: "# a,k\nNA,x\n1,y\n", o: Options{Key: "2"}, refusal: "--header"},
		{name: "numpy.csv", text: "# a,k\n1,x\n", o: Options{Key: "2"}, keys: "x"},
		{name: "colours.csv", text: "#,k\n#fff,x\nnone,y\n", o: Options{Key: "2"}, refusal: "--header"},

		{name: "r.tsv", text: "\"k\"\t\"n\"\n\"1\"\t\"x\"\t7\n\"2\"\t\"y\"\t8\n", keys: "x|y"},
		{name: "r-position.tsv", text: "\"k\"\n\"1\"\t\"x\"\n", o: Options{Key: "2"}, keys: "x"},
		{name: "r-bare.tsv", text: "k\tn\ng1\tx\t7\ng2\ty\t8\n", refusal: "2 if each row starts with a row name"},
		{name: "trailing.csv", text: "\"k\",\"n\"\n\"x\",7,\n\"y\",8,\n", keys: "x|y"},
		{name: "ragged.csv", text: "\"k\",\"n\"\n\"x\",7,more\n\"y\",8\n", keys: "x|y"},

		{name: "numbers.csv", text: "0,1,2\na,b,c\n", o: Options{Key: "2"}, refusal: `--key '"2"'`},
		{name: "numbers-quoted.csv", text: "0,1,2\na,b,c\n", o: Options{Key: `"2"`}, keys: "c"},
		{name: "numbers-agree.csv", text: "1,2\na,b\n", o: Options{Key: "2"}, keys: "b"},

		{name: "one.csv", text: "k\nred\nteal; grey\npink; tan\na|b|c\ngold\na;b", o: Options{Key: "1"}, keys: "red|teal; grey|pink; tan|a|b|c|gold|a;b"},
		{name: "one-blank.csv", text: "k\nx\ny\n\nz\n", keys: "x|y|z", refusal: "one-blank.csv:4: a blank line"},
		{name: "one-end.csv", text: "k\nx\n\"\"\n\n", keys: "x|"},

		{name: "one-again.csv", text: "k\nx\nk\n", keys: "x", refusal: "--header"},
		{name: "one-value.csv", text: "k\nx\nk\n", o: Options{Key: "k", Header: true}, keys: "x|k"},

		{name: "slash-key.csv", text: "k,a\n" + `"say \"hi\" now",x`, refusal: "--quoting backslash"},
		{name: "shifted.csv", text: "a,k\nAnn,x\nLee, Bob,x\nCy,y\n", keys: "x|y", refusal: "shifted.csv:3: the row has 3 columns instead of 2"},
		{name: "shifted-quoted.csv", text: "a,k\n\"A,n\",x\n\"Lee\",Bob,x\n", keys: "x", refusal: "could shift its key"},
		{name: "r-number.tsv", text: "k\tn\ng1\tx\t7\ng2\ty\t8\n", o: Options{Key: "2"}, keys: "x|y"},
		{name: "commas.tsv", text: "a,k\n1,x\n", keys: "x"},
		{name: "one.tsv", text: "last, first\nLee, Bob\nCher\n", o: Options{Key: "1"}, keys: "Lee, Bob|Cher"},
		{name: "two-delimiters.csv", text: "a;price, EUR\nx;1\ny;2,5\n", o: Options{Key: "1"}, keys: "x|y"},

		{name: "title.csv", text: "Sales,March 2026,\n,,\na,k,n\n1,x,2\n", keys: "x"},
		{name: "title-wide.csv", text: "Sales,2026\na;k\n1;x\n", keys: "x"},
		{name: "title-named.csv", text: "K,,\na,k,n\n1,x,2\n", keys: "x"},
		{name: "title-number.csv", text: "Sales,March 2026,\na,k,n\n1,x,2\n", o: Options{Key: "2"}, refusal: "--skip-rows 1"},
		{name: "name-as-value.csv", text: "a,b\nx,y\nk,z\nx,y\n", refusal: "it may be a value"},
		{name: "headerless.csv", text: "x,2024-05-01\ny,2024-05-02\n", o: Options{Key: "1"}, refusal: "--no-header"},
		{name: "years.csv", text: "k,2024\nx,7\n", keys: "x"},
		{name: "years-told.csv", text: "k,2024\nx,7\n", o: Options{Key: "1", Header: true}, keys: "x"},
		{name: "pandas.csv", text: ",k\n0,x\n1,y\n", o: Options{Key: "2"}, keys: "x|y"},
		{name: "r-words.csv", text: "\"\",\"k\"\n\"Fiat\",\"x\"\n", o: Options{Key: "2"}, keys: "x"},
		{name: "r-words.tsv", text: "\"a\"\t\"k\"\n\"Fiat\"\t\"x\"\t\"y\"\n", o: Options{Key: "3"}, keys: "y"},
		{name: "hash.csv", text: "#,Full Name,Age\nA1,Ann Lee,\nA2,Bob Ray,41\n", o: Options{Key: "1"}, keys: "A1|A2"},
		{name: "empty-rows.csv", text: "a,k\n1,x\n,\n\n,\n2,y\n,\n,\n", keys: "x|||y"},

		{name: "nan.jsonl", text: `{"v":NaN,"k":"NaN \" NaN"}` + "\n" + `{"v":[Infinity,-1],"k":-Infinity}` + "\n{NaN:1}\n", keys: `NaN " NaN|-Infinity`, refusal: "nan.jsonl:3"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.o == (Options{}) {
				c.o.Key = "k"
			}
			got := read(t, c.name, c.text, c.o)
			equal(t, "keys", strings.Join(got.Keys, "|"), c.keys)
			says(t, "refusals", got.Err+strings.Join(got.Refused, ""), c.refusal)
		})
	}
}

func TestBothHalvesOfATornRowAreSetAside(t *testing.T) {
	const torn = "1,\"the \"blue\" door\nis locked\"\n"
	got := read(t, "in.csv", "id,note\n"+torn+"2,fine\n", Options{})
	equal(t, "rejects", got.Rejects, torn)
	equal(t, "lines", got.Lines, []int64{4})
}

func TestCarriageReturnsBecomeNewlines(t *testing.T) {
	got := read(t, "in.csv", "a,b\r1,\"x\ry\"\r2,z\r3,w\r", Options{})
	equal(t, "text", got.Header+strings.Join(got.Records, ""), "a,b\n1,\"x\ry\"\n2,z\n3,w\n")
	equal(t, "lines", got.Lines, []int64{2, 4, 5})
}

func TestALastLineGetsACarriageReturnOnlyInAFileThatHasThemThroughout(t *testing.T) {
	for _, c := range []struct{ name, text, last string }{
		{"in", "a\r\nb\r\nc", "c\r\n"},
		{"in", "a\nb\r\nc", "c\n"},
		{"in", "a\r\nb\nc", "c\n"},
		{"in.csv", "k,v\n1,x\n2,\"a\r\nb\"", "2,\"a\r\nb\"\n"},
	} {
		got := read(t, c.name, c.text, Options{})
		equal(t, c.text, got.Records[len(got.Records)-1], c.last)
	}
}

func TestWhatIsNotTextIsRefused(t *testing.T) {
	got := read(t, "in", "\x5e\x2a\x4d\x18\x01\x00\x00\x00x"+zstded("a\nb\n"), Options{})
	equal(t, "after a skippable frame", fmt.Sprint(got.Records, got.Err), "[a\n b\n]")
	for _, text := range []string{"a.csv\x00\x00\n", "\x89PNG\r\n\x1a\nIHDR", "\n\x00a\x00", "\x01\x02\xff\xff\xff\xff", gzipped(gzipped("a\n")), zstded(zstded("a\n"))} {
		contains(t, read(t, "in", text, Options{}).Err, "this is not text")
		equal(t, "as lines", read(t, "in", text, Options{Format: Lines}).Err, "")
	}
	equal(t, "Latin-1 from Hive", read(t, "in.csv", "a\x01b\nZo\xeb\x01c\n", Options{Delimiter: 1, Key: "a"}).Keys, []string{"Zo\xeb"})
}
