//go:build unix

package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// twoNodes starts the nodes a and b, with these exchanges.
func twoNodes(t *testing.T, exchanges string) *site {
	t.Helper()
	s := newSite(t, "exchanges:\n"+exchanges)
	s.serve("a")
	s.serve("b")
	return s
}

func TestEachQuotingComesBackRowForRow(t *testing.T) {
	t.Parallel()
	s := twoNodes(t, "  echo: {exec: [cat], ack: line, keep-order: true, workers: {a: 1, b: 2}}")
	// The nodes are told the dialect before any odd row is read.
	for _, c := range []struct{ name, flag, header, plain, odd string }{
		{"unquoted.tsv", "-q=false", "id\ttitle\n", "%d\tsome title", "1\t\"Untitled\n2\t\"Big\" Jim\n3\t\"open\n"},
		{"header.tsv", "-q=false", "\"id\ttitle\n", "%d\tsome title", "1\ta\n2\t\"b\n3\tc\"\n"},
		{"none.csv", "--quoting=none", "id,title\n", "%d,some title", "1,\"a\n2,b\n3,12\"\n"},
		{"backslash.csv", "--quoting=backslash", "id,title\n", "%d,some title", "1,\"a\\\"\nb\"\n2,c\\\nd\n3,\"\\\\\"\n"},
		{"spaced.csv", "--delimiter=, ", "id, title\n", "%d, some title", "1, \"a\nb\"\n2, \"c, d\"\n3, e\n"},
	} {
		text := c.header + numbered(c.plain, 1, 1000) + strings.Repeat(c.odd, 50)
		putFile(t, s.dir, c.name, text)
		for _, args := range [][]string{{"run", "-j", "3", "--ack", "line", "--keep-order", c.name, c.flag, "--", "cat"}, {"send", "nodes.yaml", "echo", c.name, c.flag}} {
			job := spawn(t, s.dir, args...).exits(0)
			job.balances(1150, 0)
			sameText(t, job.stdout.String(), text)
		}
	}
}

func TestInputWithTwoReadingsIsRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args, input, want string
		status            int
	}{
		{"--key 1 --key 2", "a b\n", "more than once", 2},
		{"--key 2", "n,user\n1,ann\n", "--format csv", 2},
		{"--format JSONL --key user.idd", `{"user":{"id":1}}`, `has --key "user.idd"`, 1},
		{"--format csv --key 2", "0,1,2\na,b,c\n", "position", 2},
		{"--format csv --route Rebalance", "ann,1\nbob,2\n", "--header or --no-header", 2},
	} {
		spawn(t, t.TempDir(), strings.Fields("run -q "+c.args)...).feed(c.input).exits(c.status, c.want)
	}
}

func TestSendersMustAgreeOnTheDelimiter(t *testing.T) {
	t.Parallel()
	s := twoNodes(t, "  keyed: {format: csv, no-header: true, key: 1, workers: {a: 1}}")
	first := spawn(t, s.dir, "send", "nodes.yaml", "keyed", "--job", "j", "--sender", "0/2").feed("a,1\n")
	spawn(t, s.dir, "send", "nodes.yaml", "keyed", "--job", "j", "--sender", "1/2").feed("a;2\n").exits(1, "one delimiter")
	first.exits(1)
}

func TestAMappersPipelineFailsWithAnyCommandButForOneCutShort(t *testing.T) {
	t.Parallel()
	spawn(t, t.TempDir(), "run", "--map", "false | cat").feed("").exits(1, "the mapper failed")
	spawn(t, t.TempDir(), "run", "--map", "yes | head -3").feed("").exits(0).balances(3, 0)
	spawn(t, t.TempDir(), "run", "--map", "yes | head -3 && echo more").feed("").exits(1, "the mapper failed")
}

