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
		name, text       string
		o                Options
		keys             string // with | between them
		warning, refusal string
	}{
		{name: "cr.csv", text: "a,k\r1,x\r2,\"y\rz\"\r\r3,w", keys: "x|y\rz|w"},
		{name: "cr-title.csv", text: "\"Report\ra,k\r1,x\r", o: Options{Key: "k", SkipRows: 1}, keys: "x"},
		{name: "cr-late.csv", text: "\"a\nb\",k\r1,x\r2,y\r", keys: "x|y"},
		{name: "cr-cr-lf.csv", text: "a,k\r\r\n1,x\r\r\n2,\"y\"\r\r\n", keys: "x|y"},
		{name: "cr.jsonl", text: "{\"k\":1}\r{\"k\":2}\r", keys: "1|2"},
		{name: "cr-within.jsonl", text: "{\"k\":\r1}\n", keys: "1"},
		{name: "cr.txt", text: "a\rb\r", o: Options{Key: "1"}, keys: "a\rb", warning: "carriage return"},
		{name: "progress.txt", text: "a\rb\nc\n", o: Options{Key: "1"}, keys: "a\rb|c"},

		{name: "unclosed.tsv", text: "a\tk\n1\t\"x\n2\ty\n", keys: `"x|y`},
		{name: "paired.tsv", text: "a\tk\n1\t\"x\n2\t\"y\" z\n3\t\"w\n4\t12\"\n", keys: `"x|"y" z|"w|12"`},
		{name: "across.tsv", text: "a\tb\tk\n\"1\t2\"\tx\n", keys: "x", warning: "read without quoting"},
		{name: "header.tsv", text: "\"a\tk\n1\tx\n", keys: "x"},
		{name: "far.tsv", text: "a\tk\n1\t\"x\n" + strings.Repeat("2\ty\n", 9), o: Options{Key: "k", MaxRecord: 16}, keys: `"x` + strings.Repeat("|y", 9)},
		{name: "steady.tsv", text: "a\tk\n1\t\"x\"\n\"2\ty\n3\t\"x\" z\n4\t\"x\"\n", keys: `x|y|"x" z|x`, warning: "to keep them, use --quoting none"},
		{name: "either.tsv", text: "a\tk\n1\t\"x\n2\ty\"\n", keys: "x\n2\ty", warning: "either.tsv:2: quotes make one row of 2 lines"},
		{name: "none.tsv", text: "a\tk\n1\t\"x\n2\ty\"\n3\t\"z\"\n", o: Options{Key: "k", Quoting: None}, keys: `"x|y"|"z"`},
		{name: "double.tsv", text: "a\tk\n1\t\"x\n2\ty\"\n", o: Options{Key: "k", Quoting: Double}, keys: "x\n2\ty"},
		{name: "cut-short.tsv", text: "a\tk\n1\t\"x\ny\"\n2\t\"z\n", keys: "x\ny", refusal: "--quoting none"},

		{name: "slash.csv", text: "a,k\n" + `"say \"hi\" now",x`, keys: "x", warning: "--quoting backslash"},
		{name: "slash-comma.csv", text: "a,k\n" + `"2\", lot",x`, refusal: "--quoting backslash"},
		{name: "slash-torn.csv", text: "k,a\n1,\"press \\\"go\\\" and\nwait\"\n2,b\n", keys: "2", refusal: "--quoting backslash"},
		{name: "slash-last.csv", text: "k,a\n1,\"5\\\"\nnail\"\n2,b\n", keys: "2", refusal: "--quoting backslash"},
		{name: "folder.csv", text: "a,k\n" + `"C:\data\","D:\"` + "\n1,x\n", keys: `D:\|x`},
		{name: "backslash.csv", text: "a,k\n" + `"2\", lot","a\\b\"c""\d"` + "\n" + `x\,y,5\" a\` + "\nb\n", o: Options{Key: "k", Quoting: Backslash}, keys: `a\b"c"\d|5" a` + "\nb"},
		{name: "backslash-last.csv", text: "a,k\n1,x\\", o: Options{Key: "k", Quoting: Backslash}, refusal: "backslash-last.csv:2: unclosed"},

		{name: "torn.csv", text: "k,a\n1,\"the \"blue\" door\nis\nlocked\"\n2,b\n", keys: "2", refusal: "torn.csv:2: a stray quote ends a value that seems to go on to line 4"},
		{name: "torn-comma.csv", text: "k,a\n1,\"the \"blue\" door\nis, locked\"\n", keys: "1|is", warning: "may go on to line 3"},
		{name: "nickname.csv", text: "k,a\n1,\"Big\" Jim\n2,\"b\"\n3,\"Slim\" Jo\n", keys: "1|2|3"},

		{name: "spaces.csv", text: "a, k\n1, x\n2, \"x\"\n", keys: ` x| "x"`, warning: "--delimiter ', '"},
		{name: "space-quote.csv", text: "a,k\n2, \"x\"\n", keys: ` "x"`, warning: "--delimiter ', '"},
		{name: "spaces-first.csv", text: "k, a\nx, \"1\"\n", keys: "x"},
		{name: "spaced.csv", text: "a, k\n1, x\n \"2,\n\",  \"x, y\"\n", o: Options{Key: "k", Delimiter: ',', Spaced: true}, keys: "x|x, y"},

		{name: "comment.csv", text: "# saved on Monday, by \"us\n\n#\na,k\n1,x\n#2,y\n", keys: "x|y"},
		{name: "comment-prose.csv", text: "# on Monday, at night\na,k\nb,x\n", o: Options{Key: "2"}, keys: "x", warning: "comment above the header is skipped"},
		{name: "comment-words.csv", text: "#by us,today\na,k\n1,x\n", o: Options{Key: "2"}, keys: "x", warning: "--skip-rows 1"},
		{name: "comment-unsure.csv", text: "# a,k\nb,x\nc,y\n", o: Options{Key: "2"}, keys: "x|y", warning: "if it is a comment, use --skip-rows 1"},
		{name: "vcf.tsv", text: "##format=4\n##x\n#a\tk\n1\tx\n", o: Options{Key: "2"}, keys: "x", warning: "--skip-rows 2"},
		{name: "vcf-named.tsv", text: "##format=4\n#k\ta\nx\t1\n", keys: "x"},
		{name: "numpy-words.csv", text: "# a,k\nNA,x\n1,y\n", o: Options{Key: "2"}, keys: "x|y", warning: "taken for the header"},
		{name: "numpy.csv", text: "# a,k\n1,x\n", o: Options{Key: "2"}, keys: "x"},
		{name: "colours.csv", text: "#,k\n#fff,x\nnone,y\n", o: Options{Key: "2"}, keys: "x|y"},

		{name: "r.tsv", text: "\"k\"\t\"n\"\n\"1\"\t\"x\"\t7\n\"2\"\t\"y\"\t8\n", keys: "x|y"},
		{name: "r-position.tsv", text: "\"k\"\n\"1\"\t\"x\"\n", o: Options{Key: "2"}, refusal: "no column 2"},
		{name: "r-bare.tsv", text: "k\tn\ng1\tx\t7\ng2\ty\t8\n", keys: "g1|g2", warning: "use --key 2"},
		{name: "trailing.csv", text: "\"k\",\"n\"\n\"x\",7,\n\"y\",8,\n", keys: "x|y"},
		{name: "ragged.csv", text: "\"k\",\"n\"\n\"x\",7,more\n\"y\",8\n", keys: "x|y"},

		{name: "numbers.csv", text: "0,1,2\na,b,c\n", o: Options{Key: "2"}, keys: "b", warning: `--key '"2"'`},
		{name: "numbers-quoted.csv", text: "0,1,2\na,b,c\n", o: Options{Key: `"2"`}, keys: "c"},
		{name: "numbers-agree.csv", text: "1,2\na,b\n", o: Options{Key: "2"}, keys: "b"},

		{name: "one.csv", text: "k\nred\nteal; grey\npink; tan\na|b|c\ngold\na;b", o: Options{Key: "1"}, keys: "red|teal; grey|pink; tan|a|b|c|gold|a;b"},
		{name: "one-blank.csv", text: "k\nx\ny\n\nz\n", keys: "x|y|z", warning: "one-blank.csv:4: a blank line is skipped"},
		{name: "one-end.csv", text: "k\nx\n\"\"\n\n", keys: "x|"},

		{name: "nan.jsonl", text: `{"v":NaN,"k":"NaN \" NaN"}` + "\n" + `{"v":[Infinity,-1],"k":-Infinity}` + "\n{NaN:1}\n", keys: `NaN " NaN|-Infinity`, refusal: "nan.jsonl:3"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.o == (Options{}) {
				c.o.Key = "k"
			}
			got := read(t, c.name, c.text, c.o)
			equal(t, "keys", strings.Join(got.Keys, "|"), c.keys)
			says(t, "warnings", got.Warned, c.warning)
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

func TestPackedFilesAreReadOrNamed(t *testing.T) {
	zeros := strings.Repeat("\x00", 9000)
	for _, text := range []string{gzipped("a\n") + zeros + gzipped("b\n") + zeros, "\x5e\x2a\x4d\x18\x01\x00\x00\x00x" + zstded("a\nb\n")} {
		got := read(t, "in", text, Options{})
		equal(t, "records", fmt.Sprint(got.Records, got.Err), "[a\n b\n]")
	}
	tar := "a.csv" + zeros[:252] + "ustar  \x00" + zeros
	for text, want := range map[string]string{
		"BZh11AY&SY\n": "bzip2", "BZh9\x17rE8P\x90\x00": "bzip2", "\x04\x22\x4d\x18d@": "lz4", "\x02\x21\x4c\x18": "lz4", "\x1f\x9d\x90": "compress",
		"]\x00\x00\x80\x00": "lzma", "PK\x05\x06": "zip", tar: "tar", gzipped(tar): "tar", gzipped(gzipped("a\n")): "twice", zstded(zstded("a\n")): "twice",
	} {
		contains(t, read(t, "in", text, Options{}).Err, "this is not text", want)
	}
	contains(t, read(t, "in.br", "\x8b\x00\x80a\n\x03", Options{}).Err, "Brotli")
	equal(t, "text", read(t, "example.com.br", "BZh9 is no archive\n", Options{}).Err, "")
}
