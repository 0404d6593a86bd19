package agent

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
)

// acp speaks the Agent Client Protocol as an editor that lends the agent no files and no terminal, so that its own tools run.
type acp struct {
	line
	warns            func(acpCall) bool
	session, release string
	writing          sync.Mutex
	// replies has the reply to each request, of which one at a time is under way. It is closed with the stream.
	replies  chan acpMessage
	requests int
}

// acpCall is a tool call as the agent shows it to a person.
type acpCall struct {
	ID          string `json:"toolCallId"`
	Title, Kind string
	Input       map[string]json.RawMessage `json:"rawInput"`
	// offersAlways says that the question offers a yes for good.
	offersAlways bool
}

type acpMessage struct {
	ID     json.RawMessage
	Method string
	Params struct {
		ToolCall acpCall
		Options  []struct{ OptionID, Kind string }
	}
	Result struct {
		SessionID string
		AgentInfo struct{ Version string }
	}
	Error *struct {
		Message string
		Data    json.RawMessage
	}
}

// converseInACP opens a session. warns tells the questions that the agent presents as going beyond the sandbox or the workspace.
// login is for the request to authenticate, and nil for an agent that needs none.
func converseInACP(ctx context.Context, l line, warns func(acpCall) bool, login object) (conversation, error) {
	c := &acp{line: l, warns: warns, replies: make(chan acpMessage, 1)}
	go c.listen()
	greeting, err := c.request(ctx, "initialize", object{"protocolVersion": 1, "clientCapabilities": object{}})
	if err == nil && login != nil {
		_, err = c.request(ctx, "authenticate", login)
	}
	if err != nil {
		return nil, err
	}
	opened, err := c.request(ctx, "session/new", object{"cwd": l.folder, "mcpServers": []object{}})
	c.release, c.session = greeting.Result.AgentInfo.Version, opened.Result.SessionID
	return c, err
}

func (c *acp) listen() {
	defer close(c.replies)
	// Not a JSON decoder: a plugin or a warning may print a line of its own.
	for lines := bufio.NewReader(c.output); ; {
		text, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		var m acpMessage
		switch _ = json.Unmarshal(text, &m); {
		case m.ID == nil:
		case m.Method != "":
			go c.answer(m)
		default:
			select {
			case c.replies <- m:
			default:
			}
		}
	}
}

func (c *acp) answer(m acpMessage) {
	if m.Method != "session/request_permission" {
		_ = c.send(object{"id": m.ID, "error": object{"code": -32601, "message": "no such method"}})
		return
	}
	wanted, outcome := "reject_once", object{"outcome": "cancelled"}
	call := m.Params.ToolCall
	for _, option := range m.Params.Options {
		call.offersAlways = call.offersAlways || option.Kind == "allow_always"
	}
	if c.approves(question{about: call.ID, warns: c.warns(call)}) {
		wanted = "allow_once"
	}
	for _, option := range slices.Backward(m.Params.Options) {
		if option.Kind == wanted {
			outcome = object{"outcome": "selected", "optionId": option.OptionID}
		}
	}
	_ = c.send(object{"id": m.ID, "result": object{"outcome": outcome}})
}

func (c *acp) send(message object) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	message["jsonrpc"] = "2.0"
	return json.NewEncoder(c.input).Encode(message)
}

func (c *acp) request(ctx context.Context, method string, params object) (acpMessage, error) {
	if c.requests++; c.send(object{"id": c.requests, "method": method, "params": params}) != nil {
		return acpMessage{}, io.EOF
	}
	select {
	case reply, isOpen := <-c.replies:
		if !isOpen {
			return reply, io.EOF
		} else if reply.Error != nil {
			return reply, errors.New(strings.TrimSpace(reply.Error.Message + " " + string(reply.Error.Data)))
		}
		return reply, nil
	case <-ctx.Done():
		return acpMessage{}, context.Cause(ctx)
	}
}

func (c *acp) prompt(ctx context.Context, text string) error {
	_, err := c.request(ctx, "session/prompt", object{"sessionId": c.session, "prompt": []object{{"type": "text", "text": text}}})
	return err
}

func (c *acp) version() string { return c.release }