// The job was stopped after six of its rows, of which three are no records in a new job.
func TestAJournalOfVersion1GoesOnAsItBegan(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for from, to := range map[string]string{"in.csv": "in.csv", "journal": ".out.csv.journal", "partial": ".out.csv.partial"} {
		putFile(t, dir, to, fileText(t, "testdata", "journal-v1", from))
	}
	putFile(t, dir, "work.sh", `while read -r x; do echo "r$x"; done`)
	args := strings.Fields("run -j 2 --ack line --keep-order --resume -o out.csv in.csv -- sh work.sh")
	spawn(t, dir, args...).exits(0, "after 6 records").balances(10, 0)
	sameText(t, fileText(t, dir, "out.csv"), "rid,note\nr1,a\nr,\nr2,b\nrid,note\nr3,c\nr,\nr4,d\nr5,e\nr,\nr,\n")
	spawn(t, dir, args...).exits(0).balances(7, 0)
}

func TestAJournalOfVersion1IsRefusedWhereItsNumbersAreInDoubt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "in.csv", "# shop, day\nid,note\n1,a\n")
	putFile(t, dir, ".out.csv.journal", fileText(t, "testdata", "journal-v1", "journal"))
	spawn(t, dir, strings.Fields("run --ack line --keep-order --resume -o out.csv in.csv -- sh work.sh")...).
		exits(1, "in.csv:1: cannot go on from a journal of version 1", "comment or the header")
	sameText(t, fileText(t, dir, ".out.csv.journal"), fileText(t, "testdata", "journal-v1", "journal"))
}

func TestWhereAgreesWithRun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		flags  string
		values func(i int) []string
	}{
		{"--key a", func(i int) []string { return []string{fmt.Sprint("René", i)} }},
		{"--key a,b", func(i int) []string { return []string{fmt.Sprint("shop\x01", i%5), fmt.Sprint("déc ", i/5)} }},
	} {
		input, keys := "a,b\n", []string{"where", "-j", "7", "--hash", "flink", "--columns", fmt.Sprint(len(c.values(0)))}
		for i := range 30 {
			input, keys = input+strings.Join(c.values(i), ",")+"\n", append(keys, c.values(i)...)
		}
		var want string
		for line := range strings.Lines(spawn(t, t.TempDir(), keys...).exits(0).stdout.String()) {
			fields := strings.Split(strings.TrimSpace(line), "\t")
			want += fields[len(fields)-1] + " " + strings.Join(fields[:len(fields)-2], ",") + "\n"
		}
		args := slices.Concat(strings.Fields("run -j 7 --hash flink --format csv "+c.flags), []string{"--", "sh", "-c", `LC_ALL=C sed "1d; s/^/$SHUFFLED_SUBTASK /"`})
		sameLines(t, spawn(t, t.TempDir(), args...).feed(input).exits(0).stdout.String(), want)
	}
}

func TestTheSummaryNamesASkewedWorkerAndItsKey(t *testing.T) {
	t.Parallel()
	s := twoNodes(t, "  keyed: {key: 1, workers: {a: 2, b: 2}}")
	owner := strings.Fields(spawn(t, s.dir, "where", "-j", "4", "bot").exits(0).stdout.String())[2]
	even := numbered("user%d x", 1, 1000)
	for _, args := range []string{"run -j 4 --key 1", "send nodes.yaml keyed"} {
		spawn(t, s.dir, strings.Fields(args)...).feed(even+numbered("bot %d", 1, 1000)).
			exits(0, "skew: worker "+owner+" had", `"bot", had 50.0%`).balances(2000, 0)
		if said := spawn(t, s.dir, strings.Fields(args)...).feed(even).exits(0).stderr.String(); strings.Contains(said, "skew") {
			t.Errorf("an even job says %q", said)
		}
	}
}

func TestInputFlagsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	putFile(t, dir, "in.csv", "a,b\n1,2\n")
	for args, want := range map[string]string{
		"--quoting single":                            "use double, backslash, none",
		"--quoting none --format jsonl":               "is for tables",
		"--key a,b --key-type int":                    "for a key of one column",
		"--sort":                                      "needs --key",
		"--key a --sort --ack line -- cat":            "does not go with --ack",
		"--key a --sort-by c:n":                       `no column "c"`,
		"--key a --sort-by a --sort-by b":             "more than once",
		"--key a --spill-limit 1GiB":                  "needs --spill",
		"--map=":                                      "--map is empty",
		"--map cat --key a":                           "set --format",
		"--map cat -o out --resume --ack line -- cat": "without --map",
	} {
		spawn(t, dir, strings.Fields("run in.csv "+args)...).exits(2, want)
	}
}
