package router

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"
)

// maxGroups bounds the memory that a setting or a stored table can ask for.
const maxGroups = 1 << 20

// A Table is the second step of a key's placement: from group to the subtask
// that owns it. It never changes once built, so goroutines may share it.
// The zero Table has no groups and is only good for [Table.UnmarshalJSON].
type Table struct {
	owners   []int32
	subtasks int
	version  int
	hashName string
}

// A Move is a group that changes owner between one table and the next.
type Move struct {
	Group int `json:"group"`
	From  int `json:"from"`
	To    int `json:"to"`
}

// NewTable returns the default table, in which subtasks' shares differ by at
// most one group. Default tables with the same number of groups are as alike as
// balance allows: going from any one to any other moves the fewest groups.
func NewTable(groups, subtasks int) (*Table, error) {
	if err := checkShape(groups, subtasks); err != nil {
		return nil, err
	}
	return &Table{owners: defaultOwners(groups, subtasks), subtasks: subtasks, version: 1}, nil
}

// defaultOwners starts with one subtask and adds the others one by one. Each
// newcomer takes its share from whoever holds most, the highest-numbered among
// equals. So groups only ever go to newcomers, and the odd groups stay with the
// oldest subtasks, which together make every pair of tables minimal.
//
// Users' keys are placed by this layout: it can never change.
func defaultOwners(groups, subtasks int) []int32 {
	owners := make([]int32, groups)
	held := make([][]int32, subtasks)
	held[0] = make([]int32, groups)
	for g := range held[0] {
		held[0][g] = int32(g)
	}
	for s := 1; s < subtasks; s++ {
		held[s] = make([]int32, groups/(s+1))
		for i := range held[s] {
			donor := (groups - 1 - i) % s
			last := len(held[donor]) - 1
			g := held[donor][last]
			held[donor] = held[donor][:last]
			held[s][i], owners[g] = g, int32(s)
		}
	}
	return owners
}

// FlinkTable returns Flink's table, which gives each subtask one contiguous
// range of groups.
func FlinkTable(groups, subtasks int) (*Table, error) {
	if err := checkShape(groups, subtasks); err != nil {
		return nil, err
	}
	owners := make([]int32, groups)
	for g := range owners {
		owners[g] = int32(int64(g) * int64(subtasks) / int64(groups))
	}
	return &Table{owners: owners, subtasks: subtasks, version: 1}, nil
}

// TableOf returns the table in which group g belongs to owners[g]. It need not
// be balanced, and a subtask may own nothing.
func TableOf(owners []int, subtasks int) (*Table, error) {
	if err := checkShape(len(owners), subtasks); err != nil {
		return nil, err
	}
	t := &Table{owners: make([]int32, len(owners)), subtasks: subtasks, version: 1}
	for g, s := range owners {
		if s < 0 || s >= subtasks {
			return nil, fmt.Errorf("group %d belongs to subtask %d, but subtasks run from 0 to %d", g, s, subtasks-1)
		}
		t.owners[g] = int32(s)
	}
	return t, nil
}

func checkShape(groups, subtasks int) error {
	switch {
	case subtasks < 1:
		return fmt.Errorf("a table needs at least 1 subtask, not %d", subtasks)
	case groups < subtasks:
		return fmt.Errorf("fewer key groups (%d) than subtasks (%d)", groups, subtasks)
	case groups > maxGroups:
		return fmt.Errorf("%d key groups exceed the limit of %d", groups, maxGroups)
	}
	return nil
}

// Reassign returns the next version of t, with the owners that [TableOf] would
// give it, and the moves that lead there in order of group.
func (t *Table) Reassign(owners []int, subtasks int) (*Table, []Move, error) {
	if len(owners) != t.Groups() {
		return nil, nil, fmt.Errorf("%d owners for a table of %d key groups", len(owners), t.Groups())
	}
	next, err := TableOf(owners, subtasks)
	if err != nil {
		return nil, nil, err
	}
	next.version, next.hashName = t.version+1, t.hashName
	if next.version < t.version {
		return nil, nil, fmt.Errorf("table version %d is the last possible", t.version)
	}
	var moves []Move
	for g, to := range owners {
		if from := t.Owner(g); from != to {
			moves = append(moves, Move{Group: g, From: from, To: to})
		}
	}
	return next, moves, nil
}

// Groups returns the number of key groups.
func (t *Table) Groups() int { return len(t.owners) }

// Subtasks returns the number of subtasks.
func (t *Table) Subtasks() int { return t.subtasks }

// Version is 1 for a new table, and grows by one with each [Table.Rescale] or
// [Table.Reassign].
func (t *Table) Version() int { return t.version }

// Owner returns the subtask that owns a group. It panics if there is no such group.
func (t *Table) Owner(group int) int { return int(t.owners[group]) }

// Owners returns every group's owner, in a slice that the caller may change.
func (t *Table) Owners() []int { return widen(t.owners) }

func widen(owners []int32) []int {
	wide := make([]int, len(owners))
	for g, s := range owners {
		wide[g] = int(s)
	}
	return wide
}

// WithHashName returns a copy of t that notes which hash it was made for. The
// note is stored with the table and passed on to later versions, so that whoever
// loads it can pick the right hash. It has no effect on routing.
func (t *Table) WithHashName(name string) *Table {
	noted := *t
	noted.hashName = name
	return &noted
}

// HashName returns the name given to [Table.WithHashName], or "".
func (t *Table) HashName() string { return t.hashName }

// String describes the table by its version, its shape and a fingerprint of its
// owners, so that producers can compare tables without sending them.
func (t *Table) String() string {
	return fmt.Sprintf("table v%d (%d groups, %d subtasks, %s)", t.version, t.Groups(), t.subtasks, t.fingerprint())
}

// fingerprint is part of the stored format and of what producers compare: it can never change.
func (t *Table) fingerprint() string {
	b := make([]byte, 0, 4+4*len(t.owners))
	b = binary.BigEndian.AppendUint32(b, uint32(t.subtasks))
	for _, s := range t.owners {
		b = binary.BigEndian.AppendUint32(b, uint32(s))
	}
	return fmt.Sprintf("%016x", xxhash.Sum64(b))
}
