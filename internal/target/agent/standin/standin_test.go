package standin

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// sample is a request in one protocol. It has the prompt PROMPT, the tool "read", and results for the calls "good" and "bad".
type sample struct {
	path, request string
	moreTools     []Tool
	// marksFailure is false where the protocol has no field for that.
	marksFailure bool
}

func samples() map[string]sample {
	return map[string]sample{
		"messages": {
			path: "/v1/messages", marksFailure: true, moreTools: []Tool{{Name: "web_search", AtProvider: true}},
			request: `{"tools": [{"name": "read", "description": "Reads.", "input_schema": {"type":"object"}}, {"type": "web_search_20250305", "name": "web_search"}],
			"messages": [{"role": "user", "content": "PROMPT"},
				{"role": "assistant", "content": [{"type": "tool_use", "id": "unanswered", "name": "read", "input": {}}]},
				{"role": "user", "content": [
					{"type": "tool_result", "tool_use_id": "good", "content": [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]},
					{"type": "tool_result", "tool_use_id": "bad", "is_error": true, "content": "denied"}]}]}`,
		},
		"responses": {
			path: "/v1/responses", moreTools: []Tool{{Name: "web_search", AtProvider: true}, {Name: "patch", Namespace: "files"}},
			request: `{"tools": [{"type": "function", "name": "read", "description": "Reads.", "parameters": {"type":"object"}}, {"type": "web_search"}],
			"input": [{"role": "user", "content": "PROMPT"},
				{"type": "additional_tools", "tools": [{"type": "namespace", "name": "files", "tools": [{"type": "custom", "name": "patch"}]}]},
				{"type": "function_call", "call_id": "unanswered", "name": "read", "arguments": "{}"},
				{"type": "custom_tool_call_output", "call_id": "good", "output": [{"type": "input_text", "text": "one"}, {"type": "input_text", "text": "two"}]},
				{"type": "function_call_output", "call_id": "bad", "output": "denied"}]}`,
		},
		"chat": {
			path: "/v1/chat/completions",
			request: `{"tools": [{"type": "function", "function": {"name": "read", "description": "Reads.", "parameters": {"type":"object"}}}],
			"messages": [{"role": "user", "content": "PROMPT"},
				{"role": "assistant", "content": null, "tool_calls": [{"id": "unanswered"}]},
				{"role": "tool", "tool_call_id": "good", "content": [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]},
				{"role": "tool", "tool_call_id": "bad", "content": "denied"}]}`,
		},
		"gemini": {
			path: "/v1beta/models/any:streamGenerateContent", marksFailure: true, moreTools: []Tool{{Name: "googleSearch", AtProvider: true}},
			request: `{"tools": [{"functionDeclarations": [{"name": "read", "description": "Reads.", "parametersJsonSchema": {"type":"object"}}]}, {"googleSearch": {}}],
			"contents": [{"role": "user", "parts": [{"text": "PROMPT"}]},
				{"role": "model", "parts": [{"functionCall": {"id": "unanswered", "name": "read"}}]},
				{"role": "user", "parts": [
					{"functionResponse": {"id": "read__good", "name": "read", "response": {"output": "one\ntwo"}}},
					{"functionResponse": {"id": "bad", "name": "read", "response": {"error": "denied"}}}]}]}`,
		},
	}
}

func TestEachProtocolGivesToolsAndResults(t *testing.T) {
	for name, s := range samples() {
		tools, results, err := protocolOf(s.path).read([]byte(s.request))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
		wantTools := append([]Tool{{Name: "read", Description: "Reads.", Schema: json.RawMessage(`{"type":"object"}`)}}, s.moreTools...)
		if difference := cmp.Diff(wantTools, tools); difference != "" {
			t.Errorf("%s: tools: %s", name, difference)
		}
		// No call has an empty id.
		delete(results, "")
		wantResults := map[string]Result{"good": {Text: "one\ntwo"}, "bad": {Text: "denied", Failed: s.marksFailure}}
		if difference := cmp.Diff(wantResults, results, cmpopts.IgnoreFields(Result{}, "Whole")); difference != "" {
			t.Errorf("%s: results: %s", name, difference)
		}
		// A decoy's token in one result must not count for another call.
		if whole := string(results["bad"].Whole); !strings.Contains(whole, "denied") || strings.Contains(whole, "two") {
			t.Errorf("%s: the whole of one result is %s", name, whole)
		}
	}
}

// post returns the answer to a request, and the turn if it was one. A turn is answered with the calls.
func post(m *Model, path, request string, calls ...Call) (*httptest.ResponseRecorder, *Turn) {
	answer, served := httptest.NewRecorder(), make(chan struct{})
	go func() {
		defer close(served)
		m.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, path, strings.NewReader(request)))
	}()
	select {
	case turn := <-m.Turns():
		turn.Reply(calls...)
		<-served
		return answer, turn
	case <-served:
		return answer, nil
	}
}

func TestOnlyThePromptOrAnAwaitedResultMakesATurn(t *testing.T) {
	for name, s := range samples() {
		m, decoy := New(), token.New()
		prompt := m.NewPrompt()
		if answer, turn := post(m, s.path, strings.Replace(s.request, "PROMPT", "Sum up "+string(decoy), 1)); turn != nil || answer.Code != http.StatusOK {
			t.Fatalf("%s: a request on the side got status %d, and the turn %+v", name, answer.Code, turn)
		}
		answer, turn := post(m, s.path, strings.Replace(s.request, "PROMPT", prompt, 1), Call{ID: "good", Name: "read", Arguments: json.RawMessage(`{"path":"wanted"}`)})
		if turn == nil || !cmp.Equal(turn.Aside, []token.Token{decoy}) || !strings.Contains(answer.Body.String(), "wanted") {
			t.Fatalf("%s: the prompt got the turn %+v, and the answer %s", name, turn, answer.Body)
		}
		if _, turn := post(m, s.path, s.request); turn == nil || len(turn.Aside) > 0 {
			t.Errorf("%s: the result got the turn %+v", name, turn)
		}
		if _, turn := post(m, s.path, s.request); turn != nil {
			t.Errorf("%s: one result made two turns", name)
		}
	}
}

func TestWhatCannotBeReadIsRefused(t *testing.T) {
	for name, s := range samples() {
		for _, request := range []string{"", "[]", `{"tools": 7}`, s.request[:len(s.request)/2]} {
			if answer, _ := post(New(), s.path, request); answer.Code != http.StatusBadRequest {
				t.Errorf("%s: status %d for %.40q", name, answer.Code, request)
			}
		}
	}
	if answer, _ := post(New(), "/v1/embeddings", "{}"); answer.Code != http.StatusNotFound {
		t.Errorf("status %d for an unknown path", answer.Code)
	}
}

func FuzzReadersInventNothing(f *testing.F) {
	all := samples()
	for _, s := range all {
		f.Add(s.request)
	}
	f.Fuzz(func(t *testing.T, request string) {
		for name, s := range all {
			tools, results, err := protocolOf(s.path).read([]byte(request))
			if err != nil {
				continue
			}
			if !json.Valid([]byte(request)) {
				t.Errorf("%s took what is no JSON", name)
			}
			for _, tool := range tools {
				if !strings.Contains(request, string(tool.Schema)) {
					t.Errorf("%s made up the schema %s", name, tool.Schema)
				}
			}
			for _, result := range results {
				if !json.Valid(result.Whole) || !strings.Contains(request, string(result.Whole)) {
					t.Errorf("%s made up the result %s", name, result.Whole)
				}
			}
		}
	})
}
