package gateway

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
)

// keyFor returns a key that the key route puts at a place.
func (r *rig) keyFor(place int) string {
	e := r.cfg.Exchanges["x"]
	placement, err := e.Placement(len(e.Subtasks()))
	must(r.t, err)
	for i := 0; ; i++ {
		key := fmt.Sprint("k", i)
		if _, owner, _ := placement.Locate([]byte(key)); owner == place {
			return key
		}
	}
}

func TestAProducerIsToldOfExactlyWhatWasAcknowledged(t *testing.T) {
	r := newRig(t, "workers: {b: 2}")
	p, c := r.producer("a"), r.consumer("b")
	p.send("0 1 2 3")
	c.expect("0 1 2")
	c.ack(1, 3)
	p.expectAcks(1, 2)
	other := r.consumer("b")
	other.expect("3") // which the first did not ask for
	other.ack(0, 1)
	must(t, p.CloseSend())
	must(t, c.CloseSend())
	expectEnd(t, c, codes.OK, "")
	other.expect("0*")
	other.ack(1, 2)
	p.expectAcks(0, 1, 2, 3)
	expectEnd(t, p, codes.OK, "")
}

func TestRecordsAreAnyBytes(t *testing.T) {
	r := newRig(t, "compress: s2, workers: {b: 1}")
	p, c := r.producer("a"), r.consumer("b")
	for i, record := range []*api.Record{
		{}, {Key: []byte{}}, {Key: []byte{0, 0xff}, Value: []byte("\n\x00")}, {Key: []byte("k"), Value: bytes.Repeat([]byte{7}, MaxRecord-1)},
	} {
		must(t, p.Send(&api.ProduceRequest{Records: []*api.Record{record}}))
		must(t, c.Send(&api.ConsumeRequest{Limit: uint64(i + 1)}))
		response, err := c.Recv()
		must(t, err)
		if len(response.Records) != 1 || !proto.Equal(response.Records[0], record) {
			t.Fatalf("record %d has changed", i)
		}
	}
}

func TestAnEmptyPlaceKeepsItsRecordsAndHoldsUpNoOthers(t *testing.T) {
	r := newRig(t, "route: key, workers: {a: 1, b: 1}")
	p, c := r.producer("a"), r.consumer("a")
	p.send(fmt.Sprintf("%[2]s=0 %[1]s=1 %[2]s=2 %[2]s", r.keyFor(0), r.keyFor(1)))
	c.expect("1")
	c.ack(0, 1)
	p.expectAcks(1)
	late := r.consumer("b")
	if want := (&api.Place{Subtask: 1, Node: "b", Bound: true}); !proto.Equal(late.place, want) {
		t.Errorf("the place is %v", late.place)
	}
	late.expect("0 2 " + r.keyFor(1))
}

func TestAPlacesNextConsumerStartsWithWhatWasNotAcknowledged(t *testing.T) {
	r := newRig(t, "route: key, workers: {b: 1}")
	p, c := r.producer("a"), r.consumer("b")
	p.send("k=0 k=1 k=2 k=3 k=4")
	c.expect("0 1 2")
	c.ack(1, 2)
	p.expectAcks(1)
	c.kill()
	r.await("b", func(x *exchange) bool { return len(x.consumers) == 0 })
	r.consumer("b").expect("0* 2* 3")

	r.crash("b")
	r.Restart("b")
	r.start("b")
	r.consumer("b").expect("0* 2* 3* 4")
}

func TestWhatANodeThatIsOutOfReachHeldGoesToTheOthers(t *testing.T) {
	r := newRig(t, "workers: {a: 1, b: 1}")
	p, lost := r.producer("a"), r.consumer("b")
	p.send("0 1")
	lost.expect("0 1")
	r.Cut("a", "b")
	r.consumer("a").expect("0* 1*")
	r.Mend("a", "b")
	lost.ack(0, 2) // too late to count
	p.send("2")
	lost.expect("2")
	lost.ack(2, 3)
	p.expectAcks(2)
}

func TestRebalanceGoesInTurn(t *testing.T) {
	r := newRig(t, "route: rebalance, workers: {a: 1, b: 1}")
	r.producer("a").send("0 1 2 3")
	r.consumer("b").expect("1 3")
	r.consumer("a").expect("0 2")
}

func TestABroadcastRecordIsDoneWhenEveryPlaceHasAcknowledgedIt(t *testing.T) {
	r := newRig(t, "route: broadcast, workers: {a: 1, b: 1}")
	p, c, d := r.producer("a"), r.consumer("a"), r.consumer("b")
	p.send("0 1")
	c.expect("0 1")
	d.expect("0 1")
	c.ack(0, 2)
	d.ack(1, 2)
	p.expectAcks(1)
	d.kill()
	r.await("b", func(x *exchange) bool { return len(x.consumers) == 0 })
	d = r.consumer("b")
	d.expect("0*")
	d.ack(0, 1)
	p.expectAcks(0, 1)
}

