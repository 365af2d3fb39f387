package stacks

import (
	"context"
	"errors"
	"io"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
)

const (
	// grpcLeastWindow is the smallest that gRPC does not ignore.
	grpcLeastWindow = 64 << 10
	grpcSocketChunk = 256 << 10
)

// rawCodec passes gRPC's own buffers through, in place of protobuf.
type rawCodec struct{}

func (rawCodec) Name() string { return "raw" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) { return v.(mem.BufferSlice), nil }

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	data.Ref()
	*v.(*mem.BufferSlice) = data
	return nil
}

func listenGRPC(addr string, n int, t tuning, announce func(string) error) ([]inlet, error) {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	opened, failed := make(chan grpc.ServerStream), make(chan error, 1)
	window := int32(max(t.window, grpcLeastWindow))
	server := grpc.NewServer(
		grpc.ForceServerCodecV2(rawCodec{}), grpc.ReadBufferSize(grpcSocketChunk),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window*int32(n)),
		grpc.UnknownServiceHandler(func(_ any, s grpc.ServerStream) error {
			opened <- s
			<-s.Context().Done() // returning would end the stream
			return nil
		}))
	go func() { failed <- server.Serve(l) }()
	if err := announce(l.Addr().String()); err != nil {
		return nil, err
	}
	inlets := make([]inlet, n)
	for i := range inlets {
		select {
		case s := <-opened:
			inlets[i] = func(w io.Writer) error { return receiveGRPC(s, w) }
		case err := <-failed:
			return nil, err
		}
	}
	return inlets, nil
}

func receiveGRPC(s grpc.ServerStream, w io.Writer) error {
	var message mem.BufferSlice
	for {
		if err := s.RecvMsg(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, piece := range message {
			if _, err := w.Write(piece.ReadOnlyData()); err != nil {
				return err
			}
		}
		message.Free()
	}
}

func dialGRPC(ctx context.Context, addr string, n int, _ tuning) ([]outlet, error) {
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(), grpc.WithWriteBufferSize(grpcSocketChunk), grpc.WithDisableRetry())
	if err != nil {
		return nil, err
	}
	outlets := make([]outlet, n)
	for i := range outlets {
		s, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, "/peers.Consumer/Push", grpc.ForceCodecV2(rawCodec{}))
		if err != nil {
			return nil, err
		}
		outlets[i] = grpcOutlet{s}
	}
	return outlets, nil
}

type grpcOutlet struct{ grpc.ClientStream }

func (o grpcOutlet) send(batch *[]byte) error {
	return o.SendMsg(mem.BufferSlice{mem.NewBuffer(batch, &batches)})
}

func (o grpcOutlet) finish() error { return o.CloseSend() }
