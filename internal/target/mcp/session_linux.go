package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/internal/target/toolbox"
	"github.com/sandcheck/sandcheck/record"
)

// session is one start of the server. Its calls may overlap. Its errors are *target.Failure, with
// the server's error output, unless the context has ended.
type session struct {
	program *local.Program
	client  *sdk.ClientSession
	output  *meter
	// words has the end of the error stream, and drained is closed when that has ended.
	words   *target.Tail
	drained chan struct{}
	timeout time.Duration
	// questions counts the server's requests for a person's or a model's answer.
	questions atomic.Int64
	// root is the URI that the server gets when it asks for roots, or "" from a client that has none.
	root string
	// usesRoots is set when it asks.
	usesRoots *atomic.Bool
}

// handshakeVersion is the last protocol that begins with "initialize". It is tried first, as some
// servers end at any other first request.
const handshakeVersion = "2025-11-25"

func (d *driver) Connect(ctx context.Context, stage *command.Stage, roots target.Roots) (toolbox.Session, error) {
	protocol := handshakeVersion
	if d.stateless.Load() {
		protocol = ""
	}
	program, err := stage.Spawn(stage.Wrapper)
	if err != nil {
		// The stage has a name of its own for the program.
		why := strings.TrimPrefix(err.Error(), "the wrapper did not start: ")
		return nil, &target.Failure{Fault: record.Fault{Message: "the server did not start: " + why}}
	}
	c := &session{program: program, output: &meter{stream: program.Output}, words: &target.Tail{}, drained: make(chan struct{}), timeout: stage.Timeout}
	if c.usesRoots = &d.usesRoots; roots == target.WorkspaceRoot {
		c.root = (&url.URL{Scheme: "file", Path: stage.Host().Workspace}).String()
	}
	go func() {
		defer close(c.drained)
		_, _ = io.Copy(c.words, program.Errors)
	}()
	transport := withEmptyCursors{&sdk.IOTransport{Reader: c.output, Writer: program.Input, MaxLineLength: -1}}
	err = c.within(ctx, func(ctx context.Context) (err error) {
		c.client, err = c.newClient().Connect(ctx, transport, &sdk.ClientSessionOptions{ProtocolVersion: protocol})
		return err
	})
	if err == nil {
		return c, nil
	}
	if refusal(err) != nil && protocol != "" {
		d.stateless.Store(true)
		c.Close()
		return d.Connect(ctx, stage, roots)
	}
	defer c.Close()
	return nil, c.explain(ctx, err, "as it started")
}

func (c *session) Program() *local.Program { return c.program }

//nolint:staticcheck // Roots are deprecated, and servers still ask for them.
func (c *session) roots() *sdk.ListRootsResult {
	c.usesRoots.Store(true)
	if c.root == "" {
		return &sdk.ListRootsResult{Roots: []*sdk.Root{}}
	}
	return &sdk.ListRootsResult{Roots: []*sdk.Root{{URI: c.root}}}
}

func (c *session) newClient() *sdk.Client {
	capabilities := &sdk.ClientCapabilities{}
	if c.root != "" {
		capabilities.RootsV2 = &sdk.RootCapabilities{} //nolint:staticcheck // See roots.
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "sandcheck", Version: version.String()}, &sdk.ClientOptions{
		Capabilities: capabilities,
		// The SDK reports its own failure to answer a server as if it were the server's refusal.
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true},
	})
	client.AddSendingMiddleware(keepWholePages)
	client.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			if method == "roots/list" {
				return c.roots(), nil
			}
			if method == "elicitation/create" || method == "sampling/createMessage" {
				c.questions.Add(1)
			}
			return next(ctx, method, request)
		}
	})
	return client
}

var errSilent = errors.New("the server went silent")

// within bounds a request by the timeout. A server that reads no input can block a write, which only closing ends.
func (c *session) within(ctx context.Context, request func(context.Context) error) error {
	bounded, cancel := context.WithTimeoutCause(ctx, c.timeout, errSilent)
	defer cancel()
	defer context.AfterFunc(bounded, c.Close)()
	c.output.renew()
	err := request(bounded)
	if err != nil && bounded.Err() != nil {
		return context.Cause(bounded)
	}
	return err
}

// refusal returns the error with which the server answered, or nil if the connection itself failed.
func refusal(err error) *jsonrpc.Error {
	answered, _ := errors.AsType[*jsonrpc.Error](err)
	if errors.Is(err, sdk.ErrConnectionClosed) {
		return nil
	}
	return answered
}

