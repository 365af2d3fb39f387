package gateway

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
)

func TestConsumersThatCannotHaveAPlaceAreToldWhy(t *testing.T) {
	r := newRig(t, "workers: {a: 1, b: 1}")
	first := r.open("a", &api.ConsumeRequest{Exchange: "x", Token: "mine"})
	_, err := first.Recv()
	must(t, err)
	for _, c := range []struct {
		request *api.ConsumeRequest
		code    codes.Code
		words   string
	}{
		{&api.ConsumeRequest{}, codes.InvalidArgument, "must name an exchange"},
		{&api.ConsumeRequest{Exchange: "y"}, codes.NotFound, `no standing exchange "y"`},
		{&api.ConsumeRequest{Exchange: "x"}, codes.ResourceExhausted, "no free place"},
		{&api.ConsumeRequest{Exchange: "x", Subtask: proto.Uint32(0), Token: "other"}, codes.AlreadyExists, "is taken"},
		{&api.ConsumeRequest{Exchange: "x", Subtask: proto.Uint32(1)}, codes.FailedPrecondition, `is on node "b"`},
		{&api.ConsumeRequest{Exchange: "x", Subtask: proto.Uint32(2)}, codes.OutOfRange, "places 0 to 1"},
		{&api.ConsumeRequest{Exchange: "x", Token: strings.Repeat("t", 65)}, codes.InvalidArgument, "token"},
	} {
		expectEnd(t, r.open("a", c.request), c.code, c.words)
	}
	_, err = r.open("a", &api.ConsumeRequest{Exchange: "x", Token: "mine"}).Recv()
	must(t, err)
	expectEnd(t, first, codes.Aborted, "same token")
}

func TestAWrongAcknowledgementEndsOnlyItsOwnStream(t *testing.T) {
	r := newRig(t, "workers: {b: 4}")
	p := r.producer("a")
	p.send("0 1")
	c := r.consumer("b")
	c.expect("0")
	c.ack(0, 2)
	expectEnd(t, c, codes.InvalidArgument, "1 have been sent")
	r.await("a", func(x *exchange) bool { return len(x.lanes[0].waiting) == 2 })
	c = r.consumer("b")
	c.expect("0* 1")
	c.ack(0, 1)
	c.ack(0, 1)
	expectEnd(t, c, codes.InvalidArgument, "twice")
	r.consumer("b").expect("1*")
	p.expectAcks(0)
}

func TestBadRequestsToProduceAreRefused(t *testing.T) {
	r := newRig(t, "route: key, hash: flink, key-type: int, workers: {a: 1}")
	for _, c := range []struct {
		records []*api.Record
		code    codes.Code
		words   string
	}{
		{[]*api.Record{{Key: []byte("1"), Value: make([]byte, MaxRecord)}}, codes.ResourceExhausted, "have 16777217 bytes"},
		{[]*api.Record{{Value: make([]byte, MaxMessage)}}, codes.ResourceExhausted, "larger than max"},
		{slices.Repeat([]*api.Record{{}}, 2*MaxBatch), codes.ResourceExhausted, "up to 4096"},
		{[]*api.Record{{Key: []byte("1")}, {Key: []byte("one")}}, codes.InvalidArgument, "record 1"},
	} {
		p := r.producer("a")
		_ = p.Send(&api.ProduceRequest{Records: c.records}) // the stream may end before it is through
		expectEnd(t, p, c.code, c.words)
	}
	r.await("a", func(x *exchange) bool { return len(x.producers) == 0 })
	if used := r.gateways["a"].budget.used.Load(); used != 0 {
		t.Errorf("%d bytes are still held", used)
	}
}

func TestAConsumerThatNeitherReadsNorAcknowledgesIsLostAtTheTimeout(t *testing.T) {
	r := newRig(t, "timeout: 1s, workers: {b: 2}")
	p, deaf := r.producer("a"), r.consumer("b")
	deaf.ask(1 << 40)
	for range 8 {
		p.send(strings.Repeat("v", 512<<10))
	}
	r.await("b", func(x *exchange) bool { return x.totals.timeouts == 1 })
	c := r.consumer("b")
	for n := range uint64(8) {
		c.read(1)
		c.ack(n, n+1)
	}
	p.expectAcks(0, 1, 2, 3, 4, 5, 6, 7)
	expectEnd(t, deaf, codes.DeadlineExceeded, "timeout of 1s")
}

func TestAConsumerThatNeverAcknowledgesHoldsOnlySoMuch(t *testing.T) {
	r := newRig(t, "workers: {b: 2}")
	p, greedy := r.producer("a"), r.consumer("b")
	for range maxHeld / MaxBatch {
		p.send(strings.Repeat("v ", MaxBatch))
	}
	greedy.read(maxHeld)
	greedy.ask(1 << 40)
	p.send("next")
	c := r.consumer("b")
	c.expect("next")
	c.ack(0, 1)
	p.expectAcks(maxHeld)
}

func TestProducersThatAreStuckStayWithinTheBudgetAndHoldUpNoOthers(t *testing.T) {
	r := newRig(t, "route: key, workers: {a: 1, b: 1}")
	const flooders, size = 20, 32 << 10
	b := &r.gateways["a"].budget
	b.size = 1 << 20
	flood := &api.ProduceRequest{Records: []*api.Record{{Key: []byte(r.keyFor(1)), Value: make([]byte, size)}}}
	var stuck []*testProducer
	for range flooders {
		p := r.producer("a")
		stuck = append(stuck, p)
		go func() {
			for p.Send(flood) == nil { //nolint:revive // until it is killed
			}
		}()
	}
	r.await("a", func(x *exchange) bool {
		for p := range x.producers {
			if p.held < b.allowance() {
				return false
			}
		}
		return true
	})
	p, c := r.producer("a"), r.consumer("a")
	p.send(r.keyFor(0) + "=0")
	c.expect("0")
	c.ack(0, 1)
	p.expectAcks(0)
	if used, most := b.used.Load(), b.size+flooders*int64(minWindow+Cost(flood.Records[0])); used > most {
		t.Errorf("%d bytes are held, over the limit of %d", used, most)
	}
	for _, p := range stuck {
		p.kill()
	}
	r.await("a", func(x *exchange) bool { return b.used.Load() == 0 && len(x.lanes[1].waiting) == 0 })
}

func TestAClientTooManyIsRefused(t *testing.T) {
	r := newRig(t, "workers: {a: 2}")
	r.gateways["a"].streams.Add(MaxClients - 1)
	r.consumer("a")
	expectEnd(t, r.open("a", &api.ConsumeRequest{Exchange: "x"}), codes.ResourceExhausted, "4096 clients")
}
