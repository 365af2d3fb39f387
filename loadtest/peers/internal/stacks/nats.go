package stacks

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// natsPatience is how long either end waits for the other.
const natsPatience = 30 * time.Second

func natsSubject(consumer int) string { return "r" + strconv.Itoa(consumer) }

// listenNATS embeds the server and subscribes in process, so that a record
// crosses TCP once, as it does with the other stacks.
func listenNATS(addr string, n int, _ tuning, announce func(string) error) ([]inlet, error) {
	host, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	srv, err := server.NewServer(&server.Options{Host: host.Addr().String(), Port: server.RANDOM_PORT, NoLog: true, NoSigs: true})
	if err != nil {
		return nil, err
	}
	srv.Start()
	if !srv.ReadyForConnections(natsPatience) {
		return nil, errors.New("the NATS server did not start")
	}
	conn, err := nats.Connect(srv.ClientURL(), nats.InProcessServer(srv), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	inlets := make([]inlet, n)
	for i := range inlets {
		sub, err := conn.SubscribeSync(natsSubject(i))
		if err != nil {
			return nil, err
		}
		inlets[i] = func(w io.Writer) error { return receiveNATS(sub, w) }
	}
	if err := conn.Flush(); err != nil {
		return nil, err
	}
	return inlets, announce(srv.Addr().String())
}

// receiveNATS ends at an empty message.
func receiveNATS(sub *nats.Subscription, w io.Writer) error {
	for {
		m, err := sub.NextMsg(natsPatience)
		if err != nil || len(m.Data) == 0 {
			return err
		}
		if _, err := w.Write(m.Data); err != nil {
			return err
		}
		if m.Reply != "" {
			if err := m.Respond(nil); err != nil {
				return err
			}
		}
	}
}

func dialNATS(_ context.Context, addr string, n int, t tuning) ([]outlet, error) {
	conn, err := nats.Connect("nats://"+addr, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	outlets := make([]outlet, n)
	for i := range outlets {
		answers, err := conn.SubscribeSync(natsSubject(i) + ".done")
		if err != nil {
			return nil, err
		}
		outlets[i] = &natsOutlet{conn: conn, subject: natsSubject(i), answers: answers, tuning: t}
	}
	return outlets, conn.Flush()
}

// natsOutlet adds a window, since core NATS drops what a consumer is too slow
// for. It asks for an answer about once for each full batch's worth of bytes.
type natsOutlet struct {
	tuning
	conn    *nats.Conn
	subject string
	answers *nats.Subscription

	unasked    int // bytes sent since it last asked
	unanswered int // requests
}

func (o *natsOutlet) send(batch *[]byte) error {
	defer batches.Put(batch)
	if o.unasked += len(*batch); o.unasked <= o.batch/2 {
		return o.conn.Publish(o.subject, *batch)
	}
	o.unasked = 0
	if err := o.conn.PublishRequest(o.subject, o.answers.Subject, *batch); err != nil {
		return err
	}
	if o.unanswered++; o.unanswered < o.window/o.batch {
		return nil
	}
	o.unanswered--
	_, err := o.answers.NextMsg(natsPatience)
	return err
}

func (o *natsOutlet) finish() error {
	return errors.Join(o.conn.Publish(o.subject, nil), o.conn.Flush())
}
