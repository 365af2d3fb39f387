// Package keying turns the key settings of the commands and the config file into
// a hash and a table, and reads and writes table files. It leaves finding a
// record's key to the record formats, and placing keys to router.
package keying

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/shuffled/shuffled/router"
)

// flinkMaxGroups is the highest max parallelism that Flink accepts.
const flinkMaxGroups = 32768

// Settings are the key settings as a user gave them. A zero field was not given:
// it comes from the table file if there is one, and else has its default.
type Settings struct {
	Hash      string // xxhash, flink or kafka
	KeyType   string // string, int or long
	Groups    int
	TableFile string
	Workers   int // required without TableFile
}

func (s Settings) lower() Settings {
	s.Hash, s.KeyType = strings.ToLower(s.Hash), strings.ToLower(s.KeyType)
	return s
}

// A Placement decides which subtask owns a key. Goroutines may share it.
type Placement struct {
	// Hash takes a key as it was typed, so "42" for an int. Text that is not of
	// the key type is a router.ErrKeyType.
	Hash  router.Hash
	Table *router.Table
}

// Locate returns the group and the subtask of a key as it was typed.
func (p Placement) Locate(key []byte) (group, subtask int, err error) {
	group, err = p.Hash.Group(key, p.Table.Groups())
	if err != nil {
		return 0, 0, err
	}
	return group, p.Table.Owner(group), nil
}

// Resolve returns the placement that s describes. Every error is a fault in the
// settings or the table file.
func Resolve(s Settings) (Placement, error) {
	s = s.lower()
	table, err := Table(s)
	if err != nil {
		return Placement{}, err
	}
	name, keyType, known := madeFor(table)
	if !known {
		return Placement{}, fmt.Errorf("table %s was made for hash %q, which is not built in", s.TableFile, table.HashName())
	}
	hash := textHash(cmp.Or(s.Hash, name, "xxhash"), cmp.Or(s.KeyType, keyType, "string"))
	return Placement{Hash: hash, Table: table}, nil
}

// Table returns just the table that s describes. Unlike Resolve, it accepts a
// file that was made for a user's own hash.
func Table(s Settings) (*router.Table, error) {
	s = s.lower()
	switch {
	case s.Hash != "" && !isHash(s.Hash):
		return nil, fmt.Errorf("unknown hash %q: use xxhash, flink or kafka", s.Hash)
	case s.KeyType != "" && !isKeyType(s.KeyType):
		return nil, fmt.Errorf("unknown key-type %q: use string, int or long", s.KeyType)
	case s.Groups < 0:
		return nil, fmt.Errorf("key-groups must be at least 1, not %d", s.Groups)
	case s.TableFile == "":
		return s.defaultTable()
	}
	table, err := Load(s.TableFile)
	if err != nil {
		return nil, err
	}
	if err := s.agree(table); err != nil {
		return nil, fmt.Errorf("table %s %w", s.TableFile, err)
	}
	if table.HashName() == "" {
		table = table.WithHashName(s.Hash)
	}
	return table, nil
}

func (s Settings) defaultTable() (*router.Table, error) {
	build, groups := router.NewTable, cmp.Or(s.Groups, router.DefaultGroups)
	switch s.Hash {
	case "flink":
		build, groups = router.FlinkTable, cmp.Or(s.Groups, router.FlinkMaxParallelism(s.Workers))
		if groups > flinkMaxGroups {
			return nil, fmt.Errorf("key-groups is %d, but Flink's max parallelism is at most %d", groups, flinkMaxGroups)
		}
	case "kafka":
		// A guess would name partitions that the keys are not in.
		if s.Groups == 0 {
			return nil, errors.New("hash kafka needs key-groups: set it to the topic's partition count")
		}
	}
	table, err := build(groups, s.Workers)
	if err != nil {
		return nil, err
	}
	return table.WithHashName(cmp.Or(s.Hash, "xxhash")), nil
}

// agree reports a setting that contradicts a loaded table.
func (s Settings) agree(t *router.Table) error {
	name, keyType, _ := madeFor(t)
	switch {
	case s.Hash != "" && t.HashName() != "" && s.Hash != name:
		return fmt.Errorf("was made for hash %q, not %q", t.HashName(), s.Hash)
	case s.KeyType != "" && keyType != "" && s.KeyType != keyType:
		return fmt.Errorf("was made for key-type %s, not %s", keyType, s.KeyType)
	case s.Groups != 0 && s.Groups != t.Groups():
		return fmt.Errorf("has %d key groups, but key-groups is %d", t.Groups(), s.Groups)
	case s.Workers != 0 && s.Workers != t.Subtasks():
		return fmt.Errorf("has %d subtasks, but there are %d workers; shuffled plan can rescale it", t.Subtasks(), s.Workers)
	}
	return nil
}

// madeFor reads a table's hash name, such as "flink" or "flink-long", as
// settings. What the name leaves open is empty.
func madeFor(t *router.Table) (hash, keyType string, known bool) {
	hash, keyType, typed := strings.Cut(t.HashName(), "-")
	if isHash(hash) && (!typed || isKeyType(keyType)) {
		return hash, keyType, true
	}
	return "", "", t.HashName() == ""
}

func isHash(s string) bool    { return s == "xxhash" || s == "flink" || s == "kafka" }
func isKeyType(s string) bool { return s == "string" || s == "int" || s == "long" }
