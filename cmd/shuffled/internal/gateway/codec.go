package gateway

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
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

// codec is gRPC's own, and also reads guarded requests.
type codec struct{ encoding.CodecV2 }

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	g, ok := v.(*guarded)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	g.refusal = parseRequest(buffer.ReadOnlyData(), g.request)
	return nil
}

func parseRequest(data []byte, request proto.Message) error {
	for fields, rest := 0, data; len(rest) > 0; fields++ {
		if fields == MaxBatch+otherFields {
			return status.Errorf(codes.ResourceExhausted, "a request may hold up to %d records or ranges", MaxBatch)
		}
		_, _, size := protowire.ConsumeField(rest)
		if size < 0 {
			break // Unmarshal says why
		}
		rest = rest[size:]
	}
	// Unknown fields would be held without being counted.
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, request); err != nil {
		return status.Errorf(codes.InvalidArgument, "the request cannot be read: %v", err)
	}
	return nil
}
