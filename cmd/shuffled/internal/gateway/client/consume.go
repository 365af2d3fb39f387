package client

import (
	"context"
	"crypto/rand"
	"time"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway"
)

const (
	// batchTime is about how much work a consumer asks for at once.
	batchTime = 10 * time.Millisecond
	// leaveWait is how long a node has to take the last acknowledgements.
	leaveWait = time.Second
)

// Consume takes a place, or with nil any that is free, and acknowledges the records for which
// handle has returned nil. It ends with an error, which is the cause of ctx if that has ended.
func Consume(ctx context.Context, o Options, subtask *uint32, handle func([]*api.Record) error) error {
	first := &api.ConsumeRequest{Exchange: o.Exchange, Subtask: subtask, Token: rand.Text()}
	// The stream outlives ctx for a moment, so that what has been handled is not repeated.
	lingering, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(leaveWait, func() { cancel(context.Cause(ctx)) }) })()
	return o.persist(lingering, func(streaming context.Context, service api.ExchangeClient, accepted func()) error {
		stream, err := service.Consume(streaming)
		if err != nil {
			return err
		}
		_ = stream.Send(first) // Recv says why it has failed
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		accepted()
		if place := response.GetPlace(); place.GetBound() {
			first.Subtask = &place.Subtask
		}
		return consume(ctx, streaming, stream, handle)
	})
}

func consume(ctx, streaming context.Context, stream api.Exchange_ConsumeClient, handle func([]*api.Record) error) error {
	responses, ended := make(chan *api.ConsumeResponse), make(chan error, 1)
	go func() { ended <- forward(streaming, stream.Recv, responses) }()
	// leave has the node take every acknowledgement so far.
	leave := func(reason error) error {
		_ = stream.CloseSend() // it cannot fail
		for timeout := time.After(leaveWait); ; {
			select {
			case <-responses:
			case <-ended: //nolint:errcheck // however it ends, nothing more can be done
				return reason
			case <-timeout:
				return reason
			}
		}
	}
	var received uint64
	size, request := 1, &api.ConsumeRequest{Limit: 1}
	for {
		_ = stream.Send(request) // as above
		select {
		case <-ctx.Done():
			return leave(context.Cause(ctx))
		case err := <-ended:
			return err
		case response := <-responses:
			count, began := len(response.Records), time.Now()
			if err := handle(response.Records); err != nil {
				return leave(err)
			}
			fitting := int(time.Duration(count) * batchTime / max(time.Since(began), 1))
			size = max(min(fitting, 2*size, gateway.MaxBatch), 1)
			done := &api.Range{First: received, End: received + uint64(count)}
			received = done.End
			request = &api.ConsumeRequest{Limit: received + uint64(size), Acknowledged: []*api.Range{done}}
		}
	}
}
