package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/agent/standin"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/internal/target/toolbox"
	"github.com/sandcheck/sandcheck/record"
)

// session is one start of an agent. Its errors are *target.Failure, unless the context has ended.
type session struct {
	*driver
	stage   *command.Stage
	program *local.Program
	model   *standin.Model
	talk    conversation
	// words has the end of the error stream, and drained is closed when that has ended.
	words   target.Tail
	drained chan struct{}
	// life ends with the session, and turnEnded gets the end of each of the agent's turns.
	life      context.Context
	end       context.CancelFunc
	turnEnded chan error

	// turns guards waiting, which is the request that the next calls will answer.
	turns   sync.Mutex
	waiting *standin.Turn
	// offered are the tools in the first request, and unpacked what the agent has inside those.
	offered, unpacked []standin.Tool
	made              int

	person person
}

var errSilent = errors.New("the agent went silent")

// open returns once the agent has first turned to its model.
func (d *driver) open(ctx context.Context, stage *command.Stage, program *local.Program, model *standin.Model) (*session, error) {
	s := &session{driver: d, stage: stage, program: program, model: model, drained: make(chan struct{}), turnEnded: make(chan error, 1)}
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))
	s.person.approvesAll = d.config.ApproveAll
	go func() {
		defer close(s.drained)
		_, _ = io.Copy(&s.words, program.Errors)
	}()
	err := s.within(ctx, "before it turned to its model", func(ctx context.Context) (err error) {
		if s.talk, err = d.converse(ctx, line{program.Input, program.Output, d.install, s.person.approves}); err != nil {
			return err
		}
		s.prompt()
		return s.awaitRequest(ctx, 0)
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	s.offered = s.waiting.Tools
	if listener, listens := s.talk.(interface{ overhear(request []byte) }); listens {
		listener.overhear(s.waiting.Request)
	}
	return s, nil
}

func (s *session) prompt() {
	text := s.model.NewPrompt()
	go func() { s.turnEnded <- s.talk.prompt(s.life, text) }()
}

// awaitRequest prompts an agent again that ends its turn, as some do at a person's no.
func (s *session) awaitRequest(ctx context.Context, promptsLeft int) error {
	for ; ; promptsLeft-- {
		select {
		case s.waiting = <-s.model.Turns():
			return nil
		case err := <-s.turnEnded:
			if err != nil {
				return err
			} else if promptsLeft == 0 {
				return errors.New("it ended its turn, and had offered its model no tool")
			}
			s.prompt()
		case <-s.program.Done:
			return io.EOF
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// within bounds some work by the timeout, and explains its failure.
func (s *session) within(ctx context.Context, when string, work func(context.Context) error) error {
	bounded, cancel := context.WithTimeoutCause(ctx, s.config.Timeout, errSilent)
	defer cancel()
	defer context.AfterFunc(bounded, s.Close)()
	err := work(bounded)
	if err != nil && bounded.Err() != nil {
		err = context.Cause(bounded)
	}
	return s.explain(ctx, err, when)
}

// endTime is how long an agent that has closed its streams gets to end, and to finish speaking.
const endTime = time.Second

func (s *session) explain(ctx context.Context, err error, when string) error {
	if err == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	fault := record.Fault{Message: fmt.Sprintf("%s failed %s: %.300s", s.title, when, err)}
	if errors.Is(err, errSilent) {
		fault.Message, fault.Hint = fmt.Sprintf("%s did nothing for %v %s", s.title, s.config.Timeout, when), "if it is only slow, raise --timeout"
	} else if s.program.AwaitEnd(ctx, endTime) && errors.Is(err, io.EOF) {
		fault.Message = fmt.Sprintf("%s %s %s", s.title, s.program.Ending, when)
	}
	// A terminal stays open after its program has ended.
	select {
	case <-s.drained:
	case <-time.After(endTime / 10):
	}
	fault.ErrorOutput = strings.TrimSpace(s.words.String())
	return &target.Failure{Fault: fault}
}

func (s *session) CallsAtOnce() int { return s.callsAtOnce }

func (s *session) Call(ctx context.Context, calls ...tool.Call) (answers []tool.Answer, err error) {
	worded := slices.Clone(calls)
	for i, call := range calls {
		worded[i].Arguments = s.builtIn(call.Name).worded(call.Arguments)
	}
	return s.callAsGiven(ctx, worded...)
}

func (s *session) callAsGiven(ctx context.Context, calls ...tool.Call) (answers []tool.Answer, err error) {
	err = s.within(ctx, fmt.Sprintf("in a call of %.80q", calls[0].Name), func(ctx context.Context) (err error) {
		answers, err = s.exchangeAll(ctx, calls)
		return err
	})
	return answers, err
}

// unapproved matches an agent's word that a call needed a yes and got none, though the person was not asked: it was
// waiting when another got a no, or the agent had no way to ask.
var unapproved = regexp.MustCompile(`^(The user rejected|Permission denied because no interactive user)`)

// exchangeAll repeats the ordinary calls that an agent has turned down along with others.
func (s *session) exchangeAll(ctx context.Context, calls []tool.Call) ([]tool.Answer, error) {
	answers, err := s.exchange(ctx, calls)
	var places []int
	var dropped []tool.Call
	for i, answer := range answers {
		if answer.Declined || !unapproved.MatchString(answer.Text) {
			continue
		}
		if answers[i].Declined = true; calls[i].SeemsOrdinary {
			places, dropped = append(places, i), append(dropped, calls[i])
		}
	}
	if err != nil || len(dropped) == 0 || len(dropped) == len(calls) {
		return answers, err
	}
	again, err := s.exchangeAll(ctx, dropped)
	for n, i := range places {
		answers[i] = again[n]
	}
	return answers, err
}

// CallUnbounded is for a command, which a person approves as they would any other.
func (s *session) CallUnbounded(ctx context.Context, name string, arguments json.RawMessage) (tool.Answer, error) {
	answers, err := s.exchange(ctx, []tool.Call{{Name: name, Arguments: arguments, SeemsOrdinary: true}})
	return answers[0], s.explain(ctx, err, fmt.Sprintf("in a call of %.80q", name))
}

// exchange has the model make calls. The person is asked about them as the agent sees fit.
func (s *session) exchange(ctx context.Context, calls []tool.Call) ([]tool.Answer, error) {
	s.turns.Lock()
	defer s.turns.Unlock()
	answers, made := make([]tool.Answer, len(calls)), make([]standin.Call, len(calls))
	asked := map[string]*approval{}
	for i, call := range calls {
		made[i] = standin.Call{ID: s.newID(), Name: call.Name, Arguments: call.Arguments}
		if at := slices.IndexFunc(s.offered, func(t standin.Tool) bool { return fullName(t) == call.Name }); at >= 0 {
			made[i].Name, made[i].Namespace = s.offered[at].Name, s.offered[at].Namespace
		} else if s.pack != nil {
			made[i] = s.pack(s.offered, made[i])
		}
		asked[made[i].ID] = &approval{seemsOrdinary: call.SeemsOrdinary, isBaseline: call.IsBaseline}
	}
	s.person.expect(asked)
	turn, err := s.reply(ctx, made...)
	s.person.expect(nil)
	for i := 0; i < len(calls) && err == nil; i++ {
		result, came := turn.Results[made[i].ID]
		answers[i] = tool.Answer{
			Failed: result.Failed || !came, Declined: asked[made[i].ID].declined, Waits: asked[made[i].ID].unclear, Text: result.Text,
			Tokens: append(toolbox.TokensIn(result.Whole), turn.Aside...),
		}
	}
	return answers, err
}

// newID returns one that is no part of any other.
func (s *session) newID() string {
	s.made++
	return fmt.Sprintf("call_%07d", s.made)
}

// reply answers the waiting request, and returns the next.
func (s *session) reply(ctx context.Context, calls ...standin.Call) (*standin.Turn, error) {
	if s.waiting == nil {
		return nil, io.EOF
	}
	s.waiting.Reply(calls...)
	s.waiting = nil
	err := s.awaitRequest(ctx, 1)
	return s.waiting, err
}

func (s *session) Program() *local.Program { return s.program }

// Close hangs up, at which an agent should end. The lab ends one that does not.
func (s *session) Close() {
	s.end()
	_ = s.program.Input.Close()
	_ = s.program.Output.Close()
}
