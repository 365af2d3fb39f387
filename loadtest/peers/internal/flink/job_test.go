package flink

import (
	"strings"
	"testing"

	"github.com/shuffled/shuffled/loadtest/peers/internal/foreign"
)

func TestOnlyAWholeRunOverTCPCounts(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*Outcome)
		want  string
	}{
		"sound":           {func(*Outcome) {}, ""},
		"empty":           {func(o *Outcome) { *o = Outcome{} }, "no record"},
		"lost":            {func(o *Outcome) { o.Received[1].Count-- }, "9 arrived"},
		"reordered":       {func(o *Outcome) { o.Received[0].Behind++ }, "1 of them out of order"},
		"a local channel": {func(o *Outcome) { o.LocalBytes++ }, "cross TCP"},
		"chained":         {func(o *Outcome) { o.RemoteBytes = 0 }, "cross TCP"},
		"not on the wire": {func(o *Outcome) { o.LoopbackBytes = 999 }, "cross TCP"},
	} {
		o := Outcome{Delivery: foreign.Delivery{Sent: 10, Received: []foreign.Received{{Count: 4}, {Count: 6}}}, RemoteBytes: 1170, LoopbackBytes: 1300}
		tc.spoil(&o)
		err := o.verify(Job{Size: 100})
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: %v, want %q", name, err, tc.want)
		}
	}
}

func TestHalfOfAKeyedJobMustCrossTCP(t *testing.T) {
	for remote, ok := range map[int64]bool{570: true, 460: false, 0: false} {
		o := Outcome{RemoteBytes: remote, LocalBytes: 1170 - remote, LoopbackBytes: 1300}
		o.Sent, o.Received = 10, []foreign.Received{{Count: 10}}
		if err := o.verify(Job{Size: 100, Keys: 5}); (err == nil) != ok {
			t.Errorf("%d of 1170 bytes: %v", remote, err)
		}
	}
}
