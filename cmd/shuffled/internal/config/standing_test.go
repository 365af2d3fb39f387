package config

import (
	"strings"
	"testing"
	"time"
)

func TestStandingExchangesStillOpen(t *testing.T) {
	c, err := Load("testdata/v1-standing.yaml")
	if err != nil {
		t.Fatal(err)
	}
	frames, clicks := c.Exchanges["frames"], c.Exchanges["clicks"]
	if !frames.Standing || frames.HoldTimeout() != 5*time.Minute || clicks.HoldTimeout() != 30*time.Second {
		t.Errorf("got %+v and %+v", frames, clicks)
	}
	if a, b := c.Nodes["a"].APIAddr(), c.Nodes["b"].APIAddr(); a != "127.0.0.1:7601" || b != "b.example.com:7602" || len(c.APINodes()) != 2 {
		t.Errorf("clients reach %v at %s and %s", c.APINodes(), a, b)
	}
}

func TestFaultsOfStandingExchanges(t *testing.T) {
	for _, c := range []struct{ node, exchange, want string }{
		{"", "", `node "a" has no address for consumers`},
		{"api: ':7601'", "", "not a loopback address"},
		{"api: '127.0.0.1:7401'", "", "already used"},
		{"api: '127.0.0.1:7601'", "exec: [cat]", "exec: is for jobs"},
		{"api: '127.0.0.1:7601'", "keep-order: true", "keep-order: is for jobs"},
		{"api: '127.0.0.1:7601'", "route: forward", `cannot have route "forward"`},
	} {
		_, err := load(t, "nodes: {a: {addr: '127.0.0.1:7401', "+c.node+"}}\nexchanges: {x: {standing: true, workers: {a: 1}, "+c.exchange+"}}\n")
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}
