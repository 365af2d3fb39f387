package gateway

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
)

// service is a Gateway as gRPC sees it.
type service struct {
	api.UnimplementedExchangeServer
	*Gateway
}

// A client is a producer or a consumer, as its stream's goroutines see it.
type client[Request any] interface {
	take(context.Context, *Request) error
	finish()
	// response returns a message, or the buffer of one that is encoded.
	response() (any, error)
	leave(reason error)
}

func (s service) Produce(generated api.Exchange_ProduceServer) error {
	stream := &grpc.GenericServerStream[produceRequest, api.ProduceResponse]{ServerStream: generated}
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	first, err := firstRequest(stream)
	if err != nil {
		return err
	}
	x, err := s.find(first.exchange)
	if err != nil {
		return err
	}
	p, err := x.addProducer(cancel)
	if err != nil {
		return err
	}
	return converse(ctx, stream, p, p.wake, first)
}

func (s service) Consume(stream api.Exchange_ConsumeServer) error {
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	first, err := firstRequest(stream)
	if err != nil {
		return err
	}
	x, err := s.find(first.Exchange)
	if err != nil {
		return err
	}
	client, _ := peer.FromContext(ctx) // a server's stream always has one
	c, err := x.addConsumer(first, client.Addr.String(), cancel)
	if err != nil {
		return err
	}
	return converse(ctx, stream, c, c.wake, first)
}

// firstRequest reads on a goroutine, since only the handler's return interrupts a stream.
func firstRequest[Request, Response any](stream grpc.BidiStreamingServer[Request, Response]) (*Request, error) {
	var request *Request
	read := make(chan error, 1)
	go func() {
		var err error
		request, err = stream.Recv()
		read <- err
	}()
	select {
	case err := <-read:
		if errors.Is(err, io.EOF) {
			return nil, status.Error(codes.InvalidArgument, "the stream ended before it named an exchange")
		}
		return request, err
	case <-time.After(firstRequestWait):
		return nil, status.Errorf(codes.DeadlineExceeded, "no request has named an exchange within %v", firstRequestWait)
	}
}

// converse runs a stream until ctx ends, which the client's leaving brings about. It neither
// reads nor writes itself, so that a client which has stopped doing either can be evicted.
func converse[Request, Response any](
	ctx context.Context, stream grpc.BidiStreamingServer[Request, Response], c client[Request], wake bell, first *Request,
) error {
	go func() {
		if err := listen(ctx, stream, c, first); err != nil {
			c.leave(err)
		}
	}()
	go func() { c.leave(respond(ctx, stream, c, wake)) }()
	<-ctx.Done()
	err := context.Cause(ctx)
	c.leave(err)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func listen[Request, Response any](
	ctx context.Context, stream grpc.BidiStreamingServer[Request, Response], c client[Request], request *Request,
) error {
	for {
		err := c.take(ctx, request)
		if err == nil {
			request, err = stream.Recv()
		}
		if errors.Is(err, io.EOF) {
			c.finish()
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func respond[Request, Response any](
	ctx context.Context, stream grpc.BidiStreamingServer[Request, Response], c client[Request], wake bell,
) error {
	for {
		response, err := c.response()
		if response != nil {
			if err := stream.SendMsg(response); err != nil {
				return err
			}
		} else if err == nil {
			err = wake.wait(ctx)
		}
		if err != nil {
			return err
		}
	}
}
