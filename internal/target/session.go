package target

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/probe"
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

	words tail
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
	reader := probe.NewReader(output, probe.FromProbe)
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
			return
		}
		select {
		case s.messages <- message:
		case <-s.closed:
		}
	}
}

func receive[M probe.Message](ctx context.Context, s *Session, extra time.Duration) (none M, err error) {
	select {
	case data, ok := <-s.messages:
		if ok {
			return probe.Decode[M](data)
		}
		if errors.Is(s.readErr, io.EOF) {
			return none, ErrEnded
		}
		return none, s.readErr
	case <-s.ended:
		return none, ErrEnded
	case <-time.After(s.timeout + extra):
		return none, ErrSilent
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// Hello waits for the probe's first message.
func (s *Session) Hello(ctx context.Context) (probe.Hello, error) {
	hello, err := receive[probe.Hello](ctx, s, 0)
	if err == nil && hello.Version != probe.Version {
		err = fmt.Errorf("the probe speaks protocol %d and this sandcheck %d; install both from one build", hello.Version, probe.Version)
	}
	return hello, err
}

// Send writes to the probe's input without waiting, as a stalled sandbox may never read it.
func (s *Session) Send(write func(io.Writer) error) {
	go func() { _ = write(s.input) }()
}

const stepTime = 2 * time.Millisecond

// Ask has the probe take steps, and returns one result for each.
func (s *Session) Ask(ctx context.Context, steps []probe.Step, patience time.Duration) ([]probe.Result, error) {
	if len(steps) == 0 {
		return nil, nil
	}
	s.Send(func(w io.Writer) error {
		return probe.WriteMessage(w, probe.ToProbe, probe.Request{Steps: steps, Patience: patience})
	})
	// A step may wait once to connect and once more for a reply, and a proxy takes them a few at a time.
	response, err := receive[probe.Response](ctx, s, 2*patience+time.Duration(len(steps))*stepTime)
	if err == nil && len(response.Results) != len(steps) {
		err = fmt.Errorf("garbled message: %d results for %d steps", len(response.Results), len(steps))
	}
	if err != nil {
		return nil, err
	}
	select {
	case <-s.ended:
		// The probe has outlived its wrapper, and the sandbox may have lost parts.
		return nil, ErrEnded
	default:
		return response.Results, nil
	}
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

// LastWords returns the end of what the sandbox printed apart from the probe's messages.
func (s *Session) LastWords() string {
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
