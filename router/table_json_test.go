package router

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"
)

const storedFixture = "testdata/table-format-1.json"

func TestFormat1AlwaysOpens(t *testing.T) {
	data := must(os.ReadFile(storedFixture))
	var table Table
	if err := json.Unmarshal(data, &table); err != nil {
		t.Fatal(err)
	}
	want := []int{0, 0, 0, 0, 5, 4, 4, 3, 3, 4, 2, 2, 2, 2, 5, 3, 3, 5, 4, 5, 1, 1, 1, 1}
	if !slices.Equal(table.Owners(), want) || table.Subtasks() != 6 || table.Version() != 2 || table.HashName() != "xxhash" {
		t.Errorf("got %v for hash %q, with owners %v", &table, table.HashName(), table.Owners())
	}
	if again := must(json.Marshal(table)); !bytes.Equal(again, bytes.TrimSpace(data)) {
		t.Errorf("saved again as %s", again)
	}
}

func TestTableWrittenByHand(t *testing.T) {
	var table Table
	if err := table.UnmarshalJSON([]byte(`{"format": 1, "groups": 3, "subtasks": 2, "owners": [ 1, 0 , 1 ]}`)); err != nil {
		t.Fatal(err)
	}
	if want := must(TableOf([]int{1, 0, 1}, 2)); table.String() != want.String() {
		t.Errorf("got %v, want %v", &table, want)
	}
}

var damagedTables = map[string]string{
	``:                                   "not JSON at byte 0",
	`{"format":1,"groups":2,"owners":[0`: "not JSON at byte 34",
	`{"format":1} {}`:                    "not JSON at byte 14",
	`[0,1]`:                              "a JSON array, not an object",
	`null`:                               `no "format"`,
	`{"groups":2,"owners":[0,1]}`:        `no "format"`,
	`{"format":2,"owners":"new"}`:        "unknown table format version 2",
	`{"format":"1"}`:                     `"format" must be an integer, not a JSON string`,
	`{"format":1,"owners":7}`:            `"owners" must be an array`,
	`{"format":1}`:                       "at least 1 subtask",
	`{"format":1,"fingerprnt":"0"}`:      `unknown field "fingerprnt"`,

	`{"format":1,"groups":3,"subtasks":2,"owners":[0,1]}`:                   `"groups" is 3, but there are 2 "owners"`,
	`{"format":1,"groups":2,"subtasks":3,"owners":[0,1]}`:                   "fewer key groups (2) than subtasks (3)",
	`{"format":1,"groups":2,"subtasks":2,"owners":[0,2]}`:                   "group 1 belongs to subtask 2",
	`{"format":1,"groups":2,"subtasks":2,"owners":[0,null]}`:                `"owners" holds null`,
	`{"format":1,"groups":2,"subtasks":2,"owners":[0,0.5]}`:                 `"owners" holds 0.5`,
	`{"format":1,"groups":2,"subtasks":2,"owners":[0,1],"version":0}`:       `"version" is 0`,
	`{"format":1,"groups":2,"subtasks":2,"owners":[0,1],"fingerprint":"f"}`: `"fingerprint" is "f"`,
}

func TestDamagedTablesNameTheCause(t *testing.T) {
	for data, cause := range damagedTables {
		var table Table
		wantCause(t, table.UnmarshalJSON([]byte(data)), cause)
		if table.Groups() != 0 {
			t.Errorf("%s was partly loaded", data)
		}
	}
}

func TestNoFlippedBitMovesAGroup(t *testing.T) {
	data := must(os.ReadFile(storedFixture))
	var want Table
	if err := want.UnmarshalJSON(data); err != nil {
		t.Fatal(err)
	}
	for bit := range 8 * len(data) {
		flipped := bytes.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		var got Table
		if got.UnmarshalJSON(flipped) == nil && (got.Subtasks() != want.Subtasks() || !slices.Equal(got.Owners(), want.Owners())) {
			t.Errorf("loaded %s", flipped)
		}
	}
}

func FuzzTableUnmarshal(f *testing.F) {
	f.Add(must(os.ReadFile(storedFixture)))
	for data := range damagedTables {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var table, again Table
		if table.UnmarshalJSON(data) != nil {
			return
		}
		if _, err := TableOf(table.Owners(), table.Subtasks()); err != nil {
			t.Fatalf("loaded an invalid table: %v", err)
		}
		if err := again.UnmarshalJSON(must(table.MarshalJSON())); err != nil {
			t.Fatal(err)
		}
		if again.String() != table.String() || again.HashName() != table.HashName() {
			t.Fatalf("%v came back as %v", &table, &again)
		}
	})
}
