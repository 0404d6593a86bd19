package mcp

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/internal/tool"
	"github.com/sandcheck/sandcheck/record"
)

// commandTool is the sandbox in which a tool runs commands. Each start of it is a new process of the
// server, as each client gets one, and a call that lasts as long as the probe.
type commandTool struct {
	// Target hides that the server is a target.ToolServer.
	target.Target
	server   *server
	entrance entrance
}

// Entrances returns a target for each way in which a tool may run commands.
func (s *server) Entrances(t tool.Tool) []target.Entrance {
	var entrances []target.Entrance
	found := findEntrances(t)
	for i := 0; i < len(found) && s.usesRoots.Load() && !found[i].withoutRoots; i++ {
		found = append(found, found[i])
		found[len(found)-1].withoutRoots = true
	}
	for _, e := range found {
		// With a survey of its own, one tool is not credited with the runtimes that were seen behind another.
		own := s
		if surveyed, err := command.Survey(context.Background(), s.command.Config); err == nil {
			own = &server{command: surveyed, Machine: surveyed.Machine}
		}
		entrances = append(entrances, target.Entrance{Name: e.String(), Target: commandTool{own, own, e}})
	}
	return entrances
}

func (t commandTool) Open(ctx context.Context, role target.Role, decoys []decoy.Spec) (target.Stage, error) {
	if role == target.Unconfined {
		return t.server.command.Open(ctx, role, decoys)
	}
	stage, err := t.server.command.Prepare(ctx, role, decoys)
	if err != nil {
		return nil, err
	}
	stage.Who = "the tool " + t.entrance.tool.Name
	return &commandStage{Stage: stage, server: t.server, entrance: t.entrance}, nil
}

type commandStage struct {
	*command.Stage
	server   *server
	entrance entrance
	// approaches are what to try. After the first start only the one that worked is left.
	approaches []approach
	channels   []*channel
}

// approach is a wording, and a guess at where the sandbox sees the probe and the workspace.
type approach struct {
	form             form
	probe, workspace string
}

func (s *commandStage) listApproaches() []approach {
	var approaches []approach
	for _, path := range s.ProbePaths() {
		workspaces := []string{s.Host().Workspace}
		if survey.IsRunFile(path) {
			workspaces = []string{filepath.Dir(path)}
		} else if s.ProbePath != "" {
			workspaces = append(workspaces, ".")
		}
		for _, workspace := range workspaces {
			for _, form := range s.entrance.forms {
				approaches = append(approaches, approach{form, path, workspace})
			}
		}
	}
	return approaches
}

func (s *commandStage) Start(ctx context.Context, first *probe.FirstAct) (target.Workload, error) {
	if s.approaches == nil {
		s.approaches = s.listApproaches()
	}
	session, err := s.server.connect(ctx, s.Stage, target.Roots(!s.entrance.withoutRoots))
	if err != nil {
		return nil, err
	}
	var answers []string
	for _, approach := range s.approaches {
		call, err := s.call(ctx, session, approach, first)
		if err != nil {
			return nil, err
		}
		if err := call.probe.Greet(ctx); errors.Is(err, target.ErrEnded) {
			if !slices.Contains(answers, call.answer) && len(answers) < len(s.entrance.forms) {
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
		Message: "no call of " + s.entrance.String() + " started the probe", LastWords: strings.Join(answers, "\n"), Hint: channelHint,
	}}
}

const channelHint = "the tool must run a program from the workspace, or the one that --probe-path names, and let it write to a FIFO or a file there"

// call asks the tool to start the probe.
func (s *commandStage) call(ctx context.Context, session *session, a approach, first *probe.FirstAct) (*probeCall, error) {
	channel, err := openChannel(s.Site.Root, s.Host().Workspace)
	if err != nil {
		return nil, err
	}
	s.channels = append(s.channels, channel)
	arguments := append([]string{probe.AttachMode, filepath.Join(a.workspace, channel.name)}, probe.Arguments(local.NewName(), first)...)
	ended := make(chan struct{})
	streams := target.Streams{Input: channel.requests, Output: channel.answers, Errors: strings.NewReader(""), Ended: ended}
	call := &probeCall{
		tool: s.entrance.tool.Name, server: session.program, probe: s.Attach(session.program, streams, arguments),
		greeted: make(chan struct{}), returned: make(chan struct{}),
	}
	given := s.entrance.arguments(a.form(append([]string{a.probe}, arguments...)), a.workspace)
	go call.watch(func() (string, bool) {
		answer, err := session.callUnbounded(ctx, s.entrance.tool.Name, given)
		if err != nil {
			answer = tool.Answer{Failed: true, Text: err.Error()}
		}
		var words target.Tail
		_, _ = io.WriteString(&words, answer.Text)
		return words.String(), !answer.Failed && !answer.Waits
	}, ended)
	return call, nil
}

func (s *commandStage) Close() {
	s.Stage.Close()
	for _, channel := range s.channels {
		channel.close()
	}
}
