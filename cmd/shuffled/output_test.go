//go:build unix

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAMergedTableHasItsHeaderOnce(t *testing.T) {
	eachWay(t, "route=rebalance format=csv", `sed 's/^id,/"id",/'`, func(t *testing.T, w *way) {
		rows := numbered("%d,x", 1, 100)
		header, rest, _ := strings.Cut(w.start("").feed("id,note\n"+rows).exits(0).stdout.String(), "\n")
		sameText(t, header, `"id",note`)
		sameLines(t, rest, rows)
	})
}

func TestJSONValuesAreMergedWhole(t *testing.T) {
	// Each worker ends its value only once both have begun theirs.
	const script = `read -r n; echo '{'; touch $SHUFFLED_SUBTASK; until [ -e 0 -a -e 1 ]; do sleep 0.02; done; echo '"n": 1'; echo '}'`
	eachWay(t, "route=rebalance", script, func(t *testing.T, w *way) {
		w.start("-o out.json").feed("1\n1\n").exits(0)
		sameText(t, w.text("out.json"), strings.Repeat("{\n\"n\": 1\n}\n", 2))
	})
}

func TestAnswersToRowsNeedNotBeRows(t *testing.T) {
	eachWay(t, "ack=line format=csv", `while read -r x; do cat answer; done`, func(t *testing.T, w *way) {
		const json, text = `{"note": "Dear Sir,"}` + "\n", `note="Dear Sir,"` + "\n"
		w.put("answer", json)
		sameText(t, w.start("").feed("id\na\nb\n").exits(0).stdout.String(), strings.Repeat(json, 3))
		w.put("answer", text)
		w.start("").feed("id\na\nb\n").exits(1, "output-format")
		sameText(t, w.start("--output-format lines").feed("id\na\nb\n").exits(0).stdout.String(), strings.Repeat(text, 3))
	})
}

func TestSortWithoutACommandKeepsEachKeyTogether(t *testing.T) {
	t.Parallel()
	input := "k,n\n" + numbered("a,%[1]d\nb,%[1]d\nc,%[1]d\nd,%[1]d\ne,%[1]d\nf,%[1]d", 1, 20_000)
	var keys []string
	for line := range strings.Lines(spawn(t, t.TempDir(), strings.Fields("run -j 8 --format csv --key k --sort")...).feed(input).exits(0).stdout.String()) {
		keys = append(keys, line[:1])
	}
	if groups := slices.Compact(slices.Clone(keys)); len(keys) != 120_001 || len(groups) != 7 || groups[0] != "k" {
		t.Errorf("%d lines are in the groups %.20q", len(keys), strings.Join(groups, ""))
	}
}

func TestRejectsAreATableAndSpareWhatOthersWrite(t *testing.T) {
	eachWay(t, "format=csv", "echo up >&2; cat", func(t *testing.T, w *way) {
		const header, bad = "id,note\n", "1,\"open\n"
		first := w.start("--rejects bad")
		first.write(header + "0,a\n")
		first.await(first.stderr, "up", 1)
		w.start("--rejects bad").feed(header+bad).exits(2, "another job is writing it")
		first.feed(bad).exits(3)
		sameText(t, w.text("bad"), header+bad)

		log, err := os.Create(filepath.Join(w.dir, "log"))
		check(t, err)
		defer log.Close()
		_, err = log.WriteString("earlier\n")
		check(t, err)
		c := w.prepare("--rejects log")
		c.cmd.Stderr = log
		c.start().feed(header + bad).exits(3)
		if text := w.text("log"); !strings.HasPrefix(text, "earlier\n") || !strings.Contains(text, header+bad) {
			t.Errorf("the log has %q", text)
		}
	})
}
