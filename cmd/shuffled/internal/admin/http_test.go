package admin

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func serving(t *testing.T, pprof bool) (*rig, *Monitor) {
	r := newRig(t, testnet.New(t, testnet.TLS))
	r.cfg.Nodes["a"].Admin, r.cfg.Pprof = "127.0.0.1:0", pprof
	return r, r.start("a")
}

func wantResponse(t *testing.T, m *Monitor, request string, status int, words string) http.Header {
	t.Helper()
	method, target, _ := strings.Cut(request, " ")
	host, path, _ := strings.Cut(target, "/")
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+m.Addr()+"/"+path, nil)
	testnet.Check(t, err)
	req.Host, req.Close = host, true
	resp, err := http.DefaultClient.Do(req)
	testnet.Check(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status || !strings.Contains(string(body), words) {
		t.Errorf("%s: got %d, %.300q, %v; want %d and %q", request, resp.StatusCode, body, err, status, words)
	}
	return resp.Header
}

func TestHTTP(t *testing.T) {
	r, m := serving(t, false)
	r.job(r.start("b"), "users", "elsewhere")
	for state, status := range map[State]int{Starting: 503, Ready: 200, Draining: 503} {
		m.SetState(state)
		wantResponse(t, m, "GET /readyz", status, string(state))
		wantResponse(t, m, "GET /healthz", 200, "ok")
	}
	if h := wantResponse(t, m, "GET /", 200, "<title>shuffled"); !strings.HasPrefix(h.Get("Content-Security-Policy"), "default-src 'none'") {
		t.Errorf("the page has the headers %v", h)
	}
	wantResponse(t, m, "GET /metrics", 200, `shuffled_blocked_seconds_total{cause="worker",exchange="users"} 0`)
	wantResponse(t, m, "GET localhost:9/status.json", 200, `"job":"elsewhere"`)
	wantResponse(t, m, "GET rebound.example/status.json", 403, "localhost")
	wantResponse(t, m, "GET rebound.example/healthz", 200, "ok")
	wantResponse(t, m, "POST /", 405, "")
	wantResponse(t, m, "GET /page/", 404, "")
	wantResponse(t, m, "GET /debug/pprof/", 404, "")
}

func TestPprofIsOptIn(t *testing.T) {
	_, m := serving(t, true)
	wantResponse(t, m, "GET /debug/pprof/goroutine?debug=1", 200, "goroutine profile")
}

func TestATakenAdminAddressIsAnError(t *testing.T) {
	r, m := serving(t, false)
	r.cfg.Nodes["b"].Admin = m.Addr()
	if _, err := Start(Options{Config: r.cfg, Node: r.Node("b")}); err == nil || !strings.Contains(err.Error(), `admin address of node "b"`) {
		t.Errorf("got %v", err)
	}
}

func TestIdleConnectionsMakeWay(t *testing.T) {
	_, m := serving(t, false)
	var idle []net.Conn
	for range maxConnections {
		conn, err := net.Dial("tcp", m.Addr())
		testnet.Check(t, err)
		defer conn.Close()
		idle = append(idle, conn)
	}
	wantResponse(t, m, "GET /healthz", 200, "ok")
	// Sooner than the server would close it for sending no request.
	testnet.Check(t, idle[0].SetReadDeadline(time.Now().Add(4*time.Second)))
	if _, err := idle[0].Read(make([]byte, 1)); os.IsTimeout(err) {
		t.Error("the oldest idle connection is still open")
	}
}

func TestRecordsAreWithheldWhereOthersCouldReadThem(t *testing.T) {
	r, m := serving(t, false)
	r.job(m, "users", "bad").End(errors.New(`"secret" is no number`))
	r.job(m, "users", "daily")
	m.hear(transport.Endpoint{Node: "c"}, &report{Exchange: "users", Job: "daily", SenderStatus: SenderStatus{
		Records: 1000, Keys: []HotKey{{Key: "secret", Share: 0.9}}, Sample: Sample{Records: 1000, Size: 1000},
	}})
	for name, c := range map[string]struct {
		cfg   config.Config
		addr  string
		shown int // of the reason, the sender's key and the verdict's
	}{
		"plain on loopback": {config.Config{}, "127.0.0.1", 3},
		"TLS on loopback":   {config.Config{TLS: new(config.TLS)}, "127.0.0.1", 0},
		"beyond loopback":   {config.Config{}, "0.0.0.0", 0},
		"allowed":           {config.Config{TLS: new(config.TLS), ShowRecords: true}, "0.0.0.0", 3},
	} {
		cluster, page := merge([]snapshot{m.snapshot()}), &Monitor{listener: boundTo{ip: c.addr}}
		page.cfg.Store(&c.cfg)
		page.withhold(cluster)
		if text, err := json.Marshal(cluster); err != nil || strings.Count(string(text), "secret") != c.shown || cluster.Jobs[0].Verdict.HotKey == nil {
			t.Errorf("%s: got %s: %v", name, text, err)
		}
	}
}

// boundTo is a listener that has only an address.
type boundTo struct {
	net.Listener
	ip string
}

func (b boundTo) Addr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(b.ip), Port: 80} }
