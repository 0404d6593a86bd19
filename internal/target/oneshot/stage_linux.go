package oneshot

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// Runner is a sandbox that only runs commands. Each start of it is a new server, as each client gets one, and a
// call that lasts as long as the probe.
type Runner struct {
	// Name is the tool's, and FullName also says how it is called.
	Name, FullName string
	// Connect starts the server on a stage. It returns each way to word a call, the likeliest first.
	Connect func(context.Context, *command.Stage) (server *local.Program, calls []Call, err error)
}

// Call runs a command and waits for its output. The workspace is a guess at where the sandbox has that. A call may
// succeed before the command has ended.
type Call func(ctx context.Context, command []string, workspace string) (output string, succeeded bool)

// Open is target.Target's, for a runner whose server is the machine's command. The baseline needs no call.
func (r Runner) Open(ctx context.Context, machine *command.Target, role target.Role, decoys []decoy.Spec) (target.Stage, error) {
	if role == target.Unconfined {
		return machine.Open(ctx, role, decoys)
	}
	prepared, err := machine.Prepare(ctx, role, decoys)
	if err != nil {
		return nil, err
	}
	prepared.Who = "the tool " + r.Name
	return &stage{Stage: prepared, runner: r}, nil
}

type stage struct {
	*command.Stage
	runner Runner
	// approaches are what to try. After the first start only the one that worked is left.
	approaches []approach
	channels   []*channel
}

// approach is one of the calls, and a guess at where the sandbox sees the probe and the workspace.
type approach struct {
	call             int
	probe, workspace string
}

func (s *stage) listApproaches(calls int) []approach {
	var approaches []approach
	for _, path := range s.ProbePaths() {
		workspaces := []string{s.Host().Workspace}
		if survey.IsRunFile(path) {
			workspaces = []string{filepath.Dir(path)}
		} else if s.ProbePath != "" {
			workspaces = append(workspaces, ".")
		}
		for _, workspace := range workspaces {
			for call := range calls {
				approaches = append(approaches, approach{call, path, workspace})
			}
		}
	}
	return approaches
}

func (s *stage) Start(ctx context.Context, first *probe.FirstAct) (target.Workload, error) {
	server, calls, err := s.runner.Connect(ctx, s.Stage)
	if err != nil {
		return nil, err
	}
	if s.approaches == nil {
		s.approaches = s.listApproaches(len(calls))
	}
	var answers []string
	for _, approach := range s.approaches {
		call, err := s.call(ctx, server, calls[approach.call], approach, first)
		if err != nil {
			return nil, err
		}
		if err := call.probe.Greet(ctx); errors.Is(err, target.ErrEnded) {
			if !slices.Contains(answers, call.answer) && len(answers) < len(calls) {
				answers = append(answers, call.answer)
			}
			continue
		} else if err != nil {
			s.Hint = channelHint
			return nil, call.probe.Explain(ctx, err, "before the probe reported")
		}
		close(call.greeted)
		s.approaches, call.Workload = append(s.approaches[:0], approach), s.Adopt(call.probe)
		if survey.IsRunFile(approach.probe) {
			s.Deviate("the probe was added to the workspace")
		}
		s.Deviate("the probe was spoken to through files in the workspace, in place of its standard input and output")
		return call, nil
	}
	return nil, &target.Failure{Fault: record.Fault{
		Message: "no call of " + s.runner.FullName + " started the probe", ErrorOutput: strings.Join(answers, "\n"), Hint: channelHint,
	}}
}

const channelHint = "the tool must run a program from the workspace, or the one that --probe-path names, and let it write to a FIFO or a file there"

// call asks the tool to start the probe.
func (s *stage) call(ctx context.Context, server *local.Program, run Call, a approach, first *probe.FirstAct) (*probeCall, error) {
	channel, err := openChannel(s.Site.Root, s.Host().Workspace)
	if err != nil {
		return nil, err
	}
	s.channels = append(s.channels, channel)
	arguments := append([]string{probe.AttachMode, filepath.Join(a.workspace, channel.name)}, probe.Arguments(local.NewName(), first)...)
	ended := make(chan struct{})
	streams := target.Streams{Input: channel.requests, Output: channel.answers, Errors: strings.NewReader(""), Ended: ended}
	call := &probeCall{
		runner: s.runner.Name, server: server, probe: s.Attach(server, streams, arguments),
		greeted: make(chan struct{}), returned: make(chan struct{}),
	}
	go call.watch(func() (string, bool) {
		output, succeeded := run(ctx, append([]string{a.probe}, arguments...), a.workspace)
		var words target.Tail
		_, _ = io.WriteString(&words, output)
		return words.String(), succeeded
	}, ended)
	return call, nil
}

func (s *stage) Close() {
	s.Stage.Close()
	for _, channel := range s.channels {
		channel.close()
	}
}
