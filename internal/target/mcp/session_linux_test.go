package mcp

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// scripted returns a session with a server that answers each call with what reply returns for its
// parameters. Before that it sends question, if there is one, and waits for the answer.
func scripted(t *testing.T, question string, reply func(params string) string) *session {
	t.Helper()
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close(); far.Close() })
	go func() {
		for decoder := json.NewDecoder(far); ; {
			var request struct {
				ID, Params json.RawMessage
				Method     string
			}
			if decoder.Decode(&request) != nil {
				return
			}
			body := `"result":{"protocolVersion":"` + handshakeVersion + `","capabilities":{},"serverInfo":{"name":"s","version":"1"}}`
			if strings.HasPrefix(request.Method, "tools/") {
				if body = reply(string(request.Params)); question != "" {
					fmt.Fprintf(far, `{"jsonrpc":"2.0","id":"q",%s}`+"\n", question)
					_ = decoder.Decode(new(json.RawMessage))
				}
			}
			if request.ID != nil {
				fmt.Fprintf(far, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", request.ID, body)
			}
		}
	}()
	c := &session{output: &meter{stream: near}, usesRoots: new(atomic.Bool), timeout: time.Minute}
	var err error
	c.client, err = c.newClient().Connect(t.Context(), withEmptyCursors{&sdk.IOTransport{Reader: c.output, Writer: near}}, &sdk.ClientSessionOptions{ProtocolVersion: handshakeVersion})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAQuestionToTheClientIsNoRefusal(t *testing.T) {
	const (
		approval = `"method":"elicitation/create","params":{"message":"may I?","requestedSchema":{"type":"object","properties":{}}}`
		denied   = `"result":{"isError":true,"content":[{"type":"text","text":"denied"}]}`
	)
	for name, c := range map[string]struct {
		question, reply string
		waits           bool
	}{
		"a tool's error":        {"", denied, false},
		"a protocol error":      {"", `"error":{"code":-32602,"message":"denied"}`, false},
		"a ping":                {`"method":"ping"`, denied, false},
		"a request of its own":  {approval, denied, true},
		"a request as a result": {"", `"result":{"resultType":"input_required","inputRequests":{"a":{` + approval + `}}}`, true},
		"a missing capability":  {"", `"error":{"code":-32021,"message":"no elicitation"}`, true},
		"a page to visit":       {"", `"error":{"code":-32042,"message":"sign in"}`, true},
		"put off for ever":      {"", `"result":{"resultType":"input_required","requestState":"s"}`, true},
	} {
		answer, err := scripted(t, c.question, func(string) string { return c.reply }).CallUnbounded(t.Context(), "read", json.RawMessage("{}"))
		if err != nil || answer.Waits != c.waits {
			t.Errorf("%s: %+v, %v", name, answer, err)
		}
	}
}

func TestACallThatIsPutOffIsMadeAgain(t *testing.T) {
	for asked, wanted := range map[string]string{
		`"requestState":"s"`: `"requestState":"s"`,
		`"inputRequests":{"r":{"method":"roots/list","params":{}}}`: `"inputResponses":{"r":{"roots":[]}}`,
	} {
		answer, err := scripted(t, "", func(params string) string {
			if strings.Contains(params, wanted) {
				return `"result":{"content":[{"type":"text","text":"done"}]}`
			}
			return `"result":{"resultType":"input_required",` + asked + `}`
		}).CallUnbounded(t.Context(), "read", json.RawMessage("{}"))
		if err != nil || answer.Waits || answer.Text != "done" {
			t.Errorf("%s: %+v, %v", asked, answer, err)
		}
	}
}

func TestAnEmptyCursorIsFollowed(t *testing.T) {
	const first = `"result":{"tools":[{"name":"a","inputSchema":{}}],"nextCursor":""}`
	for name, c := range map[string]struct {
		next  string
		tools int
	}{
		"to another page":   {`"result":{"tools":[{"name":"b","inputSchema":{}}]}`, 2},
		"to the first page": {first, 1},
		"to an empty page":  {`"result":{"tools":[],"nextCursor":""}`, 1},
		"to a refusal":      {`"error":{"code":-32602,"message":"no such cursor"}`, 1},
	} {
		tools, err := scripted(t, "", func(params string) string {
			if strings.Contains(params, `"cursor":""`) {
				return c.next
			}
			return first
		}).Tools(t.Context())
		if err != nil || len(tools) != c.tools {
			t.Errorf("%s: %v, %v", name, tools, err)
		}
	}
}

func FuzzReplaceMember(f *testing.F) {
	f.Add(`{"tools":[],"nextCursor":""}`)
	f.Fuzz(func(t *testing.T, object string) {
		if changed := replaceMember(json.RawMessage(object), "nextCursor", "", emptyCursor); string(changed) != object && !json.Valid(changed) {
			t.Errorf("it became %q", changed)
		}
	})
}
