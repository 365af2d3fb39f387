package router

import (
	"encoding/binary"
	"encoding/hex"
	"os"
	"strconv"
	"strings"
	"testing"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type flinkRow []string

func (r flinkRow) int(column int) int { return must(strconv.Atoi(r[column])) }

// flinkRows returns the rows of a file of Flink's own outputs, without its header.
func flinkRows(t *testing.T, file string, want int) []flinkRow {
	t.Helper()
	var rows []flinkRow
	for line := range strings.Lines(string(must(os.ReadFile("testdata/flink/" + file)))) {
		rows = append(rows, strings.Split(strings.TrimRight(line, "\r\n"), "\t"))
	}
	if len(rows)-1 != want {
		t.Fatalf("%s has %d rows, want %d", file, len(rows)-1, want)
	}
	return rows[1:]
}

func TestFlinkKeyGroups(t *testing.T) {
	for _, r := range flinkRows(t, "keygroups.tsv", 600) {
		var key []byte
		switch r[0] {
		case "string":
			key = must(hex.DecodeString(r[1]))
		case "int":
			key = binary.BigEndian.AppendUint32(nil, uint32(r.int(1)))
		case "long":
			key = binary.BigEndian.AppendUint64(nil, uint64(must(strconv.ParseInt(r[1], 10, 64))))
		}
		group := must(builtinHashes["flink-"+r[0]].Group(key, r.int(3)))
		subtask := must(FlinkTable(r.int(3), r.int(4))).Owner(group)
		if group != r.int(5) || subtask != r.int(6) {
			t.Errorf("%v: got group %d, subtask %d", r, group, subtask)
		}
	}
}

func TestFlinkRanges(t *testing.T) {
	var table *Table
	for _, r := range flinkRows(t, "ranges.tsv", 1600) {
		if table == nil || table.Groups() != r.int(0) || table.Subtasks() != r.int(1) {
			table = must(FlinkTable(r.int(0), r.int(1)))
		}
		subtask, first, last := r.int(2), r.int(3), r.int(4)
		for g := max(first-1, 0); g <= min(last+1, table.Groups()-1); g++ {
			if (table.Owner(g) == subtask) != (first <= g && g <= last) {
				t.Fatalf("%v: group %d belongs to %d", r, g, table.Owner(g))
			}
		}
	}
}

func TestFlinkMaxParallelism(t *testing.T) {
	for _, r := range flinkRows(t, "default_max_parallelism.tsv", 245) {
		if got := FlinkMaxParallelism(r.int(0)); got != r.int(1) {
			t.Errorf("%v: got %d", r, got)
		}
	}
}

func TestFlinkMovement(t *testing.T) {
	for _, r := range flinkRows(t, "movement.tsv", 12) {
		groups, from, to := r.int(0), r.int(1), r.int(2)
		ranges := must(FlinkTable(groups, from))
		_, moves, err := ranges.Reassign(must(FlinkTable(groups, to)).Owners(), to)
		if err != nil || len(moves) != r.int(3) {
			t.Errorf("%v: Flink's ranges make %d moves, error %v", r, len(moves), err)
		}
		_, moves, err = ranges.Rescale(to, Weights{})
		if err != nil || len(moves) != r.int(4) {
			t.Errorf("%v: Rescale makes %d moves, error %v", r, len(moves), err)
		}
	}
}
