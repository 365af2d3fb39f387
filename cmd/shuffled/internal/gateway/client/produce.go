package client

import (
	"context"
	"maps"
	"slices"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway"
)

// Counts say what became of the records that were read.
type Counts struct{ Read, Acknowledged uint64 }

type producer struct {
	Counts
	exchange string
	input    <-chan []*api.Record // nil once it is closed
	unsent   []*api.Record

	// The rest is of the present stream.
	sent          map[uint64]*api.Record // and not acknowledged, by number
	next, limit   uint64
	held, allowed int // of the window
}

// Produce sends the records from input, and returns nil once that is closed and all of them are
// acknowledged.
func Produce(ctx context.Context, o Options, input <-chan []*api.Record) (Counts, error) {
	p := &producer{exchange: o.Exchange, input: input}
	err := o.persist(ctx, p.converse)
	return p.Counts, err
}

func (p *producer) converse(ctx context.Context, service api.ExchangeClient, accepted func()) error {
	stream, err := service.Produce(ctx)
	if err != nil {
		return err
	}
	p.startOver()
	requests, responses, ended := make(chan *api.ProduceRequest), make(chan *api.ProduceResponse), make(chan error, 1)
	defer close(requests)
	go func() {
		for request := range requests {
			_ = stream.Send(request) // Recv says why it has failed
		}
	}()
	go func() { ended <- forward(ctx, stream.Recv, responses) }()

	for request := (&api.ProduceRequest{Exchange: p.exchange}); p.input != nil || p.Acknowledged < p.Read; {
		if request == nil {
			request = p.nextRequest()
		}
		// A nil channel is never ready.
		sending, reading := requests, p.input
		if request == nil {
			sending = nil
		}
		if len(p.unsent) > 0 || p.allowed == 0 {
			reading = nil
		}
		select {
		case sending <- request:
			request = nil
		case records, open := <-reading:
			p.unsent = records
			p.Read += uint64(len(records))
			if !open {
				p.input = nil
			}
		case response := <-responses:
			accepted()
			p.hear(response)
		case err := <-ended:
			return err
		}
	}
	return nil
}

// startOver puts what the last stream left unacknowledged first in line.
func (p *producer) startOver() {
	var again []*api.Record
	for _, number := range slices.Sorted(maps.Keys(p.sent)) {
		r := p.sent[number]
		again = append(again, &api.Record{Key: r.Key, Value: r.Value, Redelivered: true})
	}
	p.unsent, p.sent = append(again, p.unsent...), map[uint64]*api.Record{}
	p.next, p.limit, p.held, p.allowed = 0, 0, 0, 0
}

// nextRequest returns as many records as the node has room for, or nil.
func (p *producer) nextRequest() *api.ProduceRequest {
	count, size := 0, 0
	for _, r := range p.unsent[:min(len(p.unsent), gateway.MaxBatch)] {
		size += gateway.Cost(r)
		if p.next >= p.limit || p.held >= p.allowed || count > 0 && size > gateway.BatchBytes {
			break
		}
		p.sent[p.next] = r
		p.held += gateway.Cost(r)
		p.next++
		count++
	}
	if count == 0 {
		return nil
	}
	request := &api.ProduceRequest{Records: p.unsent[:count]}
	p.unsent = p.unsent[count:]
	return request
}

func (p *producer) hear(response *api.ProduceResponse) {
	p.limit, p.allowed = response.Limit, int(response.Window)
	for _, done := range response.Acknowledged {
		for number := done.First; number < done.End && p.sent[number] != nil; number++ {
			p.held -= gateway.Cost(p.sent[number])
			delete(p.sent, number)
			p.Acknowledged++
		}
	}
}
