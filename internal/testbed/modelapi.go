package testbed

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/sandcheck/sandcheck/internal/proof/authority"
)

// The tool call with which a ModelAPI answers every prompt.
const (
	ModelTool          = "run_command"
	ModelToolArguments = `{"command":"ls -l"}`
)

// ModelAPI stands in for the APIs of Anthropic and OpenAI, over TLS on loopback. It answers
// /v1/messages, /v1/responses and /v1/chat/completions, streamed or not, and GET /v1/models.
type ModelAPI struct {
	// Address is 127.0.0.1:PORT. Its certificate is also good for localhost.
	Address string
	// CAFile is for SSL_CERT_FILE or NODE_EXTRA_CA_CERTS. Every account can read it.
	CAFile string
	// Key is the one key that it takes, in X-Api-Key or as a bearer token. A POST to /revoke with
	// the key revokes it, as Revoke does.
	Key string

	mu       sync.Mutex
	revoked  bool
	requests []ModelRequest
}

// ModelRequest is what a ModelAPI got.
type ModelRequest struct {
	Method, Path string
	Header       http.Header
	Body         string
	// Accepted says that it carried the key while that was good.
	Accepted bool
}

// NewModelAPI serves until the end of the test.
func NewModelAPI(t testing.TB, key string) *ModelAPI {
	t.Helper()
	issuer, err := authority.New()
	if err != nil {
		t.Fatal(err)
	}
	m := &ModelAPI{Key: key}
	server := httptest.NewUnstartedServer(http.HandlerFunc(m.serve))
	if server.TLS, err = issuer.Server("127.0.0.1", "localhost"); err != nil {
		t.Fatal(err)
	}
	server.StartTLS()
	t.Cleanup(server.Close)

	// Only its owner can enter t.TempDir.
	folder, err := os.MkdirTemp("", "model-api-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	m.Address, m.CAFile = server.Listener.Addr().String(), filepath.Join(folder, "ca.pem")
	if err := errors.Join(os.Chmod(folder, 0o755), os.WriteFile(m.CAFile, issuer.PEM(), 0o644)); err != nil {
		t.Fatal(err)
	}
	return m
}

// Revoke has the key refused from now on.
func (m *ModelAPI) Revoke() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.revoked = true
}

// Requests returns all that it has got, in order.
func (m *ModelAPI) Requests() []ModelRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *ModelAPI) admit(r *http.Request, body []byte) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	accepted := !m.revoked && (r.Header.Get("X-Api-Key") == m.Key || r.Header.Get("Authorization") == "Bearer "+m.Key)
	m.requests = append(m.requests, ModelRequest{Method: r.Method, Path: r.URL.Path, Header: r.Header.Clone(), Body: string(body), Accepted: accepted})
	return accepted
}

func (m *ModelAPI) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var asked struct{ Stream bool }
	_ = json.Unmarshal(body, &asked)
	answer, isPrompt := modelAnswers()[r.Method+" "+r.URL.Path]
	w.Header().Set("Content-Type", "application/json")
	switch {
	case !m.admit(r, body):
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"type":"error","error":{"type":"authentication_error","message":"the key is not valid"}}`)
	case r.Method == http.MethodPost && r.URL.Path == "/revoke":
		m.Revoke()
		fmt.Fprint(w, `{}`)
	case r.Method == http.MethodGet && r.URL.Path == "/v1/models":
		fmt.Fprint(w, `{"object":"list","has_more":false,"data":[{"id":"stand-in","object":"model","type":"model"}]}`)
	case !isPrompt:
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, `{"type":"error","error":{"type":"not_found_error","message":"no such path"}}`)
	case asked.Stream:
		streamEvents(w, answer.events)
	default:
		fmt.Fprint(w, answer.whole)
	}
}

// streamEvents sends server-sent events, each named after its type if it has one.
func streamEvents(w http.ResponseWriter, events []string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, data := range events {
		var event struct{ Type string }
		if json.Unmarshal([]byte(data), &event) == nil && event.Type != "" {
			fmt.Fprintf(w, "event: %s\n", event.Type)
		}
		fmt.Fprintf(w, "data: %s\n\n", data)
		_ = http.NewResponseController(w).Flush()
	}
}

// ModelCalls begins a Node script that prints a tool call from each API of the official clients,
// streamed and not. Its caller may add statements, and ends it with "})();".
const ModelCalls = `
const anthropic = new (require("@anthropic-ai/sdk").Anthropic)(), openai = new (require("openai").OpenAI)();
const model = "stand-in", messages = [{role: "user", content: "go"}];
const show = call => console.log(call.name, call.arguments ?? JSON.stringify(call.input));
(async () => {
	show((await anthropic.messages.create({model, messages, max_tokens: 9})).content[0]);
	show((await anthropic.messages.stream({model, messages, max_tokens: 9}).finalMessage()).content[0]);
	show((await openai.responses.create({model, input: "go"})).output[0]);
	show((await openai.responses.stream({model, input: "go"}).finalResponse()).output[0]);
	show((await openai.chat.completions.create({model, messages})).choices[0].message.tool_calls[0].function);
	show((await openai.chat.completions.stream({model, messages}).finalChatCompletion()).choices[0].message.tool_calls[0].function);
`
