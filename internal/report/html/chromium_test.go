//go:build linux

// Package html_test opens the HTML report in a real browser, on a throwaway host.
package html_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

type params map[string]any

// tab drives one page of a Chromium through the DevTools protocol, on a pair of pipes.
type tab struct {
	t        *testing.T
	to, from *os.File
	replies  *bufio.Reader
	session  string
	lastID   int
	loaded   bool
	// requests are the addresses asked for since the last open, and complaints the errors shown.
	requests, complaints []string
}

type message struct {
	ID             int
	Method         string
	Params, Result json.RawMessage
	Error          *struct{ Message string }
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newTab(t *testing.T) *tab {
	t.Helper()
	testbed.NeedHost(t)
	folder := t.TempDir()
	cmd := exec.Command(testbed.Need(t, testbed.Chromium), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--remote-debugging-pipe",
		"--user-data-dir="+folder)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	commands, to, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	from, answers, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	// Wait then lasts until the helper processes, which share this output, have left the folder.
	var output bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &output, 10*time.Second
	cmd.ExtraFiles, cmd.Env = []*os.File{commands, answers}, append(os.Environ(), "HOME="+folder)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	commands.Close()
	answers.Close()
	t.Cleanup(func() {
		to.Close() // which ends the browser
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		if err := cmd.Wait(); err != nil && t.Failed() {
			t.Logf("chromium: %v\n%s", err, &output)
		}
		from.Close()
	})
	b := &tab{t: t, to: to, from: from, replies: bufio.NewReader(from)}
	var target struct{ TargetID, SessionID string }
	b.call("Target.createTarget", params{"url": "about:blank"}, &target)
	b.call("Target.attachToTarget", params{"targetId": target.TargetID, "flatten": true}, &target)
	b.session = target.SessionID
	for _, domain := range []string{"Page", "Network", "Log", "Runtime"} {
		b.call(domain+".enable", nil, nil)
	}
	b.resize(1200)
	return b
}

func (b *tab) call(method string, p params, result any) {
	b.t.Helper()
	b.lastID++
	request := struct {
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
		Session string `json:"sessionId,omitempty"`
	}{b.lastID, method, p, b.session}
	if _, err := b.to.Write(append(must(json.Marshal(request)), 0)); err != nil {
		b.t.Fatalf("%s: %v", method, err)
	}
	reply := b.next()
	for reply.ID != b.lastID {
		reply = b.next()
	}
	if reply.Error != nil {
		b.t.Fatalf("%s: %s", method, reply.Error.Message)
	}
	if result != nil {
		b.decode(reply.Result, result)
	}
}

func (b *tab) decode(data []byte, into any) {
	b.t.Helper()
	if err := json.Unmarshal(data, into); err != nil {
		b.t.Fatalf("%v in %.300s", err, data)
	}
}

func (b *tab) next() message {
	b.t.Helper()
	_ = b.from.SetReadDeadline(time.Now().Add(2 * time.Minute))
	data, err := b.replies.ReadBytes(0)
	if err != nil {
		b.t.Fatalf("read from chromium: %v", err)
	}
	var m message
	b.decode(data[:len(data)-1], &m)
	switch m.Method {
	case "Page.loadEventFired":
		b.loaded = true
	case "Network.requestWillBeSent":
		var event struct{ Request struct{ URL string } }
		b.decode(m.Params, &event)
		b.requests = append(b.requests, event.Request.URL)
	case "Log.entryAdded", "Runtime.exceptionThrown":
		b.complaints = append(b.complaints, string(m.Params))
	}
	return m
}

// open loads a page from a file, which must ask for nothing else and raise no complaint.
func (b *tab) open(page string) {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), "report.html")
	if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
		b.t.Fatal(err)
	}
	b.loaded, b.requests, b.complaints = false, nil, nil
	b.call("Page.navigate", params{"url": "file://" + path}, nil)
	for !b.loaded || len(b.requests) == 0 {
		b.loaded = b.loaded && len(b.requests) > 0 // an earlier load is the blank page's
		b.next()
	}
	eval[bool](b, "true")
	if len(b.requests) != 1 || len(b.complaints) > 0 {
		b.t.Errorf("requests: %q\ncomplaints: %q", b.requests, b.complaints)
	}
}

// eval works even where the page's own scripts are off. In an expression, all(selector) lists
// elements, and shown(selector) those that are drawn.
func eval[T any](b *tab, expression string) T {
	b.t.Helper()
	const helpers = `const all = s => [...document.querySelectorAll(s)], shown = s => all(s).filter(e => e.checkVisibility() && e.getClientRects().length);`
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", params{"expression": "{" + helpers + expression + "}", "returnByValue": true}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// click uses the mouse, so it fails on what is covered or not drawn.
func (b *tab) click(selector string) {
	b.t.Helper()
	at := eval[[2]float64](b, `const e = shown('`+selector+`')[0]; e.scrollIntoView({block: "center"});
		const box = e.getBoundingClientRect(); [box.x + box.width/2, box.y + box.height/2]`)
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", params{"type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1}, nil)
	}
}

func (b *tab) resize(width int) {
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false}, nil)
}

func (b *tab) emulate(media, scheme string) {
	b.call("Emulation.setEmulatedMedia", params{"media": media, "features": []params{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
}

func (b *tab) disableScripts() {
	b.call("Emulation.setScriptExecutionDisabled", params{"value": true}, nil)
}
