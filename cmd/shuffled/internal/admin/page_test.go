package admin

import (
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/internal/testkit/browser"
	"github.com/shuffled/shuffled/transport"
)

const markup = "<img src=x onerror=alert(1)>"

func says(text string) string { return "document.body.innerText.includes(" + strconv.Quote(text) + ")" }

func inSight(id string) string {
	return "(box => box.height > 0 && box.top >= 0 && box.bottom <= innerHeight)(document.getElementById('" + id + "').getBoundingClientRect())"
}

// One browser serves all of the steps, each of which leaves the page as the next needs it.
func TestPageInChromium(t *testing.T) {
	r, m := serving(t, false)
	secure := *r.cfg
	secure.TLS = new(config.TLS)
	m.Reloaded(&secure)
	r.cfg.Exchanges["users"].Workers["b"] = 0 // b is down, and must not be what limits the job
	const name = "<i>daily</i>"
	j := r.job(m, "users", name)
	var workers []*Worker
	for subtask := range 4096 {
		workers = append(workers, j.Worker(subtask))
	}
	stuck := workers[3000]
	stuck.Add(12345)
	stuck.Wait()
	stuck.mu.Lock()
	stuck.waitSince, stuck.sampled = stuck.waitSince.Add(-time.Hour), 12345
	stuck.mu.Unlock()
	m.hear(transport.Endpoint{Node: "c"}, &report{Exchange: "users", Job: name, SenderStatus: SenderStatus{
		Records: 100_000, Keys: []HotKey{{Key: markup + "\u202e", Subtask: 7, Share: 0.8}}, Sample: Sample{Records: 1000, Size: 1000},
	}})
	failed := r.job(m, "enrich", "nightly")
	w := failed.Worker(0)
	w.Stderr([]byte("secret " + markup))
	w.Failed()
	failed.End(errors.New("because " + markup))

	page := browser.Open(t, "http://"+m.Addr(), 1200, 500)
	want := func(what string, conditions ...string) {
		t.Helper()
		for _, c := range conditions {
			if page.Eval(c) != true {
				t.Errorf("%s: %s is not true", what, c)
			}
		}
	}
	const rows = "document.querySelectorAll('.workers tbody tr')"
	page.Await(says("users / " + name))
	want("what it shows", says("Served by node a"), says("one key has 80%"), says("stuck 1h0m"), says("12,345"), says("Node b is down"), says("0 of 0 records done"),
		"!"+says("onerror"), says("show-records"), says("show-stderr"), "document.querySelector('.stage.limit').innerText == 'worker'", "document.getElementById('trouble').hidden")
	want("the few that matter", rows+".length == 8", rows+"[0].matches('.limit[data-key=\"3000\"]')", rows+"[1].dataset.key == '7'")

	shown := *r.cfg
	shown.ShowStderr = true
	m.Reloaded(&shown)
	page.Await(says("secret " + markup))
	want("text stays text", says(markup+`\u202e has 80%`), says("because "+markup), "document.querySelector('#view img, #view i') == null")

	page.Resize(360, 500)
	want("a phone", "document.documentElement.scrollWidth <= innerWidth",
		`[...document.querySelectorAll('.workers th, .workers .stuck')].filter(e => /Busy|stuck/.test(e.innerText))
			.map(e => e.getBoundingClientRect()).filter(box => box.width > 0 && box.right <= innerWidth).length == 2`)
	page.Resize(1200, 500)

	// Meanwhile a job comes above this one, and the selected rows lose their places.
	page.Eval(`window.button = document.querySelector('button'); button.focus(); button.scrollIntoView();
		getSelection().setBaseAndExtent(` + rows + `[0], 0, ` + rows + `[3], 4)`)
	page.Await("!document.getElementById('paused').hidden")
	page.Eval(`window.before = button.getBoundingClientRect().top; window.text = document.body.innerText; window.selected = String(getSelection());
		window.answers = 0; window.fetch = (ask => (...args) => ask(...args).finally(() => answers++))(fetch)`)
	r.job(m, "enrich", "newcomer").Worker(0)
	stuck.Add(1)
	stuck.Resume()
	workers[99].Owes(1)
	page.Await("answers >= 3")
	stayed := []string{"document.activeElement == button", "scrollY > 0", "Math.abs(button.getBoundingClientRect().top - before) < 2"}
	want("a selection", append(stayed, "document.body.innerText == text", "String(getSelection()) == selected", inSight("paused"))...)
	page.Eval("getSelection().empty()")
	page.Await(says("newcomer") + " && " + rows + "[1].dataset.key == '99'")
	want("a refresh", append(stayed, "!"+says("Paused"))...)
	page.Eval("button.click()")
	want("all workers", rows+".length == 4097", says("12,346"), "document.activeElement == button")
	page.Eval("button.click()")

	m.SetState(Draining)
	page.Await(says("draining"))
	m.Close()
	page.Await(fmt.Sprintf(`/What it shows is ([3-9]|\d\d)s old/.test(document.body.innerText) && %s`, says("was draining")))
	want("the warning", inSight("trouble"))
}
