package admin

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

//go:embed page
var page embed.FS

const (
	// The page loads only its own files, and cannot turn a string into markup.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

	// maxConnections keeps HTTP clients from taking the descriptors that jobs need.
	maxConnections = 128
	// However many pages are open, the other nodes are asked once in surveyLife.
	surveyLife    = 500 * time.Millisecond
	surveyTimeout = time.Second
)

func (m *Monitor) serveHTTP() {
	conns := connections{open: map[net.Conn]time.Time{}}
	server := &http.Server{
		Handler:           m.handler(),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      30 * time.Second, // pprof extends it by a profile's length
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    16 << 10,
		ConnState:         conns.track,
		BaseContext:       func(net.Listener) context.Context { return m.ctx },
		ErrorLog:          slog.NewLogLogger(m.log.Handler(), slog.LevelWarn),
	}
	m.tasks.Go(func() {
		<-m.ctx.Done()
		server.Close()
	})
	if err := server.Serve(m.listener); !errors.Is(err, http.ErrServerClosed) {
		m.log.Error("the admin address is no longer served", "cause", err)
	}
}

// connections bounds a server's connections. A new one pushes out the one that
// has been quiet longest, so that idlers cannot lock a health check out.
type connections struct {
	mu   sync.Mutex
	open map[net.Conn]time.Time
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, known := c.open[conn]
	switch {
	case state == http.StateClosed || state == http.StateHijacked:
		delete(c.open, conn)
	case known || state == http.StateNew:
		c.open[conn] = time.Now()
	}
	if len(c.open) > maxConnections {
		oldest := conn
		for other, at := range c.open {
			if at.Before(c.open[oldest]) {
				oldest = other
			}
		}
		delete(c.open, oldest)
		oldest.Close()
	}
}

func (m *Monitor) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		state := m.currentState()
		if state != Ready {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, state)
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry(), promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	for path, file := range map[string]string{"{$}": "index.html", "page.js": "page.js", "patch.js": "patch.js", "page.css": "page.css", "icon.svg": "icon.svg"} {
		mux.HandleFunc("GET /"+path, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/"+file) })
	}
	mux.Handle("GET /status.json", m.private(&surveyCache{monitor: m}))
	if m.cfg.Load().Pprof {
		for path, h := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "symbol": pprof.Symbol, "trace": pprof.Trace} {
			mux.Handle("GET /debug/pprof/"+path, m.private(h))
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// private guards what shows keys or memory. A web site can point a name of its own
// at loopback, so an admin address there answers only to an IP address or localhost.
func (m *Monitor) private(next http.Handler) http.Handler {
	if !m.onLoopback() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = strings.Trim(r.Host, "[]")
		}
		if _, err := netip.ParseAddr(host); err != nil && !strings.EqualFold(host, "localhost") {
			http.Error(w, "this admin address is on loopback: ask for it as localhost or by IP address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// A surveyCache serves the cluster as this node finds it.
type surveyCache struct {
	monitor *Monitor

	mu   sync.Mutex // held through a survey, so that there is one at a time
	at   time.Time
	body []byte
}

func (c *surveyCache) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	body, err := c.get()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // a client that has gone needs no answer
}

func (c *surveyCache) get() ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.at) < surveyLife {
		return c.body, nil
	}
	m := c.monitor
	cfg := m.cfg.Load()
	cluster := survey(cfg, questionsAtOnce, func(name string) (snapshot, error) {
		if name == m.node.Name() {
			return m.snapshot(), nil
		}
		return m.caller.ask(m.ctx, name, surveyTimeout)
	})
	cluster.Asked = m.node.Name()
	m.withhold(cluster)
	body, err := json.Marshal(cluster)
	if err == nil {
		c.at, c.body = time.Now(), body
	}
	return body, err
}
