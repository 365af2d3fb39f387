package job

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/cli/config"
	"github.com/shuffled/shuffled/internal/cli/format"
)

// protocolVersion covers all that is in this file, and the messages of package
// worker. A field may be added without raising it, if ignoring it is harmless.
const protocolVersion = 1

// Bounds on what the other end may ask for.
const (
	// MaxMessage is what a node's transport must take as one record.
	MaxMessage = format.DefaultMaxRecord + 1<<10
	// MaxSenders is the most senders of one job.
	MaxSenders = 256

	maxRequest  = 1 << 20
	maxHeader   = 512 << 10 // leaves room for base64 in a request
	maxNotice   = 64 << 10
	maxText     = 4 << 10
	maxSessions = 1024 // at one node
)

const (
	// envelope is the room that a message leaves in a buffer for what goes before its records.
	envelope = 64
	// chunkSize is as many bytes of records as fit in a buffer of the usual size.
	chunkSize = buffer.DefaultSize - envelope
)

// No name in a config starts with a slash, and these do not collide.
const controlExchange = "/job"

func replyExchange(sender string) string       { return "/job/reply/" + sender }
func dataExchange(exchange, job string) string { return exchange + "/" + job }

// A request goes from a sender to a node, as JSON. The first of a session is
// start or drain.
type request struct {
	Version int    `json:"version,omitempty"` // in the first
	Op      string `json:"op"`
	Start   *start `json:"start,omitempty"`
	Count   uint64 `json:"count,omitempty"`
	Step    step   `json:"step,omitempty"`
}

const (
	opStart    = "start"
	opDrain    = "drain"
	opReceived = "received" // the first Count replies have been dealt with
	opStalled  = "stalled"  // no more records come until some are answered
	opStep     = "step"     // this sender is ready for Step
)

// A start asks to be a sender of a job. It names an exchange and never a command.
type start struct {
	Exchange string `json:"exchange"`
	Shape    string `json:"shape"`
	Job      string `json:"job"`
	Sender   int    `json:"sender"`
	Senders  int    `json:"senders"`
	// Producers is the job's number of them: one for each sender, or for a lone
	// sender on a pointwise route, one for each file.
	Producers int           `json:"producers"`
	Format    format.Format `json:"format"`
	Delimiter byte          `json:"delimiter,omitempty"`
	Header    []byte        `json:"header,omitempty"`
	Reroute   bool          `json:"reroute,omitempty"` // it keeps records until they are confirmed
	Rejects   bool          `json:"rejects,omitempty"` // it goes on after a rejected record
}

func (s *start) check() error {
	switch {
	case s.Senders < 1 || s.Senders > MaxSenders || s.Sender < 0 || s.Sender >= s.Senders:
		return fmt.Errorf("there is no sender %d/%d: a job has from 1 to %d, numbered from 0", s.Sender, s.Senders, MaxSenders)
	case s.Producers < 1 || s.Producers > config.MaxWorkers || s.Senders > 1 && s.Producers != s.Senders:
		return fmt.Errorf("a job of %d senders cannot have %d producers", s.Senders, s.Producers)
	case len(s.Header) > maxHeader:
		return fmt.Errorf("the header has %d bytes, and the limit is %d", len(s.Header), maxHeader)
	case s.Format != format.Lines && s.Format != format.JSONL && !s.Format.Tabular():
		return fmt.Errorf("unknown format %.20q", s.Format)
	}
	return config.CheckName(s.Job)
}

// shape describes the settings on which the configs of senders and nodes must agree.
func shape(e *config.Exchange) string {
	layout := xxhash.Sum64String(fmt.Sprintf("%q", e.Subtasks()))
	return fmt.Sprintf("route=%s key=%.100q ack=%q exec=%t dir=%t workers=%d placed=%016x",
		e.Route, e.Key, e.Ack, len(e.Exec) > 0, e.Dir != "", len(e.Subtasks()), layout)
}

// elastic reports whether nodes may join and leave a job while it runs.
func elastic(e *config.Exchange, embedded bool) bool { return e.ByLoad() && e.Dir == "" && !embedded }

func pointwise(e *config.Exchange) bool {
	return e.Route == config.RouteForward || e.Route == config.RouteRescale || e.Route == config.RouteLoadRescale
}

// A step is taken by a node once every sender is ready for it, and a sender is
// ready once every node has taken the one before.
type step int

const (
	stepEnd   step = iota + 1 // the records have ended; taken when the workers have
	stepClear                 // the steps of a parts.Set
	stepName
	stepSeal
)

// A reply goes from a node to a sender. Its first byte is its kind.
const (
	kindNotice  = 'n' // JSON
	kindOutput  = 'o' // whole lines
	kindHeader  = 'h' // to be printed once, before any answer
	kindAnswers = 'a' // producer, first ID and count, then the answers
	kindReject  = 'r' // producer, ID, file, line and the reason's length, then reason and record
	kindStderr  = 'e' // subtask, then a line without its ending
)

type notice struct {
	Op    string `json:"op"`
	Text  string `json:"text,omitempty"`
	Count uint64 `json:"count,omitempty"`
	Step  step   `json:"step,omitempty"`
	// Left says that the node has ended its share to drain, and may be back.
	Left bool `json:"left,omitempty"`
}

const (
	opStarted     = "started"
	opLater       = "later"   // ask again soon
	opRefused     = "refused" // asking again is no use
	opFailed      = "failed"
	opWarning     = "warning"
	opRedelivered = "redelivered"
	opStepped     = "stepped" // for stepEnd, Count is the records done and not told as answers
	opDrained     = "drained"
)

var errMalformed = errors.New("it sent a malformed reply")

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// parseNumbers fills in numbers from the front of b, and returns the rest.
func parseNumbers(b []byte, numbers []uint64) ([]byte, error) {
	for i := range numbers {
		v, n := binary.Uvarint(b)
		if n <= 0 || v > math.MaxInt64 {
			return nil, errMalformed
		}
		numbers[i], b = v, b[n:]
	}
	return b, nil
}

func clip(text string) string { return text[:min(len(text), maxText)] }
