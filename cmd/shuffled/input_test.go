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

func TestLikelyMistakesAreToldEvenWhenQuiet(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ args, input, want string }{
		{"--key 1 --key 2", "a b\n", `only the last can count; for all of them, write --key "1,2"`},
		{"--key 2", "n,user\n1,ann\n", "use --format csv"},
		{"--format jsonl --key user.idd", `{"user":{"id":1}}`, `no record has a value for --key "user.idd"`},
		{"--format csv --key 2", "0,1,2\na,b,c\n", "taken as a position"},
	} {
		spawn(t, t.TempDir(), strings.Fields("run -q "+c.args)...).feed(c.input).exits(0, "shuffled run: warning: ", c.want)
	}
}

func TestWhereAgreesWithRun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		flags  string
		values func(i int) []string
	}{
		{"--key a", func(i int) []string { return []string{fmt.Sprint("Ren\xe9", i)} }},
		{"--key a,b", func(i int) []string { return []string{fmt.Sprint("shop\x01", i%5), fmt.Sprint("d\xe9c ", i/5)} }},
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
		"--key a --sort-by a --sort-by b":             `write --sort-by "a,b"`,
		"--key a --spill-limit 1GiB":                  "needs --spill",
		"--map=":                                      "--map is empty",
		"--map cat --key a":                           "set --format",
		"--map cat -o out --resume --ack line -- cat": "without --map",
	} {
		spawn(t, dir, strings.Fields("run in.csv "+args)...).exits(2, want)
	}
}
