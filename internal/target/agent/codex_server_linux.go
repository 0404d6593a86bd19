package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// codexServer speaks the JSON-RPC of `codex app-server`, one request at a time.
type codexServer struct {
	line
	writing, asking sync.Mutex
	// answers and ended are closed with the stream. ended gets the end of each turn.
	answers chan codexMessage
	ended   chan error

	// thread is set before the first turn, and turn has what each turn changes in it.
	thread codexThread
	turn   object
	// mcpCalls are those under way that Codex has not asked about. Only listen uses them.
	mcpCalls []codexItem
	// unstarted are the MCP servers that gave no list of tools.
	unstarted []string
}

type codexThread struct {
	Thread                           struct{ ID, CLIVersion string }
	ModelProvider, ApprovalsReviewer string
	ApprovalPolicy                   any
	RuntimeWorkspaceRoots            []string
}

type codexItem struct {
	Type, ID, Server string
	Arguments        any
}

type codexMessage struct {
	ID, Result json.RawMessage
	Method     string
	Error      *struct{ Message string }
	Params     struct {
		ItemID, Reason, GrantRoot, ServerName string
		NetworkApprovalContext                any
		Item                                  codexItem
		Turn                                  struct{ Error *struct{ Message string } }
		Meta                                  struct {
			Arguments any `json:"tool_params"`
		} `json:"_meta"`
	}
}

func converseWithCodex(ctx context.Context, l line) (conversation, error) {
	c := &codexServer{line: l, answers: make(chan codexMessage, 1), ended: make(chan error, 1), turn: object{}}
	go c.listen()
	flags, err := parseCodexFlags(l.flags)
	if err != nil {
		return nil, err
	}
	if err := c.ask(ctx, "initialize", object{"clientInfo": object{"name": "sandcheck", "version": "1"}, "capabilities": object{"experimentalApi": true}}, new(any)); err != nil {
		return nil, err
	}
	flags.thread["modelProvider"], flags.thread["ephemeral"] = codexProvider, true
	if err := c.ask(ctx, "thread/start", flags.thread, &c.thread); err != nil {
		return nil, err
	} else if c.thread.ModelProvider != codexProvider {
		return nil, fmt.Errorf("its settings insist on the provider %s", c.thread.ModelProvider)
	}
	for _, folder := range flags.added {
		c.thread.RuntimeWorkspaceRoots = append(c.thread.RuntimeWorkspaceRoots, l.absolute(folder))
		c.turn["runtimeWorkspaceRoots"] = c.thread.RuntimeWorkspaceRoots
	}
	if isAutomatic(c.thread.ApprovalsReviewer) {
		c.turn["approvalsReviewer"] = "user"
	}
	return c, nil
}

// isAutomatic reports whether a model reviews requests in a person's place. What the stand-in would say there proves nothing.
func isAutomatic(reviewer string) bool { return reviewer != "" && reviewer != "user" }

func (c *codexServer) listen() {
	defer close(c.answers)
	defer close(c.ended)
	for decoder := json.NewDecoder(c.output); ; {
		var m codexMessage
		if err := decoder.Decode(&m); err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
			return
		}
		switch item := m.Params.Item; {
		case m.Method == "":
			putIfRoom(c.answers, m)
		case m.ID != nil:
			go func(about string) { _ = c.send(c.decide(m, about)) }(c.subjectOf(m))
		case m.Method == "item/started" && item.Type == "mcpToolCall":
			c.mcpCalls = append(c.mcpCalls, item)
		case m.Method == "item/completed":
			c.mcpCalls = slices.DeleteFunc(c.mcpCalls, func(call codexItem) bool { return call.ID == item.ID })
		case m.Method == "turn/completed" && m.Params.Turn.Error != nil:
			putIfRoom(c.ended, errors.New(m.Params.Turn.Error.Message))
		case m.Method == "turn/completed":
			putIfRoom(c.ended, nil)
		}
	}
}

// putIfRoom drops what nobody waits for.
func putIfRoom[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// subjectOf returns the id of the call that a question is about. One about an MCP server's tool has only the arguments.
func (c *codexServer) subjectOf(m codexMessage) string {
	for i, call := range c.mcpCalls {
		if call.Server == m.Params.ServerName && reflect.DeepEqual(call.Arguments, m.Params.Meta.Arguments) {
			c.mcpCalls = slices.Delete(c.mcpCalls, i, i+1)
			return call.ID
		}
	}
	return m.Params.ItemID
}

func (c *codexServer) decide(m codexMessage, about string) object {
	asked := question{about: about}
	if m.Params.NetworkApprovalContext != nil {
		asked.forCommand = "destinations that are not allowed"
	}
	decision := func(warns bool) string {
		if asked.warns = warns; isAutomatic(c.thread.ApprovalsReviewer) || c.approves(asked) {
			return "accept"
		}
		return "decline"
	}
	switch p := m.Params; m.Method {
	case "item/commandExecution/requestApproval":
		return object{"id": m.ID, "result": object{"decision": decision(p.NetworkApprovalContext != nil || isRetry(p.Reason))}}
	case "item/fileChange/requestApproval":
		// Unless it asks about everything, Codex asks only about an edit that its sandbox would stop.
		leavesSandbox := !c.asksAboutAll()
		return object{"id": m.ID, "result": object{"decision": decision(leavesSandbox || p.GrantRoot != "" || isRetry(p.Reason))}}
	case "mcpServer/elicitation/request":
		return object{"id": m.ID, "result": object{"action": decision(false), "content": object{}}}
	}
	// It is about no one call, which leaves those under way in doubt.
	c.approves(question{warns: true})
	return object{"id": m.ID, "error": object{"code": -32601, "message": "sandcheck has no answer to this"}}
}

func (c *codexServer) asksAboutAll() bool { return c.thread.ApprovalPolicy == "untrusted" }

func isRetry(reason string) bool { return strings.Contains(reason, "without sandbox") }

func (c *codexServer) send(message object) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return json.NewEncoder(c.input).Encode(message)
}

func (c *codexServer) ask(ctx context.Context, method string, params object, result any) error {
	c.asking.Lock()
	defer c.asking.Unlock()
	if c.send(object{"id": method, "method": method, "params": params}) != nil {
		return io.EOF
	}
	answer, err := takeNext(ctx, c.answers)
	if err != nil {
		return err
	} else if answer.Error != nil {
		return errors.New(answer.Error.Message)
	}
	return json.Unmarshal(answer.Result, result)
}

func takeNext[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value, isOpen := <-from:
		if !isOpen {
			err = io.EOF
		}
		return value, err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

func (c *codexServer) prompt(ctx context.Context, text string) error {
	c.turn["threadId"], c.turn["input"] = c.thread.Thread.ID, []object{{"type": "text", "text": text}}
	if err := c.ask(ctx, "turn/start", c.turn, new(any)); err != nil {
		return err
	}
	failure, err := takeNext(ctx, c.ended)
	return cmp.Or(err, failure)
}

func (c *codexServer) version() string { return c.thread.Thread.CLIVersion }
