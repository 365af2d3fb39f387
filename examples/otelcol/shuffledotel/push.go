package shuffledotel

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/consumer/consumererror"
)

// A piece is as much of an export as goes in one request.
type piece struct {
	body    []byte
	to      *lane
	request *request // set from the start if an earlier attempt has sent it

	err     error
	pending bool // err says only that the wait has ended
}

// A pusher exports one signal's data.
type pusher[Data any] struct {
	*client
	encode    func(Data) ([]byte, error)
	decode    func([]byte) (Data, error)
	retryWith func(error, Data) error
}

// push makes one attempt at an export.
func (p pusher[Data]) push(ctx context.Context, data Data) error {
	body, err := p.encode(data)
	if err != nil {
		return consumererror.NewPermanent(err)
	}
	s := splitters.Get().(*splitter)
	defer splitters.Put(s)
	pieces, err := p.divide(body, s)
	if err != nil || len(pieces) == 0 {
		return err
	}
	var calls sync.WaitGroup
	for _, other := range pieces[1:] {
		calls.Go(func() { p.call(ctx, other) })
	}
	p.call(ctx, pieces[0])
	calls.Wait()
	return p.conclude(slices.DeleteFunc(pieces, func(pc *piece) bool { return pc.err == nil }))
}

// divide returns the pieces of an export. A retry begins with those that need no sending, and
// they stay as they were, whoever owns their traces by now.
func (c *client) divide(body []byte, s *splitter) (pieces []*piece, err error) {
	routes := c.routes.Load()
	if len(routes.lanes) == 0 {
		return nil, errNoCollectors
	}
	for {
		r, size := c.ledger.adopt(body, resourceEnds(body)...)
		if r == nil {
			break
		}
		pieces = append(pieces, &piece{body: body[:size], request: r})
		body = body[size:]
	}
	parts := []part{{body: body}}
	if len(routes.lanes) > 1 {
		parts, err = s.split(body, routes.table)
		if err != nil {
			return nil, consumererror.NewPermanent(err)
		}
	}
	for owner, part := range parts {
		for _, body := range cut(part.body, maxBody) {
			if len(body) > 0 {
				r, _ := c.ledger.adopt(body, len(body)) // the sender may be retrying the whole export
				pieces = append(pieces, &piece{body: body, to: routes.lanes[owner], request: r})
			}
		}
	}
	return pieces, nil
}

// conclude returns the error of an attempt. If that is to be retried, it holds the data of the
// pieces that failed, so that no others are repeated.
//
// A piece that is pending becomes an orphan. So does one that was refused for good: the retries
// find its verdict without sending it, and fail the export with that once the rest is settled.
func (p pusher[Data]) conclude(failed []*piece) error {
	var errs []error
	for _, pc := range failed {
		errs = append(errs, pc.err)
	}
	cause := errors.Join(errs...)
	if !slices.ContainsFunc(errs, func(err error) bool { return !consumererror.IsPermanent(err) }) {
		return cause
	}
	if consumererror.IsPermanent(cause) {
		cause = errors.New(cause.Error()) // or there would be no retry
	}
	var orphans, unsent []byte // requests laid end to end are one request
	for _, pc := range failed {
		if !pc.pending && !consumererror.IsPermanent(pc.err) {
			unsent = append(unsent, pc.body...)
			continue
		}
		encoded, err := p.recode(pc.body)
		if err != nil {
			return consumererror.NewPermanent(err)
		}
		p.ledger.orphan(pc.request, pc.body, encoded)
		orphans = append(orphans, encoded...)
	}
	rest, err := p.decode(append(orphans, unsent...))
	if err != nil {
		return consumererror.NewPermanent(err)
	}
	return p.retryWith(cause, rest)
}

// recode returns the bytes that a piece will have in the retry.
func (p pusher[Data]) recode(body []byte) ([]byte, error) {
	data, err := p.decode(body)
	if err != nil {
		return nil, err
	}
	return p.encode(data)
}
