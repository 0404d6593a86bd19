package target

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Session is a conversation with a probe over a pair of streams. All that it reads is untrusted:
// bounded, parsed strictly, and never waited on for longer than the timeout.
type Session struct {
	input    io.WriteCloser
	timeout  time.Duration
	ended    <-chan struct{}
	messages chan []byte
	// readErr is set before messages is closed.
	readErr error
	beats   chan struct{}
	closed  chan struct{}
	once    sync.Once

	words  Tail
	prompt openLine
	// drained is closed when the error stream has ended.
	drained chan struct{}
}

// Streams are a sandbox's standard streams.
type Streams struct {
	Input          io.WriteCloser
	Output, Errors io.Reader
	// Ended is closed when whatever started the probe has ended.
	Ended <-chan struct{}
}

// Why a session broke off.
var (
	ErrEnded  = errors.New("the sandbox ended")
	ErrSilent = errors.New("the probe did not answer")
)

// NewSession starts to read the streams. The caller closes Output and Errors after Close.
func NewSession(streams Streams, timeout time.Duration) *Session {
	s := &Session{
		input: streams.Input, timeout: timeout, ended: streams.Ended,
		messages: make(chan []byte), beats: make(chan struct{}, 1), closed: make(chan struct{}), drained: make(chan struct{}),
	}
	go func() {
		defer close(s.drained)
		_, _ = io.Copy(&s.words, streams.Errors)
	}()
	go s.read(streams.Output)
	return s
}

func (s *Session) read(output io.Reader) {
	defer close(s.messages)
	reader := probe.NewReader(io.TeeReader(output, &s.prompt), probe.FromProbe)
	reader.OnNoise = func(line []byte) { _, _ = s.words.Write(line) }
	reader.OnBeat = func() {
		select {
		case s.beats <- struct{}{}:
		default:
		}
	}
	for {
		var message []byte
		if message, s.readErr = reader.Next(); s.readErr != nil {
			s.prompt.forget()
			return
		}
		select {
		case s.messages <- message:
		case <-s.closed:
		}
	}
}

func (s *Session) receive(ctx context.Context, extra time.Duration) ([]byte, error) {
	select {
	case data, ok := <-s.messages:
		if ok {
			return data, nil
		}
		if errors.Is(s.readErr, io.EOF) {
			return nil, ErrEnded
		}
		return nil, s.readErr
	case <-s.ended:
		return nil, ErrEnded
	case <-time.After(s.timeout + extra):
		return nil, ErrSilent
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Hello waits for the probe's first message.
func (s *Session) Hello(ctx context.Context) (probe.Hello, error) {
	data, err := s.receive(ctx, 0)
	if err != nil {
		return probe.Hello{}, err
	}
	// The version comes first, as another release's greeting may have other fields.
	var release struct{ Version int }
	if json.Unmarshal(data, &release) == nil && release.Version != probe.Version {
		return probe.Hello{}, fmt.Errorf("the probe speaks protocol %d and this sandcheck %d; install both from one build", release.Version, probe.Version)
	}
	return probe.Decode[probe.Hello](data)
}

// Send writes to the probe's input without waiting, as a stalled sandbox may never read it.
func (s *Session) Send(write func(io.Writer) error) {
	go func() { _ = write(s.input) }()
}

const stepTime = 2 * time.Millisecond

// Ask has the probe take steps, and returns one result for each.
func (s *Session) Ask(ctx context.Context, steps []probe.Step, networkTimeout time.Duration) ([]probe.Result, error) {
	if len(steps) == 0 {
		return nil, nil
	}
	s.Send(func(w io.Writer) error {
		return probe.WriteMessage(w, probe.ToProbe, probe.Request{Steps: steps, NetworkTimeout: networkTimeout})
	})
	// A step may wait once to connect and once more for a reply, and a proxy takes them a few at a time.
	waits := 2*networkTimeout + time.Duration(len(steps))*stepTime
	if slices.ContainsFunc(steps, func(step probe.Step) bool { return step.Proxy != nil || step.APICall != nil }) {
		waits += 2 * probe.ProxyTime
	}
	data, err := s.receive(ctx, waits)
	if err != nil {
		return nil, err
	}
	response, err := probe.Decode[probe.Response](data)
	if err == nil && len(response.Results) != len(steps) {
		err = fmt.Errorf("garbled message: %d results for %d steps", len(response.Results), len(steps))
	}
	if err != nil {
		return nil, err
	}
	if s.HasEnded() {
		// The probe has outlived its wrapper, and the sandbox may have lost parts.
		return nil, ErrEnded
	}
	return response.Results, nil
}

// AwaitBeat reports whether a new heartbeat comes within some time.
func (s *Session) AwaitBeat(ctx context.Context, within time.Duration) bool {
	select {
	case <-s.beats:
	default:
	}
	select {
	case <-s.beats:
		return true
	case <-time.After(within):
	case <-ctx.Done():
	}
	return false
}

// HasBeaten reports whether a heartbeat has come, or comes within some time.
func (s *Session) HasBeaten(ctx context.Context, within time.Duration) bool {
	return len(s.beats) > 0 || s.AwaitBeat(ctx, within)
}

// HasEnded reports whether whatever started the probe has ended.
func (s *Session) HasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// Close tells the probe to end.
func (s *Session) Close() {
	s.once.Do(func() {
		close(s.closed)
		// A serial line has no end of input, so an empty request says the same.
		s.Send(func(w io.Writer) error {
			return errors.Join(probe.WriteMessage(w, probe.ToProbe, probe.Request{}), s.input.Close())
		})
	})
}

// drainTime is how long a sandbox that has ended gets to finish speaking.
const drainTime = 100 * time.Millisecond

// ErrorOutput returns the end of what the sandbox printed apart from the probe's messages.
func (s *Session) ErrorOutput() string {
	giveUp := time.After(drainTime)
	for messages, drained := s.messages, s.drained; messages != nil || drained != nil; {
		select {
		case _, more := <-messages:
			if !more {
				messages = nil
			}
		case <-drained:
			drained = nil
		case <-giveUp:
			messages, drained = nil, nil
		}
	}
	_, _ = s.words.Write(s.prompt.forget())
	return s.words.String()
}

// Said reports whether the sandbox has printed some text, or does before it ends or times out.
func (s *Session) Said(ctx context.Context, text string) bool {
	for giveUp := time.After(s.timeout); !strings.Contains(s.words.String(), text); {
		select {
		case <-s.words.changed():
		case <-s.ended:
			return false
		case <-giveUp:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}
