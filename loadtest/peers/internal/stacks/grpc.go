package stacks

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

const (
	// grpcLeastWindow is the smallest that gRPC does not ignore.
	grpcLeastWindow = 64 << 10
	grpcSocketChunk = 256 << 10
	// grpcConnWindow keeps the connection of a keyed exchange from being the limit.
	grpcConnWindow = 16 << 20
	// grpcService is followed by a stream's number, to make the name of its method.
	grpcService = "/peers.Consumer/"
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

func newGRPCServer(streamWindow, connWindow int, handle grpc.StreamHandler) *grpc.Server {
	return grpc.NewServer(
		experimental.BufferPool(&batches), // gRPC's own pool clears each buffer
		grpc.ForceServerCodecV2(rawCodec{}), grpc.ReadBufferSize(grpcSocketChunk), grpc.UnknownServiceHandler(handle),
		grpc.StaticStreamWindowSize(int32(max(streamWindow, grpcLeastWindow))), grpc.StaticConnWindowSize(int32(connWindow)))
}

func newGRPCClient(addr string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(), grpc.WithWriteBufferSize(grpcSocketChunk), grpc.WithDisableRetry())
}

func openGRPC(ctx context.Context, conn *grpc.ClientConn, number int) (grpcOutlet, error) {
	s, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, grpcService+strconv.Itoa(number), grpc.ForceCodecV2(rawCodec{}))
	return grpcOutlet{s}, err
}

func listenGRPC(addr string, n int, t tuning, announce func(string) error) ([]inlet, error) {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	opened, failed := make(chan grpc.ServerStream), make(chan error, 1)
	server := newGRPCServer(t.window, n*max(t.window, grpcLeastWindow), func(_ any, s grpc.ServerStream) error {
		opened <- s
		<-s.Context().Done() // returning would end the stream
		return nil
	})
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
	conn, err := newGRPCClient(addr)
	if err != nil {
		return nil, err
	}
	outlets := make([]outlet, n)
	for i := range outlets {
		if outlets[i], err = openGRPC(ctx, conn, i); err != nil {
			return nil, err
		}
	}
	return outlets, nil
}

type grpcOutlet struct{ grpc.ClientStream }

func (o grpcOutlet) send(batch *[]byte) error {
	return o.SendMsg(mem.BufferSlice{mem.NewBuffer(batch, &batches)})
}

func (o grpcOutlet) finish() error { return o.CloseSend() }
