// Package shuffledotel is an exporter and a receiver, both named "shuffled", that
// join two tiers of OpenTelemetry Collectors. Data goes to whichever downstream
// collector has room, or spans to the one that owns their trace ID.
//
// It owns requests and their replies. Connections, flow control and the choice of
// a collector by load are the transport's; retries and queues are the Collector's.
//
// Each signal has two exchanges. Requests go downstream on one, and on the other
// comes back what the downstream pipeline said to each. An export succeeds only on
// that word.
package shuffledotel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"

	"github.com/shuffled/shuffled/transport"
)

var componentType = component.MustNewType("shuffled")

const stability = component.StabilityLevelAlpha

// The exchanges that carry requests. A request is an ID and then OTLP protobuf.
const (
	logsExchange    = "logs"
	metricsExchange = "metrics"
	tracesExchange  = "traces"
)

// repliesTo names the exchange that carries replies. A reply is the request's ID,
// a verdict, and the text of the error if there was one.
func repliesTo(exchange string) string { return exchange + "-replies" }

const (
	idSize    = 8
	maxReason = 1024
	maxBody   = 16<<20 - idSize
)

const (
	accepted byte = iota
	tryAgain
	rejected
	// held is no verdict yet. It says which collector has a request that is taking long,
	// so that the loss of another casts no doubt on it.
	held
)

func encodeHeld(id uint64) []byte { return append(binary.BigEndian.AppendUint64(nil, id), held) }

func encodeReply(id uint64, outcome error) []byte {
	reply := binary.BigEndian.AppendUint64(nil, id)
	if outcome == nil {
		return append(reply, accepted)
	}
	verdict := tryAgain
	if consumererror.IsPermanent(outcome) {
		verdict = rejected
	}
	reason := outcome.Error()
	return append(append(reply, verdict), reason[:min(len(reason), maxReason)]...)
}

// outcomeOf turns what follows a reply's ID back into the pipeline's error.
func outcomeOf(node string, reply []byte) error {
	switch {
	case len(reply) == 0:
		return errors.New("a reply has no verdict")
	case reply[0] == accepted:
		return nil
	}
	err := fmt.Errorf("collector %q refused the data: %s", node, reply[1:])
	if reply[0] == rejected {
		return consumererror.NewPermanent(err)
	}
	return err
}

func cutID(record []byte) (id uint64, rest []byte, ok bool) {
	if len(record) < idSize {
		return 0, nil, false
	}
	return binary.BigEndian.Uint64(record), record[idSize:], true
}

// newNode starts a node with the settings that both ends share.
func newNode(cfg transport.Config, log *zap.Logger) (*transport.Node, error) {
	// Collectors come and go for as long as this one runs. It is each request
	// that has a deadline.
	cfg.OpenTimeout = -1
	cfg.ReconnectTimeout = 10 * time.Second
	cfg.MaxRecord = idSize + maxBody
	// TLS lies under the transport, which cannot see it. The Collector's rule holds instead: an
	// exporter sends in the clear only if told to, so no data reaches a plain receiver by oversight.
	cfg.Insecure = true
	cfg.Logger = slog.New(zapslog.NewHandler(log.Core()))
	return transport.NewNode(cfg)
}
