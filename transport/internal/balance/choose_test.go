package balance

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A bidder is a channel with so much credit. With less than none it takes no records.
type bidder struct{ credit, attended int }

func (b *bidder) Offer() (Offer, bool) { return Offer{Credit: b.credit}, b.credit >= 0 }
func (b *bidder) Attend(*work.List)    { b.attended++ }

func TestThePolicyChoosesOnceAmongTheChannelsThatHaveCredit(t *testing.T) {
	for name, c := range map[string]struct {
		first             queue.Kind
		credits           []int
		mine, picks       int
		offered, attended []int
		err               error
	}{
		"some have credit":      {queue.Run, []int{3, -1, 0, 8}, -1, 1, []int{0, 3}, []int{0, 0, 1, 1}, nil},
		"it is one's own turn":  {queue.Run, []int{3, 0}, 1, 1, []int{0, 1}, []int{0, 0}, nil},
		"and another is chosen": {queue.Run, []int{3, 0}, 1, 0, []int{0, 1}, []int{1, 0}, nil},
		"none has credit":       {queue.Run, []int{0, -1}, -1, 0, nil, []int{2, 0}, nil},
		"an event is first":     {queue.End, []int{3}, -1, 0, nil, []int{0}, nil},
		"the choice is wrong":   {queue.Run, []int{3, 0}, -1, 1, []int{0, 0}, []int{0, 2}, fault.ErrInvalid},
	} {
		var offered, attended []int
		b := Balancer[*bidder]{Queue: new(queue.Queue), Choosing: new(sync.Mutex), Policy: func(offers []Offer) int {
			for _, o := range offers {
				offered = append(offered, o.Channel)
			}
			return c.picks
		}}
		b.Queue.Add(queue.Segment{Kind: c.first})
		channels := []*bidder{nil}
		for _, credit := range c.credits {
			channels = append(channels, &bidder{credit: credit})
		}
		for range 2 {
			if err := b.Choose(nil, channels[1:], channels[1+c.mine]); !errors.Is(err, c.err) {
				t.Errorf("%s: %v", name, err)
			}
		}
		for i, ch := range channels[1:] {
			attended = append(attended, ch.attended)
			if chosen := c.err == nil && len(offered) > 0 && i == offered[c.picks]; b.Withdraw(ch) != chosen || b.Withdraw(ch) {
				t.Errorf("%s: channel %d is chosen: %v", name, i, !chosen)
			}
		}
		if !slices.Equal(offered, c.offered) || !slices.Equal(attended, c.attended) {
			t.Errorf("%s: channels %v are offered, and they attend %v times", name, offered, attended)
		}
	}
}
