// Package browser drives headless Chromium for tests of the admin page. It speaks the
// few DevTools commands that they need over a pipe, which spares the module's users the
// generated bindings of the whole protocol.
package browser

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"testing"
	"time"
)

// patience bounds every wait.
const patience = time.Minute

// A Page is one tab. It belongs to its test's goroutine. Whatever it writes to its
// console, as for an exception or a breach of its policy, fails the test.
type Page struct {
	t        *testing.T
	commands *json.Encoder
	pipe     *os.File
	source   *os.File
	replies  *bufio.Reader
	session  string
	sent     int
}

type object = map[string]any

// Open starts a browser that can reach only 127.0.0.1, or skips the test if there is none.
func Open(t *testing.T, url string, width, height int) *Page {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	p := &Page{t: t}
	profile, err := os.MkdirTemp("", "chromium-")
	p.check(err)
	cmd := exec.Command(chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--hide-scrollbars", "--remote-debugging-pipe", "--user-data-dir="+profile)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it will not start as root otherwise
	}
	cmd.ExtraFiles = make([]*os.File, 2)
	cmd.ExtraFiles[0], p.pipe, err = os.Pipe()
	p.check(err)
	p.source, cmd.ExtraFiles[1], err = os.Pipe()
	p.check(err)
	p.check(cmd.Start())
	for _, f := range cmd.ExtraFiles {
		f.Close()
	}
	t.Cleanup(func() {
		p.pipe.Close() // at which it exits
		defer time.AfterFunc(patience/4, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		p.source.Close()
		_ = os.RemoveAll(profile) // its helpers may still be writing there
	})
	p.commands, p.replies = json.NewEncoder(p.pipe), bufio.NewReader(p.source)

	var tab struct{ TargetID, SessionID string }
	p.call("Target.createTarget", object{"url": "about:blank"}, &tab)
	p.call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	p.session = tab.SessionID
	p.call("Runtime.enable", nil, nil)
	p.call("Log.enable", nil, nil)
	p.Resize(width, height)
	p.call("Page.navigate", object{"url": url}, nil)
	return p
}

func (p *Page) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// call sends a command, and reads up to its reply. Each message ends in a NUL.
func (p *Page) call(method string, params object, result any) {
	p.t.Helper()
	p.sent++
	p.check(p.commands.Encode(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  object `json:"params,omitempty"`
	}{p.sent, p.session, method, params}))
	_, err := p.pipe.Write([]byte{0})
	p.check(err)
	p.check(p.source.SetReadDeadline(time.Now().Add(patience)))
	for {
		data, err := p.replies.ReadBytes(0)
		p.check(err)
		var m struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct{ Entry struct{ Source string } }
		}
		p.check(json.Unmarshal(data[:len(data)-1], &m))
		switch {
		case m.Method == "Runtime.exceptionThrown", m.Method == "Log.entryAdded" && m.Params.Entry.Source != "network":
			p.t.Errorf("the page's console has %s", data)
		case m.ID != p.sent:
		case m.Error != nil:
			p.t.Fatalf("%s: %s", method, m.Error)
		case result == nil:
			return
		default:
			p.check(json.Unmarshal(m.Result, result))
			return
		}
	}
}

// Resize sets the size of the window, in CSS pixels.
func (p *Page) Resize(width, height int) {
	p.t.Helper()
	p.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// Eval returns the value of a JavaScript expression, or nil if it throws.
func (p *Page) Eval(expression string) any {
	p.t.Helper()
	var reply struct{ Result struct{ Value any } }
	p.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true, "replMode": true}, &reply)
	return reply.Result.Value
}

// Await waits until an expression is true.
func (p *Page) Await(condition string) {
	p.t.Helper()
	deadline := time.Now().Add(patience)
	for tick := time.Tick(50 * time.Millisecond); p.Eval(condition) != true; <-tick {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s never became true; the page says\n%.3000s", condition, p.Eval("document.body.innerText"))
		}
	}
}
