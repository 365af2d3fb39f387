package format

import (
	"strings"
	"testing"
)

// Each want is what the release that wrote such journals read, with ! before a bad record.
func TestVersion1NumbersRecordsAsItsJournalDid(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"empty rows.csv", "a,b\n1,2\n,\n\na,b\n,\n", "a,b\n1,2\n,\na,b\n,\n"},
		{"no names.csv", "1,2\n3,4\n", "1,2\n3,4\n"},
		{"comments.csv", "# one\n# by Ann, today\n\na,b,c\n1,2,3\n", "a,b,c\n1,2,3\n"},
		{"bed.tsv", "#chrom\tstart\nx\t1\n", "#chrom\tstart\nx\t1\n"},
		{"hint.csv", "sep=;\r\na,b;c\r\n1;\"2\r\n3\"\r\n", "a,b;c\r\n1;\"2\r\n3\"\r\n"},
		{"mac.csv", "a,b\r1,\"2\n3\"\r4,5\r", "a,b\n1,\"2\n3\"\n4,5\n"},
		{"spaced.csv", "a, b\n1, \"2,3\"\n4, 5\n", "a, b\n4, 5\n!1, \"2,3\"\n"},
		{"stray.csv", "a,b\n1,\"Big\" Jim\n2,x\n3,\"y\n4,z\n", "a,b\n1,\"Big\" Jim\n2,x\n4,z\n!3,\"y\n"},
		{"unquoted.tsv", "a\tb\n\"1\t2\n3\t4\n\"5\t6\"\n", "a\tb\n\"1\t2\n3\t4\n\"5\t6\"\n"},
		{"quoted.tsv", "a\tb\n1\t\"2\n3\"\n", "a\tb\n1\t\"2\n3\"\n"},
		{"cr.txt", "a\rb\r", "a\rb\r\n"},
	} {
		got := read(t, c.name, c.text, Options{Version1: true})
		equal(t, c.name, strings.TrimSuffix(got.Err+got.Header+strings.Join(got.Records, "")+"!"+got.Rejects, "!"), c.want)
	}
}

func TestVersion1StopsWhereItsReleaseGuessed(t *testing.T) {
	for _, c := range []struct{ name, text, line, cause string }{
		{"in.csv", "# shop, day\na,b\n1,2\n", ":1:", "comment or the header"},
		{"in.csv", ",,\n# note\na,b\n", ":2:", "comment or the header"},
		{"in.csv", "\u00a0\na,b\n", ":1:", "has no values"},
		{"in.csv", "\na,b\r1,2\n", ":2:", "lines end in more than one way"},
		{"in.csv", "\"a\"b;c,d\n1;2\n", ":1:", "stray quote"},
		{"in.csv", "a,b\n1,2\n3,\"x\" y\nz\"\n", ":3:", "stray quote"},
		{"in.csv", "\"a\",\"b\"\n\"1\",2,3\n\"2\",\"x\" y,4\n", ":3:", "stray quote"},
		{"in.tsv", "a\tb\n\"1\t2\"\t3\n\"4\t5\n", ":3:", "ordinary characters"},
	} {
		contains(t, read(t, c.name, c.text, Options{Version1: true}).Err, c.line, "journal of version 1", c.cause)
	}
}

func TestAByteOrderMarkAloneIsNoRecord(t *testing.T) {
	equal(t, "reading", read(t, "in.txt", "\ufeff", Options{}), reading{})
}
