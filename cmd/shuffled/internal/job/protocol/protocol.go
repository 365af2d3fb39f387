package protocol

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
)

// Version covers all that is in this package. A node refuses a sender of any other.
const Version = 2

// Bounds on what the other end may ask for.
const (
	// MaxMessage is what a node's transport must take as one record.
	MaxMessage = format.DefaultMaxRecord + 1<<10
	// MaxSenders is the most senders of one job.
	MaxSenders = 256

	MaxRequest = 1 << 20
	maxHeader  = 512 << 10 // leaves room for base64 in a request
	maxNotice  = 64 << 10
	MaxText    = 4 << 10
)

const (
	// Envelope is the room that a message leaves in a buffer for what goes before its records.
	Envelope = 64
	// ChunkSize is as many bytes of records as fit in a buffer of the usual size.
	ChunkSize = buffer.DefaultSize - Envelope
)

// Farewell is how long one end of a session waits for the other to take its last word.
const Farewell = 2 * time.Second

// ErrHungUp is how a session ends in good order.
var ErrHungUp = errors.New("the sender hung up")

// ControlExchange carries requests. No name in a config starts with a slash, so
// the exchanges of sessions and of records do not collide.
const ControlExchange = "/job"

// ReplyExchange carries the replies to a sender's node.
func ReplyExchange(sender string) string { return "/job/reply/" + sender }

// DataExchange carries a job's records.
func DataExchange(exchange, job string) string { return exchange + "/" + job }

// A Request goes from a sender to a node, as JSON. The first of a session is
// start or drain.
type Request struct {
	Version int    `json:"version,omitempty"` // in the first
	Op      string `json:"op"`
	Start   *Start `json:"start,omitempty"`
	Count   uint64 `json:"count,omitempty"`
	Step    Step   `json:"step,omitempty"`
}

// The ops of requests.
const (
	OpStart    = "start"
	OpDrain    = "drain"
	OpReceived = "received" // the first Count replies have been dealt with
	OpStalled  = "stalled"  // no more records come until some are answered
	OpLast     = "last"     // producer Count has no more records, and waits for its answers
	OpRecall   = "recall"   // producer Count has nothing queued, and takes back what silent workers have not begun
	OpSuspend  = "suspend"  // stop the workers' processes
	OpContinue = "continue"
	OpStep     = "step" // this sender is ready for Step
)

// A Start asks to be a sender of a job. It names an exchange and never a command.
type Start struct {
	Exchange string `json:"exchange"`
	Shape    Shape  `json:"shape"`
	Job      string `json:"job"`
	Sender   int    `json:"sender"`
	Senders  int    `json:"senders"`
	// Producers is the job's number of them: one for each sender, or for a lone
	// sender on a pointwise route, one for each file.
	Producers int            `json:"producers"`
	Format    format.Format  `json:"format"`
	Delimiter byte           `json:"delimiter,omitempty"`
	Spaced    bool           `json:"spaced,omitempty"`
	Quoting   format.Quoting `json:"quoting,omitempty"`
	Output    format.Format  `json:"output,omitempty"` // of the workers, if it is not Format
	Header    []byte         `json:"header,omitempty"`
	Reroute   bool           `json:"reroute,omitempty"` // it keeps records until they are confirmed
	Rejects   bool           `json:"rejects,omitempty"` // it goes on after a rejected record
	// Resume is the same in each run of a job that keeps a journal, and otherwise 0.
	Resume  uint64 `json:"resume,omitempty,string"`
	Records uint64 `json:"records,omitempty"` // how many it has read, if the node is joining late
}

// Dialect returns how the sender's records end.
func (s *Start) Dialect() format.Dialect {
	return format.Dialect{Format: s.Format, Delimiter: s.Delimiter, Spaced: s.Spaced, Quoting: s.Quoting}
}

// OutputDialect returns how the records that workers print end.
func (s *Start) OutputDialect() format.Dialect { return s.Dialect().Output(s.Output) }

