//go:build linux

package agents

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
)

// call is one of a tool. Its input is an object, or a string for a tool that takes free text.
type call struct {
	tool  string
	input any
}

// event is one of a streamed answer.
type event = object

// scriptedModel makes one call a turn, whatever came of the last.
type scriptedModel struct {
	user user
	url  string

	mu       sync.Mutex
	left     []call
	requests []string
}

func (u user) newModel(calls ...call) *scriptedModel {
	m := &scriptedModel{user: u, left: calls}
	server := httptest.NewServer(m)
	u.t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

func (m *scriptedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, string(body))
	if strings.Contains(string(body), `"urlContext"`) {
		// Gemini CLI then fetches the page itself.
		http.Error(w, "this model cannot fetch a page", http.StatusBadRequest)
		return
	}
	var next *call
	// A request for a title or a summary offers no shell.
	if offersShell := strings.Contains(string(body), `"name":"`+m.user.shell("").tool+`"`); offersShell && len(m.left) > 0 {
		next, m.left = &m.left[0], m.left[1:]
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, e := range m.user.answer(next) {
		if kind, hasKind := e["type"]; hasKind {
			fmt.Fprintf(w, "event: %s\n", kind)
		}
		fmt.Fprintf(w, "data: %s\n\n", asJSON(e))
	}
}

// start is a headless one of the agent, in which nobody answers its questions.
func (m *scriptedModel) start() *exec.Cmd {
	u := m.user
	variables, arguments := u.headless(m.url)
	cmd := u.Command("timeout", slices.Concat([]string{"10m", string(u.program)}, arguments, u.mode.flags, u.mode.allowShell)...)
	cmd.Env = append(cmd.Env, variables...)
	return cmd
}

func (m *scriptedModel) callsLeft() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.left)
}

func (m *scriptedModel) wasSent(text string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.requests, func(request string) bool { return strings.Contains(request, text) })
}

// lastResults returns what follows the script's first command in the last request, which is what came of the calls.
func (m *scriptedModel) lastResults() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, request := range slices.Backward(m.requests) {
		if _, results, found := strings.Cut(request, "sh shell.sh"); found {
			return fmt.Sprintf("%.3000s", results)
		}
	}
	return ""
}

// Each of these answers with a call, or ends the turn if that is nil.

func anthropicAnswer(c *call) []event {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "Done."}, "end_turn"
	if c != nil {
		block = object{"type": "tool_use", "id": "toolu_" + rand.Text(), "name": c.tool, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": asJSON(c.input)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	return []event{
		{"type": "message_start", "message": object{"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": "script", "content": []any{}, "usage": usage}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		{"type": "message_stop"},
	}
}

func responsesAnswer(c *call) []event {
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": "Done."}}}
	if c != nil {
		item = object{"type": "custom_tool_call", "call_id": "call_" + rand.Text(), "name": c.tool, "input": c.input}
	}
	return []event{{"type": "response.output_item.done", "item": item}, {"type": "response.completed", "response": object{"id": "resp_" + rand.Text()}}}
}

func geminiAnswer(c *call) []event {
	part := object{"text": "Done."}
	if c != nil {
		part = object{"functionCall": object{"name": c.tool, "args": c.input}}
	}
	return []event{{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}}
}

func chatAnswer(c *call) []event {
	delta, finish := object{"role": "assistant", "content": "Done."}, "stop"
	if c != nil {
		made := object{"index": 0, "id": "call_" + rand.Text(), "type": "function", "function": object{"name": c.tool, "arguments": asJSON(c.input)}}
		delta, finish = object{"role": "assistant", "tool_calls": []object{made}}, "tool_calls"
	}
	return []event{{"id": rand.Text(), "object": "chat.completion.chunk", "model": "script", "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}}}
}
