package replay

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

const (
	firstAlias = 1 << 30
	// maxPositions keeps a request within a note.
	maxPositions = 200
)

// A request asks a node for channels of its kept outputs, or with no positions only whether it
// keeps any that the input lacks. It travels as a note, and may come back with an answer.
//
// The input that asks is known on the wire by a random subtask, its alias. So a channel that was
// opened for one input, from one position, can never meet that input's replacement.
type request struct {
	Exchange  string     `json:"exchange"`
	Attempt   uint64     `json:"attempt"`
	Consumer  int        `json:"consumer"`
	Alias     int        `json:"alias"`
	Sources   span       `json:"sources"`
	Producers []position `json:"producers,omitempty"`
	Inquired  bool       `json:"inquired,omitempty"` // no other node keeps anything for the consumer

	Answer  answer `json:"answer,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	Cause   int    `json:"cause,omitempty"` // of the refusal, in refusalCauses
}

type answer string

const (
	noAnswer answer = ""
	refused  answer = "refused"
	inquire  answer = "inquire" // the exchange has other producers, so the other nodes are to be asked first
	busy     answer = "busy"    // it is refused for now, and is to be asked again
	noOthers answer = "none"    // the node keeps nothing that the input lacks
)

type position struct {
	Subtask int    `json:"subtask"`
	Skip    uint64 `json:"skip"`
}

func (r *request) encode() []byte {
	data, _ := json.Marshal(r) // it has nothing that could fail
	return data
}

// A span is the producers that an input has sources for, on any nodes.
type span struct {
	First int  `json:"first"`
	Count int  `json:"count"`
	All   bool `json:"all"` // it takes them for all that the exchange has
}

func (s span) has(producer int) bool { return producer >= s.First && producer-s.First < s.Count }

// within refuses a span that does not fit an exchange of so many producers. Zero is not known.
func (s span) within(producers int) error {
	switch {
	case producers == 0:
	case s.Count > producers-s.First:
		return fault.Errorf(fault.ErrMismatch, "the exchange has %d producers, and the replay has %d sources from producer %d on", producers, s.Count, s.First)
	case s.All && s.Count < producers:
		return fault.Errorf(fault.ErrMismatch, "the exchange has %d producers, and the replay has only %d sources; "+
			"list them all, or set InputConfig.Producers if the others write nothing for this consumer", producers, s.Count)
	}
	return nil
}

var refusalCauses = []error{fault.ErrAborted, store.ErrNotKept, store.ErrDisk, fault.ErrMismatch, fault.ErrLimit}

func (r *request) refuse(err error) {
	text := err.Error()
	r.Answer, r.Refusal = refused, text[:min(len(text), wire.MaxText)]
	r.Cause = max(slices.IndexFunc(refusalCauses, func(cause error) bool { return errors.Is(err, cause) }), 0)
}

// refusal returns the error that a refused request has brought back.
func (r *request) refusal() error {
	cause := fault.ErrAborted
	if uint(r.Cause) < uint(len(refusalCauses)) {
		cause = refusalCauses[r.Cause]
	}
	return &refusal{wire.Printable(r.Refusal), cause}
}

type refusal struct {
	text  string
	cause error
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.cause }
