package gateway

import (
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
)

// Whatever a node passes on, a consumer must be able to read, and find the same as the node did.
func FuzzRecordsAreReadAsProtobufReadsThem(f *testing.F) {
	seed, _ := proto.Marshal(&api.ProduceRequest{Exchange: "x", Records: []*api.Record{
		{}, {Key: []byte{}, Redelivered: true}, {Key: []byte("k"), Value: make([]byte, 2000)},
	}})
	for _, data := range [][]byte{seed, seed[:len(seed)-1], {0x12, 2, 0x0a, 9}, {0x12, 2, 0x18, 0}, {0x12, 2, 0x08, 1}, {0x12, 6, 0xf8, 0xff, 0xff, 0xff, 0x0f, 0}} {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var request produceRequest
		if request.decode(mem.BufferSlice{mem.SliceBuffer(data[:len(data)/2]), mem.SliceBuffer(data[len(data)/2:])}) != nil {
			return
		}
		for i, encoded := range request.records {
			var ours api.Record
			if viewRecord(encoded.ReadOnlyData(), &ours) != nil {
				continue
			}
			repeat := i%2 == 1
			ours.Redelivered = ours.Redelivered || repeat
			var theirs api.ConsumeResponse
			err := proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(appendRecord(nil, encoded.ReadOnlyData(), repeat), &theirs)
			if err != nil || !proto.Equal(&ours, theirs.Records[0]) {
				t.Errorf("the node read %v, and a consumer %v: %v", &ours, &theirs, err)
			}
		}
	})
}
