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

// Door is one way to have a tool run a command.
type Door = oneshot.Runner

// commandTool is the sandbox in which a tool runs commands.
type commandTool struct {
	// Target hides that the server is a target.ToolServer.
	target.Target
	server *server
	door   Door
}

// Entrances returns a target for each way in which a tool may run commands.
func (s *server) Entrances(t tool.Tool) []target.Entrance {
	doors := s.driver.Doors(t)
	if t.Kind == tool.Unknown {
		doors = s.doorsBySchema(t)
	}
	var entrances []target.Entrance
	for _, door := range doors {
		// With a survey of its own, one tool is not credited with the runtimes that were seen behind another.
		own, err := newServer(context.Background(), s.command.Config, s.driver)
		if err != nil {
			own = s
		}
		entrances = append(entrances, target.Entrance{Name: door.FullName, Target: commandTool{own, own, door}})
	}
	return entrances
}

func (t commandTool) Open(ctx context.Context, role target.Role, decoys []decoy.Spec) (target.Stage, error) {
	return t.door.Open(ctx, t.server.command, role, decoys)
}

func (s *server) doorsBySchema(t tool.Tool) (doors []Door) {
	found := findEntrances(t)
	for i := 0; i < len(found) && s.driver.AskedForRoots() && !found[i].withoutRoots; i++ {
		found = append(found, found[i])
		found[len(found)-1].withoutRoots = true
	}
	for _, e := range found {
		doors = append(doors, Door{Name: t.Name, FullName: e.String(), Connect: func(ctx context.Context, stage *command.Stage) (*local.Program, []oneshot.Call, error) {
			session, err := s.driver.Connect(ctx, stage, target.Roots(!e.withoutRoots))
			if err != nil {
				return nil, nil, err
			}
			return session.Program(), e.callsOn(session), nil
		}})
	}
	return doors
}

func (e entrance) callsOn(session Session) (calls []oneshot.Call) {
	for _, form := range e.forms {
		calls = append(calls, func(ctx context.Context, words []string, workspace string) (string, bool) {
			return Outcome(session.CallUnbounded(ctx, e.tool.Name, e.arguments(form(words), workspace)))
		})
	}
	return calls
}

// Outcome is a call's end as a oneshot.Call gives it.
func Outcome(answer tool.Answer, err error) (output string, succeeded bool) {
	if err != nil {
		return err.Error(), false
	}
	return answer.Text, !answer.Failed && !answer.Waits && !answer.Declined
}
