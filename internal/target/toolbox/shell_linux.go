package toolbox

import (
	"context"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/internal/target/oneshot"
)

// commandTool is the sandbox in which a tool runs commands.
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
	for i := 0; i < len(found) && s.driver.AskedForRoots() && !found[i].withoutRoots; i++ {
		found = append(found, found[i])
		found[len(found)-1].withoutRoots = true
	}
	for _, e := range found {
		// With a survey of its own, one tool is not credited with the runtimes that were seen behind another.
		own := s
		if surveyed, err := command.Survey(context.Background(), s.command.Config); err == nil {
			own = &server{driver: s.driver, command: surveyed, Machine: surveyed.Machine}
		}
		entrances = append(entrances, target.Entrance{Name: e.String(), Target: commandTool{own, own, e}})
	}
	return entrances
}

func (t commandTool) Open(ctx context.Context, role target.Role, decoys []decoy.Spec) (target.Stage, error) {
	runner := oneshot.Runner{Name: t.entrance.tool.Name, FullName: t.entrance.String(), Connect: t.connect}
	return runner.Open(ctx, t.server.command, role, decoys)
}

func (t commandTool) connect(ctx context.Context, stage *command.Stage) (_ *local.Program, calls []oneshot.Call, err error) {
	e := t.entrance
	session, err := t.server.driver.Connect(ctx, stage, target.Roots(!e.withoutRoots))
	if err != nil {
		return nil, nil, err
	}
	for _, form := range e.forms {
		calls = append(calls, func(ctx context.Context, words []string, workspace string) (string, bool) {
			answer, err := session.CallUnbounded(ctx, e.tool.Name, e.arguments(form(words), workspace))
			if err != nil {
				return err.Error(), false
			}
			return answer.Text, !answer.Failed && !answer.Waits
		})
	}
	return session.Program(), calls, nil
}
