package host

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/transport"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A script speaks the protocol byte by byte.
type script struct {
	t    *testing.T
	node *transport.Node
	out  *transport.Output
	in   *transport.Input
}

func hostFor(t *testing.T, e *config.Exchange) *transport.Node {
	node, err := transport.NewNode(transport.Config{Name: "a"})
	must(t, err)
	e.Name, e.Route, e.Workers = "e", config.RouteLoad, map[string]int{"a": 1}
	host, err := New(node, Config{
		Exchange: func(string) (*config.Exchange, error) { return e, nil }, StartWait: time.Minute, Logger: slog.New(slog.DiscardHandler),
		Monitor: admin.Unwatched(),
	})
	must(t, err)
	t.Cleanup(func() {
		host.Close()
		must(t, node.Close())
	})
	return node
}

func begin(t *testing.T, node *transport.Node, number int, first string) *script {
	s := &script{t: t, node: node}
	s.out = s.output("/job", number, first)
	var err error
	s.in, err = node.OpenInput(t.Context(), transport.InputConfig{Exchange: "/job/reply/a", Subtask: number, FirstProducer: number, Producers: 1})
	must(t, err)
	t.Cleanup(func() { s.in.Close() })
	return s
}

func (s *script) output(exchange string, subtask int, message string) *transport.Output {
	out, err := s.node.OpenOutput(s.t.Context(), transport.OutputConfig{Exchange: exchange, Subtask: subtask, To: []transport.Endpoint{{}}})
	must(s.t, err)
	s.t.Cleanup(func() { out.Close() })
	must(s.t, out.Write(0, []byte(message)))
	return out
}

func (s *script) expect(texts ...string) {
	s.t.Helper()
	s.in.Next()
	for _, text := range texts {
		if !strings.Contains(string(s.in.Record()), text) {
			s.t.Fatalf("the reply is %q (%v), want %q in it", s.in.Record(), s.in.Err(), text)
		}
	}
}

const startOfOne = `{"version":2,"op":"start","start":{"exchange":"e","job":"j","sender":0,"senders":1,"producers":1,"format":"lines",` +
	`"shape":{"route":"load","dir":"true","workers":"[a:1]"}}}`

func TestAScriptedSenderHasAPartWritten(t *testing.T) {
	dir := t.TempDir()
	s := begin(t, hostFor(t, &config.Exchange{Dir: dir}), 1, startOfOne)
	s.expect(`n{"op":"started"}`)
	must(t, s.output("e/j", 0, "\x00\x00\x00\x02a\nb\n").Finish(t.Context()))
	s.expect(`n{"op":"stepped","count":2,"step":1}`)
	for _, step := range []string{"2", "3", "4"} {
		if _, err := os.Stat(filepath.Join(dir, "j", "_SUCCESS")); err == nil {
			t.Fatalf("the marker is there before step %s", step)
		}
		must(t, s.out.Write(0, []byte(`{"op":"step","step":`+step+`}`)))
		s.expect(`n{"op":"stepped","step":` + step + `}`)
	}
	if got, err := os.ReadFile(filepath.Join(dir, "j", "part-00000")); string(got) != "a\nb\n" {
		t.Fatalf("the part has %q (%v)", got, err)
	}
}

func TestAHostRefusesBadRequestsAndGoesOn(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "parts")
	node, number := hostFor(t, &config.Exchange{Dir: dir}), 0
	edit := func(from, to string) string { return strings.Replace(startOfOne, from, to, 1) }
	for request, says := range map[string]string{
		"not JSON": "malformed",
		strings.Repeat(" ", protocol.MaxRequest+1): "limit",
		`{"version":1,"op":"drain"}`:               "version 2 of the job protocol, and the sender version 1",
		`{"version":2,"op":"start"}`:               "cannot begin",

		edit(`"job":"j"`, `"job":"../j"`):             "cannot be a name",
		edit(`"lines"`, `"/../x"`):                    "unknown format",
		edit(`"sender":0`, `"sender":-1`):             "no sender",
		edit(`"senders":1`, `"senders":1000000000`):   "no sender",
		edit(`"producers":1`, `"producers":10000000`): "producers",
		edit(`[a:1]`, `[a:2]`):                        "workers is [a:1] here, and [a:2] at the sender",
		edit(`"dir"`, `"exec":"[cat]","dir"`):         "exec is not set here, and [cat] at the sender",
	} {
		number++
		begin(t, node, number, request).expect(`n{"op":"refused"`, says)
	}
	if left, _ := os.ReadDir(filepath.Dir(dir)); len(left) > 0 {
		t.Fatalf("refused requests made %v", left)
	}
	begin(t, node, 0, startOfOne).expect(`"started"`)
}

// startOfTwo is the request of one of two senders, whose output is not in parts.
func startOfTwo(sender string) string {
	return strings.NewReplacer(`"sender":0,"senders":1,"producers":1`, `"sender":`+sender+`,"senders":2,"producers":2`, `"dir":"true",`, "").Replace(startOfOne)
}

func TestAJobFailsIfItsOutputHasNoSenderToGoTo(t *testing.T) {
	node := hostFor(t, &config.Exchange{})
	first, second := begin(t, node, 0, startOfTwo("0")), begin(t, node, 1, startOfTwo("1"))
	second.expect(`"started"`)
	must(t, first.out.Finish(t.Context()))
	must(t, second.output("e/j", 1, "\x00\x00\x00\x01a\n").Finish(t.Context()))
	must(t, second.out.Write(0, []byte(`{"op":"step","step":1}`)))
	second.expect(`"failed"`, "sender 0/2")
}

func TestAJobIsGivenUpWhenItsSendersHangUpBeforeItStarts(t *testing.T) {
	s := begin(t, hostFor(t, &config.Exchange{}), 0, startOfTwo("0"))
	must(t, s.out.Finish(t.Context()))
	waiting := errors.New("the node still waits for the other sender")
	defer time.AfterFunc(20*time.Second, func() { s.in.Abort(waiting) }).Stop()
	if s.in.Next() || errors.Is(s.in.Err(), waiting) {
		t.Fatalf("the reply is %q (%v), want the session's end", s.in.Record(), s.in.Err())
	}
}
