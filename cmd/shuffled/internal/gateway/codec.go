package gateway

import (
	"math/bits"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// otherFields allows for the fields of a request that are not repeated.
const otherFields = 8

// guardedStream checks each request before memory is spent on it.
type guardedStream struct{ grpc.ServerStream }

// A guarded request has room for why it was refused. gRPC would call a codec's error INTERNAL.
type guarded struct {
	request proto.Message
	refusal error
}

func (s guardedStream) RecvMsg(request any) error {
	g := guarded{request: request.(proto.Message)}
	if err := s.ServerStream.RecvMsg(&g); err != nil {
		return err
	}
	return g.refusal
}

// codec is protobuf, in buffers that are not cleared for each use as gRPC's own are.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	if encoded, ok := v.(mem.Buffer); ok {
		return mem.BufferSlice{encoded}, nil
	}
	message := v.(proto.Message)
	buffer := buffers.Get(proto.Size(message))
	_, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend((*buffer)[:0], message)
	return mem.BufferSlice{mem.NewBuffer(buffer, &buffers)}, err
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	buffer := data.MaterializeToBuffer(&buffers)
	defer buffer.Free()
	if g, ok := v.(*guarded); ok {
		g.refusal = parseRequest(buffer.ReadOnlyData(), g.request)
		return nil
	}
	return proto.Unmarshal(buffer.ReadOnlyData(), v.(proto.Message))
}

// A bufferPool has a pool for each power of two.
type bufferPool [bits.UintSize]sync.Pool

var buffers bufferPool

func (p *bufferPool) Get(size int) *[]byte {
	power := bits.Len(uint(max(size, 1) - 1))
	buffer, ok := p[power].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 1<<power))
	}
	*buffer = (*buffer)[:size]
	return buffer
}

func (p *bufferPool) Put(buffer *[]byte) { p[bits.Len(uint(cap(*buffer)))-1].Put(buffer) }

func parseRequest(data []byte, request proto.Message) error {
	switch fields := countFields(data); {
	case fields < 0:
		return status.Error(codes.InvalidArgument, "the request is no protobuf message")
	case fields > MaxBatch+otherFields:
		return status.Errorf(codes.ResourceExhausted, "a request may hold up to %d records or ranges", MaxBatch)
	}
	// Unknown fields would be held without being counted.
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, request); err != nil {
		return status.Errorf(codes.InvalidArgument, "the request cannot be read: %v", err)
	}
	return nil
}