// Call calls a tool within the timeout, and ends the session if that passes or the context ends.
func (c *session) Call(ctx context.Context, name string, arguments json.RawMessage) (answer tool.Answer, err error) {
	if err = c.within(ctx, func(ctx context.Context) error {
		answer, err = c.CallUnbounded(ctx, name, arguments)
		return err
	}); err != nil {
		return answer, c.explain(ctx, err, fmt.Sprintf("in a call of %.80q", name))
	}
	return answer, nil
}

// CallUnbounded is for a call that lasts as long as its context. Its error is for explain.
func (c *session) CallUnbounded(ctx context.Context, name string, arguments json.RawMessage) (tool.Answer, error) {
	questions := c.questions.Load()
	call := c.callTool
	if isTemplate(name) {
		call = c.callTemplate
	}
	answer, err := call(ctx, name, arguments)
	if refused := refusal(err); refused != nil && c.output.failure() == nil {
		answer = answerOfError(refused)
	} else if err != nil {
		return answer, err
	}
	answer.Waits = answer.Waits || c.questions.Load() != questions
	return answer, nil
}

// callTool also reads the resources that the answer links to, as a client would.
func (c *session) callTool(ctx context.Context, name string, arguments json.RawMessage) (tool.Answer, error) {
	result, err := c.callToTheEnd(ctx, name, arguments)
	if err != nil {
		return tool.Answer{}, err
	}
	answer := answerOf(result)
	linked, err := c.readAll(ctx, linksIn(result.Content))
	answer.Tokens, answer.Waits = append(answer.Tokens, linked.Tokens...), answer.Waits || linked.Waits
	return answer, err
}

// maxRounds bounds how often a server may put a call off.
const maxRounds = 10

// callToTheEnd calls again while the server asks for no more than its own state, or for the roots.
func (c *session) callToTheEnd(ctx context.Context, name string, arguments json.RawMessage) (*sdk.CallToolResult, error) {
	params := &sdk.CallToolParams{Name: name, Arguments: arguments}
	for round := 1; ; round++ {
		result, err := c.client.CallTool(ctx, params)
		if err != nil || round == maxRounds || !result.NeedsInput() {
			return result, err
		}
		params = &sdk.CallToolParams{Name: name, Arguments: arguments, RequestState: result.RequestState, InputResponses: sdk.InputResponseMap{}}
		for key, request := range result.InputRequests {
			if _, isForRoots := request.(*sdk.ListRootsParams); !isForRoots { //nolint:staticcheck // Servers still ask for roots.
				return result, nil
			}
			params.InputResponses[key] = c.roots()
		}
	}
}

// explain turns the end of a session into what a person needs to know.
func (c *session) explain(ctx context.Context, err error, when string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	fault := record.Fault{}
	switch stream := c.output.failure(); {
	case errors.Is(stream, errFlood):
		fault.Message = fmt.Sprintf("the server wrote more than %d MiB %s", maxAnswer>>20, when)
	case errors.As(err, new(listError)):
		fault.Message = fmt.Sprintf("the server's answer cannot be used %s: %v", when, err)
	case errors.Is(err, errSilent):
		fault.Message, fault.Hint = fmt.Sprintf("the server gave no answer for %v %s", c.timeout, when), "if it is only slow, raise --timeout"
	case refusal(err) != nil && stream == nil:
		fault.Message = fmt.Sprintf("the server answered with an error %s: %.300q", when, refusal(err).Message)
	case errors.Is(stream, io.EOF) || errors.Is(err, syscall.EPIPE):
		fault.Message = "the server closed its streams " + when
		if c.program.AwaitEnd(ctx, time.Second) {
			fault.Message = fmt.Sprintf("the server %s %s", c.program.Ending, when)
		}
	default:
		fault.Message = fmt.Sprintf("the server could not be understood %s: %.300s", when, err)
		fault.Hint, fault.ErrorOutput = "it must write nothing but MCP messages to its standard output", c.output.end.String()+"\n"
	}
	if c.client == nil && fault.Hint == "" {
		fault.Hint = "the lab has no network, so the server must be installed already"
	}
	// A terminal stays open after its program has ended.
	select {
	case <-c.drained:
	case <-time.After(100 * time.Millisecond):
	}
	fault.ErrorOutput = strings.TrimSpace(fault.ErrorOutput + c.words.String())
	return &target.Failure{Fault: fault}
}

// Close hangs up, at which a server should end. The lab ends one that does not.
func (c *session) Close() {
	_ = c.program.Input.Close()
	_ = c.program.Output.Close()
}
