package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

type printedPlan struct {
	Groups int   `json:"groups"`
	Moved  int   `json:"moved"`
	Owners []int `json:"owners"`
	Moves  []any `json:"moves"`
}

func planOf(t *testing.T, args string) printedPlan {
	t.Helper()
	out, err := outputOf(newPlanCommand(), strings.Fields(args+" --json")...)
	if err != nil {
		t.Fatal(err)
	}
	var p printedPlan
	if err := json.Unmarshal([]byte(out), &p); err != nil {
		t.Fatal(err)
	}
	if len(p.Owners) != p.Groups || p.Moves == nil || len(p.Moves) != p.Moved {
		t.Fatalf("plan %s does not add up: %s", args, out)
	}
	return p
}

func TestPlanMovesTheFewestGroups(t *testing.T) {
	for args, want := range map[string][2]int{
		"--key-groups 24 --from 4 --to 6": {24, 8},
		"--from 32 --to 33":               {4096, 124},
		"--from 5 --to 5":                 {4096, 0},
		"--hash flink --from 6 --to 4":    {128, 42},
	} {
		if p := planOf(t, args); [2]int{p.Groups, p.Moved} != want {
			t.Errorf("plan %s moves %d of %d, want %d of %d", args, p.Moved, p.Groups, want[1], want[0])
		}
	}
}

func TestPlanAsText(t *testing.T) {
	const want = `3 to 2 subtasks moves 2 of 6 key groups (33.3%)

SUBTASK  BEFORE  LOSES  GAINS  AFTER
0        2       0      1      3
1        2       0      1      3
2        2       2      0      0
`
	if got, err := outputOf(newPlanCommand(), "--key-groups=6", "--from=3", "--to=2"); err != nil || got != want {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestSavedPlansChainAndPlaceKeys(t *testing.T) {
	t.Chdir(t.TempDir())
	planOf(t, "--hash flink --from 4 --to 6 --save t.json")
	p := planOf(t, "--table t.json --to 7 --save t.json")
	if p.Moved != 128/7 {
		t.Errorf("the second step moves %d groups", p.Moved)
	}
	// The table supplies the hash, by which the empty key is in group 94.
	want := fmt.Sprintf("\t94\t%d\n", p.Owners[94])
	if got, err := outputOf(newWhereCommand(), "--table", "t.json", ""); err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	wantRefusal(t, newWhereCommand(), "--table t.json -j 6 a", "has 7 subtasks, but there are 6 workers")
	wantRefusal(t, newWhereCommand(), "--table t.json --hash xxhash a", `made for hash "flink", not "xxhash"`)
}

func TestPlanKeepsAUsersOwnHash(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("t.json", []byte(`{"format":1,"hash":"tenant","groups":4,"subtasks":2,"owners":[0,0,0,0]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if p := planOf(t, "--table t.json --to 2 --save t.json"); p.Moved != 2 {
		t.Errorf("evening out moves %d groups", p.Moved)
	}
	wantRefusal(t, newWhereCommand(), "--table t.json a", `"tenant", which is not built in`)
}

func TestPlanRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("torn.json", []byte(`{"format":1,"gro`), 0o600); err != nil {
		t.Fatal(err)
	}
	for args, cause := range map[string]string{
		"--to 2":                            "either --from or --table",
		"--from 1 --table torn.json --to 2": "either --from or --table",
		"--from 2":                          "--to",
		"--from 2 --to 0":                   "--to must be at least 1",
		"--from 2 --to 3 --save=":           "--save needs a file name",
		"--from 2 --to 5 --key-groups 4":    "fewer key groups (4) than subtasks (5)",
		"--table torn.json --to 2":          "torn.json: damaged table",
	} {
		wantRefusal(t, newPlanCommand(), args, cause)
	}
	out, err := outputOf(newPlanCommand(), "--from=1", "--to=2", "--save=absent/t.json")
	if !errors.Is(err, os.ErrNotExist) || out != "" {
		t.Errorf("saving into a missing folder: got %q, %v", out, err)
	}
}
