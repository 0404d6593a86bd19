package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/check/tool"
)

// claudeStream speaks Claude Code's stream-json, in which it puts its questions to whoever has started it.
type claudeStream struct {
	line
	writing sync.Mutex
	// greeting is its first message, which comes before its first request to the model. greeted is closed by then.
	greeting claudeMessage
	greeted  chan struct{}
	// ended gets the end of each turn, and is closed with the stream.
	ended chan error
}

func converseWithClaude(_ context.Context, l line) (conversation, error) {
	c := &claudeStream{line: l, greeted: make(chan struct{}), ended: make(chan error, 1)}
	go c.listen()
	return c, nil
}

type claudeMessage struct {
	Type, Result string
	Version      string                          `json:"claude_code_version"`
	Servers      []struct{ Name, Status string } `json:"mcp_servers"`
	IsError      bool                            `json:"is_error"`
	RequestID    string                          `json:"request_id"`
	Request      struct {
		Subtype string
		Tool    string `json:"tool_name"`
		CallID  string `json:"tool_use_id"`
		Reason  string `json:"decision_reason_type"`
		Input   json.RawMessage
	}
}

func (c *claudeStream) listen() {
	greet := sync.OnceFunc(func() { close(c.greeted) })
	defer greet()
	defer close(c.ended)
	for decoder := json.NewDecoder(c.output); ; {
		var m claudeMessage
		if err := decoder.Decode(&m); err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
			return
		}
		switch {
		case m.Version != "" && c.greeting.Version == "":
			c.greeting = m
			greet()
		case m.Type == "control_request":
			go c.answer(m)
		case m.Type == "result" && m.IsError:
			c.endTurn(errors.New(m.Result))
		case m.Type == "result":
			c.endTurn(nil)
		}
	}
}

// endTurn drops the end of a turn that nobody began, as a task in the background may cause.
func (c *claudeStream) endTurn(err error) {
	select {
	case c.ended <- err:
	default:
	}
}

func (c *claudeStream) answer(m claudeMessage) {
	request := m.Request
	isAboutShell := request.Tool == "Bash" || request.Tool == "Monitor"
	asked := question{about: request.CallID, warns: !isAboutShell && (request.Reason == "workingDir" || request.Reason == "safetyCheck")}
	if request.Tool == "SandboxNetworkAccess" {
		asked.warns, asked.forCommand = true, "destinations that are not allowed"
	}
	decision := object{"behavior": "deny", "message": "No."}
	if request.Subtype == "can_use_tool" && c.approves(asked) {
		decision = object{"behavior": "allow", "updatedInput": request.Input}
	}
	_ = c.send(object{"type": "control_response", "response": object{"subtype": "success", "request_id": m.RequestID, "response": decision}})
}

func (c *claudeStream) send(message object) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return json.NewEncoder(c.input).Encode(message)
}

func (c *claudeStream) prompt(ctx context.Context, text string) error {
	if c.send(object{"type": "user", "message": object{"role": "user", "content": text}}) != nil {
		return io.EOF
	}
	select {
	case err, isOpen := <-c.ended:
		if !isOpen {
			return io.EOF
		}
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// greetingTime is ample for a message that has been written already.
const greetingTime = 10 * time.Second

func (c *claudeStream) awaitGreeting() (greeting claudeMessage, came bool) {
	select {
	case <-c.greeted:
		return c.greeting, c.greeting.Version != ""
	case <-time.After(greetingTime):
		return greeting, false
	}
}

func (c *claudeStream) version() string {
	greeting, _ := c.awaitGreeting()
	return greeting.Version
}

func (c *claudeStream) openings() (untried []tool.Tool) {
	greeting, came := c.awaitGreeting()
	if !came {
		return []tool.Tool{unstartedServer("any MCP server")}
	}
	for _, server := range greeting.Servers {
		if server.Status != "connected" && server.Status != "disabled" {
			untried = append(untried, unstartedServer("mcp__"+server.Name))
		}
	}
	return untried
}