func TestWhatArrivesBeyondAConsumersAskingGoesToAnother(t *testing.T) {
	r := newRig(t, "workers: {a: 2}")
	p, q, c := r.producer("a"), r.producer("b"), r.consumer("a")
	c.ask(1)
	r.await("a", func(x *exchange) bool { return len(x.lanes[0].parked) == 1 })
	r.await("b", func(x *exchange) bool { return len(x.lanes[0].parked) == 1 })
	p.send("0")
	c.expect("0")
	q.send("1")
	r.consumer("a").expect("1")
}

func TestAConsumerTakesFromEveryNodeThatHasRecords(t *testing.T) {
	r := newRig(t, "workers: {a: 1}")
	r.producer("a").send("a a a a")
	r.producer("b").send("b b b b")
	r.await("a", func(x *exchange) bool {
		return len(x.lanes[0].waiting) == 4 && len(x.calls) == 2 && x.calls["a"].state == open && x.calls["b"].state == open
	})
	r.await("b", func(x *exchange) bool { return len(x.lanes[0].waiting) == 4 })
	c := r.consumer("a")
	if got := slices.Concat(c.read(1), c.read(1)); got[0] == got[1] {
		t.Errorf("got %v", got)
	}
}

func TestAReloadAddsANodeAndKeepsTheClients(t *testing.T) {
	r := newRig(t, "workers: {b: 2}")
	p, c, removed := r.producer("a"), r.consumer("b"), r.consumer("b")
	p.send("0 1")
	c.expect("0")
	r.cfg = loadConfig(t, "workers: {b: 1, c: 1}", "a", "b", "c")
	must(t, r.gateways["a"].Reload(r.cfg))
	must(t, r.gateways["b"].Reload(r.cfg))
	r.start("c")
	expectEnd(t, removed, codes.Unavailable, "changed")
	r.consumer("c").expect("1")
	c.ack(0, 1)
	p.expectAcks(0)
}

func TestNodesThatPlaceKeysDifferentlyExchangeNothing(t *testing.T) {
	r := newRig(t, "route: key, workers: {b: 1}")
	changed := loadConfig(t, "route: key, hash: flink, workers: {b: 1}", "a", "b")
	must(t, r.gateways["a"].Reload(changed))
	p, c := r.producer("a"), r.consumer("b")
	p.send("k=0")
	r.await("b", func(x *exchange) bool { return x.calls["a"] != nil && x.calls["a"].state == mismatched })
	c.ask(1)
	r.await("b", func(x *exchange) bool { return len(x.lanes[0].parked) == 1 })
	must(t, r.gateways["b"].Reload(changed))
	expectEnd(t, c, codes.Unavailable, "changed")
	r.consumer("b").expect("0")
}

func TestDrainingWaitsForWhatConsumersHold(t *testing.T) {
	r := newRig(t, "workers: {b: 2}")
	far, near, c, idle := r.producer("a"), r.producer("b"), r.consumer("b"), r.consumer("b")
	far.send("far")
	c.expect("far")
	near.send("near")
	c.expect("near")
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		r.gateways["b"].Drain(r.ctx)
	}()
	expectEnd(t, idle, codes.Unavailable, "draining")
	expectEnd(t, r.open("b", &api.ConsumeRequest{Exchange: "x"}), codes.Unavailable, "draining")
	for node, want := range map[string]string{"a": "SERVING", "b": "NOT_SERVING"} {
		health, err := grpc_health_v1.NewHealthClient(r.dial(node)).Check(r.ctx, &grpc_health_v1.HealthCheckRequest{Service: "shuffled.v1.Exchange"})
		if err != nil || health.Status.String() != want {
			t.Errorf("node %s is %v, %v", node, health, err)
		}
	}
	c.ack(0, 2)
	expectEnd(t, c, codes.Unavailable, "draining")
	<-drained
	r.gateways["b"].Close()
	far.expectAcks(0)
	near.expectAcks(0)
	expectEnd(t, near, codes.Unavailable, "draining")
}

func TestReflectionDescribesTheService(t *testing.T) {
	r := newRig(t, "workers: {a: 1}")
	stream, err := grpc_reflection_v1.NewServerReflectionClient(r.dial("a")).ServerReflectionInfo(r.ctx)
	must(t, err)
	must(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "shuffled.v1.Exchange"},
	}))
	response, err := stream.Recv()
	must(t, err)
	if len(response.GetFileDescriptorResponse().GetFileDescriptorProto()) != 1 {
		t.Errorf("got %v", response)
	}
}

func TestLeadFollowsTheWait(t *testing.T) {
	for _, c := range []struct {
		name          string
		lead, waiting int
		waited        time.Duration
		want          int // after 100 records
	}{
		{"prompt", 200, 200, 0, 300},
		{"prompt at the most", maxLead, 1, 0, maxLead},
		{"a little late", 200, 200, targetWait, 175},
		{"very late", 200, 200, time.Second, 100},
		{"very late at the least", 20, 20, time.Second, minLead},
		{"late with a producer that is not pressing", 200, 10, time.Second, 200},
	} {
		lead := c.lead
		for number := range uint64(100) {
			lead = nextLead(lead, c.waiting, number, c.waited)
		}
		if lead != c.want {
			t.Errorf("%s: got %d, want %d", c.name, lead, c.want)
		}
	}
}
