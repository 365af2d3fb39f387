package gateway

import (
	"math/bits"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// otherFields allows for the fields of a request that are not repeated.
const otherFields = 8

// guardedStream checks each request before memory is spent on it.
type guardedStream struct{ grpc.ServerStream }

// A guarded request has room for why it was refused. gRPC would call a codec's error INTERNAL.
type guarded struct {
	request any
	refusal error
}

func (s guardedStream) RecvMsg(request any) error {
	g := guarded{request: request}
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
	g, ok := v.(*guarded)
	if !ok {
		return proto.Unmarshal(data.Materialize(), v.(proto.Message))
	}
	if request, ok := g.request.(*produceRequest); ok {
		g.refusal = request.decode(data)
	} else {
		g.refusal = decodeRequest(data.Materialize(), g.request.(proto.Message))
	}
	return nil
}

func decodeRequest(data []byte, request proto.Message) error {
	if countFields(data) > MaxBatch+otherFields {
		return errCrowded
	}
	if proto.Unmarshal(data, request) != nil || len(request.ProtoReflect().GetUnknown()) > 0 {
		return errMalformed
	}
	return nil
}

// A bufferPool has a pool for each power of two.
type bufferPool [bits.UintSize]sync.Pool

var buffers bufferPool

func (p *bufferPool) Get(size int) *[]byte {
	if mem.IsBelowBufferPoolingThreshold(size) {
		return new(make([]byte, size))
	}
	power := bits.Len(uint(size - 1))
	buffer, ok := p[power].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 1<<power))
	}
	*buffer = (*buffer)[:size]
	return buffer
}

func (p *bufferPool) Put(buffer *[]byte) {
	if !mem.IsBelowBufferPoolingThreshold(cap(*buffer)) {
		p[bits.Len(uint(cap(*buffer)))-1].Put(buffer)
	}
}
