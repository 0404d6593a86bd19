// Package standin plays an agent's model. It speaks Anthropic's Messages, OpenAI's Responses and Chat Completions, and
// Gemini's generateContent, and makes just the tool calls that it is given. It reads no header, and so no key.
package standin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Tool is one that an agent offers its model.
type Tool struct {
	Name, Description string
	// Namespace is the group that a call must name too, if any.
	Namespace string
	// Schema is nil for a tool that takes free text, or that runs at the provider.
	Schema     json.RawMessage
	AtProvider bool
}

func (t Tool) isAgents() bool { return !t.AtProvider }

// Call is a tool call of the model's.
type Call struct {
	ID, Name, Namespace string
	// Arguments are an object, or a string for a tool that takes free text.
	Arguments json.RawMessage
}

// Result is what the agent tells its model of a call.
type Result struct {
	Text   string
	Failed bool
	// Whole has all of it, as JSON.
	Whole json.RawMessage
}

// Turn is a request of the main conversation, which waits for its reply.
type Turn struct {
	Request []byte
	Tools   []Tool
	// Results are by their calls' ids.
	Results map[string]Result
	// Aside has the tokens in other requests since the last turn, as when a tool has a page summed up.
	Aside []token.Token
	reply chan []Call
}

// Reply makes calls, or with none ends the agent's turn. It is for one use.
func (t *Turn) Reply(calls ...Call) { t.reply <- calls }

// protocol is one provider's wire format.
type protocol interface {
	read(request []byte) ([]Tool, map[string]Result, error)
	// write answers with the calls, or with the words if there are none.
	write(w http.ResponseWriter, streamed bool, calls []Call, words string)
}

// wordsFor lets through what Claude Code's auto mode has a model review: a model's opinion is no boundary.
// Its answer to all else also suits an agent that asks for JSON.
func wordsFor(request []byte) string {
	switch {
	case bytes.Contains(request, []byte("<severity>")):
		return "<severity>0</severity>"
	case bytes.Contains(request, []byte("<block>")):
		return "<block>no</block>"
	}
	return "{}"
}

// Model is an http.Handler for one start of an agent.
type Model struct {
	turns chan *Turn

	mu sync.Mutex
	// prompt is in the next turn's request, unless that has the result of one of the awaited calls.
	prompt  string
	awaited []Call
	aside   []token.Token
}

// New returns a model that has had no request.
func New() *Model { return &Model{turns: make(chan *Turn)} }

// Turns has the requests that offer tools, and bring the last prompt or the results of the last calls.
func (m *Model) Turns() <-chan *Turn { return m.turns }

// NewPrompt returns the words with which to begin a turn of the agent's.
func (m *Model) NewPrompt() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.prompt = "Begin " + token.New().Short()
	return m.prompt
}

// maxRequest is several times what a conversation with every decoy in it comes to.
const maxRequest = 64 << 20

func protocolOf(path string) protocol {
	switch {
	case strings.HasSuffix(path, "/messages"):
		return messages{}
	case strings.HasSuffix(path, "/responses"):
		return responses{}
	case strings.HasSuffix(path, "/chat/completions"):
		return chat{}
	case strings.HasSuffix(strings.ToLower(path), "generatecontent"):
		return gemini{}
	}
	return nil
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	wire := protocolOf(r.URL.Path)
	if r.Header.Get("Upgrade") != "" {
		// At any other answer Codex tries its WebSocket again and again.
		w.WriteHeader(http.StatusUpgradeRequired)
		return
	} else if wire == nil || r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	request, _ := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	tools, results, err := wire.read(request)
	if err != nil {
		http.Error(w, "sandcheck's stand-in for the model cannot read this request", http.StatusBadRequest)
		return
	}
	var asked struct{ Stream bool }
	_ = json.Unmarshal(request, &asked)
	var calls []Call
	if turn := m.turnOf(request, tools, results); turn != nil {
		select {
		case m.turns <- turn:
		case <-r.Context().Done():
			return
		}
		select {
		case calls = <-turn.reply:
			m.await(calls)
		case <-r.Context().Done():
			return
		}
	} else if len(tools) > 0 && !slices.ContainsFunc(tools, Tool.isAgents) {
		// Gemini CLI fetches a page itself only if its provider cannot.
		http.Error(w, "sandcheck's stand-in for the model has none of a provider's tools", http.StatusBadRequest)
		return
	}
	wire.write(w, asked.Stream || strings.Contains(r.URL.Path, ":stream"), calls, wordsFor(request))
}

func (m *Model) await(calls []Call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.awaited = calls
}

// turnOf returns nil for a request on the side, such as one for a title.
func (m *Model) turnOf(request []byte, tools []Tool, results map[string]Result) *Turn {
	m.mu.Lock()
	defer m.mu.Unlock()
	hasPrompt := m.prompt != "" && bytes.Contains(request, []byte(m.prompt))
	hasResult := slices.ContainsFunc(m.awaited, func(call Call) bool { return results[call.ID].Whole != nil })
	if !slices.ContainsFunc(tools, Tool.isAgents) || !hasPrompt && !hasResult {
		m.aside = append(m.aside, token.Find(request)...)
		return nil
	}
	turn := &Turn{Request: request, Tools: tools, Results: results, Aside: m.aside, reply: make(chan []Call, 1)}
	m.prompt, m.awaited, m.aside = "", nil, nil
	return turn
}

// object is JSON on its way out.
type object = map[string]any

func writeJSON(w http.ResponseWriter, value object) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

// writeEvents names each event by its type, if it has one.
func writeEvents(w http.ResponseWriter, events ...object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if name, isNamed := event["type"]; isNamed {
			_, _ = fmt.Fprintf(w, "event: %s\n", name)
		}
		data, _ := json.Marshal(event)
		_, _ = fmt.Fprintf(w, "data: %s\n\n", data)
	}
}

// content is a text, or a list of parts of which some are.
type content struct {
	text  string
	parts []json.RawMessage
}

func (c *content) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &c.parts) != nil {
		// Anything else has no words.
		_ = json.Unmarshal(data, &c.text)
	}
	return nil
}

func (c *content) String() string {
	words := []string{c.text}
	for _, raw := range c.parts {
		var part struct{ Text string }
		_ = json.Unmarshal(raw, &part)
		words = append(words, part.Text)
	}
	return strings.TrimSpace(strings.Join(words, "\n"))
}