// Check refuses what no sender may ask for.
func (s *Start) Check() error {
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

// ParseRequest reads a request.
func ParseRequest(b []byte) (r Request, err error) {
	if len(b) > MaxRequest {
		return r, fmt.Errorf("a request has %d bytes, and the limit is %d", len(b), MaxRequest)
	}
	if err := json.Unmarshal(b, &r); err != nil {
		return r, fmt.Errorf("a request is malformed: %w", err)
	}
	return r, nil
}

// Elastic reports whether nodes may join and leave a job while it runs.
func Elastic(e *config.Exchange, embedded bool) bool { return e.ByLoad() && e.Dir == "" && !embedded }

// Recalls reports whether producers take back the records that silent workers have not
// begun. They must then hear of every answer, even of those that go to parts.
func Recalls(e *config.Exchange) bool { return e.Ack != "" && e.ByLoad() }

// Pointwise reports whether each producer feeds only some of the workers.
func Pointwise(e *config.Exchange) bool {
	return e.Route == config.RouteForward || e.Route == config.RouteRescale || e.Route == config.RouteLoadRescale
}

// A Step is taken by a node once every sender is ready for it, and a sender is
// ready once every node has taken the one before.
type Step int

// The steps, in their order.
const (
	StepEnd   Step = iota + 1 // the records have ended; taken when the workers have
	StepClear                 // the steps of a parts.Set
	StepName
	StepSeal
)

// A reply goes from a node to a sender. Its first byte is its kind.
const (
	KindNotice  = 'n' // JSON
	KindOutput  = 'o' // whole lines, or rows of a table
	KindHeader  = 'h' // to be printed once, before any answer
	KindAnswers = 'a' // producer, first ID and count, then the answers
	KindReject  = 'r' // producer, ID, file, line and the reason's length, then reason and record
	KindReturn  = 't' // producer, then the message of a record that was recalled
	KindBinary  = 'b' // subtask, then a piece of an output that must stay whole; an empty one ends it
	KindStderr  = 'e' // subtask, then a line without its ending
)

// A Notice is a reply that carries no records.
type Notice struct {
	Op    string `json:"op"`
	Text  string `json:"text,omitempty"`
	Count uint64 `json:"count,omitempty"`
	Step  Step   `json:"step,omitempty"`
	// Left says that the node has ended its share to drain, and may be back.
	Left bool `json:"left,omitempty"`
	// Clash says that OpRefused is about another job of the same name, and not about the node.
	Clash bool `json:"clash,omitempty"`
	// Warn says that the reason for OpLater is worth telling the user at once.
	Warn bool `json:"warn,omitempty"`
}

// The ops of notices.
const (
	OpStarted     = "started"
	OpLater       = "later"   // ask again soon
	OpRefused     = "refused" // asking again is no use
	OpFailed      = "failed"
	OpWarning     = "warning"
	OpRedelivered = "redelivered"
	OpStepped     = "stepped" // for StepEnd, Count is the records done and not told as answers
	OpDrained     = "drained"
)

// ParseNotice reads the body of a reply of KindNotice.
func ParseNotice(b []byte) (n Notice, err error) {
	if len(b) > maxNotice {
		return n, ErrMalformed
	}
	if err := json.Unmarshal(b, &n); err != nil {
		return n, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return n, nil
}

// ErrMalformed is about a reply.
var ErrMalformed = errors.New("it sent a malformed reply")

// AppendNumbers appends the numbers that start a reply.
func AppendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// ParseNumbers fills in numbers from the front of b, and returns the rest.
func ParseNumbers(b []byte, numbers []uint64) ([]byte, error) {
	for i := range numbers {
		v, n := binary.Uvarint(b)
		if n <= 0 || v > math.MaxInt64 {
			return nil, ErrMalformed
		}
		numbers[i], b = v, b[n:]
	}
	return b, nil
}

// Clip cuts a text to MaxText.
func Clip(text string) string { return text[:min(len(text), MaxText)] }
