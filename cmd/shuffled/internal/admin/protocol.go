package admin

import (
	"context"
	"encoding/json"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/reserve"
	"github.com/shuffled/shuffled/transport"
)

// Every node has one elastic input, its inbox, that takes a JSON message per
// record. A question is answered with one snapshot, sent to the asker's input of
// the same subtask as the output that asked. No config can name these exchanges.
const (
	inboxExchange  = "/admin"
	answerExchange = "/admin/answer"

	// protocol is the version of these messages. Any other is refused.
	protocol = 2

	maxMessage  = 16 << 10
	maxKeys     = 5 // of one sender
	maxKeyBytes = 128
	maxReason   = 1 << 10

	// An answer has a row for each job and worker, and senderRows for each sender
	// with its keys. No row takes over 1 KiB, so it fits in one record,
	// with the traces of the jobs.
	maxRows    = 8192
	senderRows = 1 + maxKeys

	answersAtOnce   = 2
	waitingAskers   = 64
	questionsAtOnce = 8
	answerTimeout   = 3 * time.Second
)

var inboxConfig = transport.InputConfig{Exchange: inboxExchange, Elastic: true, Events: true}

// A message is a question, a sender's report, or a node's word on its own state.
type message struct {
	Protocol int     `json:"protocol"`
	Ask      bool    `json:"ask,omitempty"`
	Report   *report `json:"report,omitempty"`
	State    State   `json:"state,omitempty"`
}

type report struct {
	Exchange string `json:"exchange"`
	Job      string `json:"job"`
	SenderStatus
	// These are there while the sender can reach none of the job's nodes, and so tells others.
	Route string   `json:"route,omitempty"`
	Away  []string `json:"away,omitempty"`
	// These are in a sender's last report.
	Outcome Outcome `json:"outcome,omitempty"`
	Reason  string  `json:"reason,omitempty"`
}

var questionBuffers = reserve.OutputBuffers + reserve.InputBuffers

// ReserveBuffers returns what a monitor needs in its node's reserve, among this many
// nodes. With a page, it asks the others how they are.
func ReserveBuffers(nodes int, page bool) int {
	buffers := answersAtOnce * reserve.OutputBuffers
	if page && nodes > 1 {
		buffers += questionBuffers
	}
	return buffers
}

// startAnswering answers questions until the monitor closes. Slow askers never
// hold the inbox up: a question that finds the queue full is dropped, and its
// asker times out.
func (m *Monitor) startAnswering(inbox *transport.Input) {
	askers := make(chan transport.Endpoint, waitingAskers)
	for i := range answersAtOnce {
		m.tasks.Go(func() {
			for to := range askers {
				if err := m.reply(i, to); err != nil {
					m.log.Debug("cannot answer status", "to", to.Node, "cause", err)
				}
			}
		})
	}
	m.tasks.Go(func() {
		defer close(askers)
		m.read(inbox, askers)
	})
}

func (m *Monitor) read(in *transport.Input, askers chan<- transport.Endpoint) {
	defer in.Close()
	for in.Next() {
		var msg message
		switch e := in.Event(); {
		case e != nil:
			if e.Kind == transport.EventProducerEnded {
				m.forget(in.Producer())
			}
		case len(in.Record()) > maxMessage || json.Unmarshal(in.Record(), &msg) != nil:
			m.log.Debug("unreadable admin message", "from", in.Producer().Node)
		case msg.Ask:
			// Whatever its protocol: the answer gives ours, and the asker can explain.
			select {
			case askers <- in.Producer():
			default:
			}
		case msg.Report != nil && msg.Protocol == protocol:
			m.hear(in.Producer(), msg.Report)
		case msg.State != "" && msg.Protocol == protocol:
			m.hearWord(in.Producer().Node, msg.State)
		}
	}
	if m.ctx.Err() == nil {
		m.log.Error("this node no longer answers status", "cause", in.Err())
	}
}

func (m *Monitor) reply(subtask int, to transport.Endpoint) error {
	ctx, cancel := context.WithTimeout(m.ctx, answerTimeout)
	defer cancel()
	return m.caller.tell(ctx, transport.OutputConfig{Exchange: answerExchange, Subtask: subtask, To: []transport.Endpoint{to}}, m.snapshot())
}

func writeJSON(out *transport.Output, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return out.Write(0, data)
}

// trimKeys bounds a sender's keys, and makes them text, in a slice of its own.
func trimKeys(keys []HotKey) []HotKey {
	var trimmed []HotKey
	for _, k := range keys[:min(len(keys), maxKeys)] {
		k.Key = tidy(k.Key, maxKeyBytes)
		trimmed = append(trimmed, k)
	}
	return trimmed
}
