package router

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
)

// tableFormat is the version of the stored form, not of any one table.
const tableFormat = 1

type storedTable struct {
	Format      int           `json:"format"`
	Version     int           `json:"version"`
	Hash        string        `json:"hash,omitempty"`
	Groups      int           `json:"groups"`
	Subtasks    int           `json:"subtasks"`
	Fingerprint string        `json:"fingerprint"`
	Owners      []storedOwner `json:"owners"`
}

// storedOwner refuses null, which encoding/json would read into an int as subtask 0.
type storedOwner int

func (o *storedOwner) UnmarshalJSON(data []byte) error {
	n, err := strconv.Atoi(string(data))
	if err != nil {
		return fmt.Errorf(`"owners" holds %.40s, which is not a subtask's number`, data)
	}
	*o = storedOwner(n)
	return nil
}

// MarshalJSON returns the table's stored form, which every later release can load.
func (t Table) MarshalJSON() ([]byte, error) {
	// With a pointer receiver, encoding/json would silently save a Table value as {}.
	if err := checkShape(t.Groups(), t.subtasks); err != nil {
		return nil, err
	}
	owners := make([]storedOwner, len(t.owners))
	for g, s := range t.owners {
		owners[g] = storedOwner(s)
	}
	return json.Marshal(storedTable{
		Format: tableFormat, Version: t.version, Hash: t.hashName,
		Groups: t.Groups(), Subtasks: t.subtasks, Fingerprint: t.fingerprint(), Owners: owners,
	})
}

// UnmarshalJSON loads a stored table into t, which must be the zero Table.
// A table written by hand may leave out "version", "hash" and "fingerprint".
func (t *Table) UnmarshalJSON(data []byte) error {
	if t.owners != nil {
		return errors.New("a table never changes: load into a new one")
	}
	// The format is read alone first, because a later one may change any other field.
	var head struct {
		Format *int `json:"format"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return damaged(err)
	}
	if head.Format == nil {
		return errors.New(`not a key-group table: it has no "format"`)
	}
	if *head.Format != tableFormat {
		return fmt.Errorf("unknown table format version %d: this release reads version %d", *head.Format, tableFormat)
	}

	stored := storedTable{Version: 1}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields() // or a misspelt "fingerprint" would switch its check off
	if err := dec.Decode(&stored); err != nil {
		return damaged(err)
	}
	loaded, err := stored.table()
	if err != nil {
		return damaged(err)
	}
	*t = *loaded
	return nil
}

func (s *storedTable) table() (*Table, error) {
	if s.Version < 1 {
		return nil, fmt.Errorf(`"version" is %d, but versions start at 1`, s.Version)
	}
	if len(s.Owners) != s.Groups {
		return nil, fmt.Errorf(`"groups" is %d, but there are %d "owners"`, s.Groups, len(s.Owners))
	}
	owners := make([]int, len(s.Owners))
	for g, o := range s.Owners {
		owners[g] = int(o)
	}
	t, err := TableOf(owners, s.Subtasks)
	if err != nil {
		return nil, err
	}
	if got := t.fingerprint(); s.Fingerprint != "" && s.Fingerprint != got {
		return nil, fmt.Errorf(`"fingerprint" is %.40q, but the contents give %q; after an edit by hand, remove it`, s.Fingerprint, got)
	}
	t.version, t.hashName = s.Version, s.Hash
	return t, nil
}

// damaged words a decoding error in the file's terms instead of Go's.
func damaged(err error) error {
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("damaged table: not JSON at byte %d: %w", e.Offset, err)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field == "" {
			return fmt.Errorf("not a key-group table: it is a JSON %s, not an object", e.Value)
		}
		want := map[reflect.Kind]string{reflect.Int: "an integer", reflect.String: "a string", reflect.Slice: "an array"}[e.Type.Kind()]
		return fmt.Errorf("damaged table: %q must be %s, not a JSON %.40s", e.Field, want, e.Value)
	}
	return fmt.Errorf("damaged table: %w", err)
}
