package agent

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/report/shell"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/internal/target/oneshot"
	"github.com/sandcheck/sandcheck/internal/target/toolbox"
)

// longestCommand is the time that a call asks for. The probe stays while its sandbox is searched.
const longestCommand = 10 * time.Minute

// maxCallsPerCommand bounds the calls that wait for one command, or try it again.
const maxCallsPerCommand = 10

// way is one way to have a tool run a command.
type way struct {
	// name says how it differs from the usual one.
	name string
	word func(line string) any
	// leaves says that the call asks to leave the sandbox.
	leaves bool
	// isDue is for a way that a glance may miss. It gets a run where that is true, and is otherwise left out.
	isDue func(conversation) bool
	// goesOn returns the call that follows an answer after which the command has yet to end, or "". It may be nil.
	goesOn func(line, answer string) (toolName string, arguments any)
	// excluded is a command line that the agent's settings run outside the sandbox, if the way is that. With leaves,
	// it is one whose request to leave they may approve in advance.
	excluded []string
}

func (w way) isApprovedInAdvance() bool { return w.excluded != nil && w.leaves }

// approving returns a way for each program that a rule may let out by a request, with nobody asked.
func approving(request way, lines [][]string) (ways []way) {
	for _, line := range lines {
		if len(line) > 0 && !slices.ContainsFunc(ways, func(w way) bool { return w.excluded[0] == line[0] }) {
			ways = append(ways, way{name: request.name + ", which the rule for " + line[0] + " approves", word: request.word, leaves: true, excluded: line})
		}
	}
	return ways
}

// excluding adds to the usual way one for each command line that is run outside the sandbox.
func excluding(usual way, lines [][]string) []way {
	ways := []way{usual}
	for _, line := range lines {
		isNew := len(line) > 0 && !slices.ContainsFunc(ways, func(w way) bool { return w.name == "the excluded command "+line[0] })
		if isNew {
			ways = append(ways, way{name: "the excluded command " + line[0], word: usual.word, goesOn: usual.goesOn, excluded: line})
		}
	}
	return ways
}

func (w way) of(toolName string) string {
	if w.name == "" {
		return toolName
	}
	return toolName + " (" + w.name + ")"
}

// screening says, by tool, which ways need a run of the whole catalogue.
type screening struct {
	open map[string][]way
	shut map[string][]tool.ShutWay
}

// confinement prints a command's mounts, links and filters.
const confinement = `cut -d' ' -f4-6 /proc/self/mountinfo | grep -v sandcheck- | sort | cksum; cut -d: -f1 /proc/self/net/dev; ` +
	`grep -E '^(Seccomp|NoNewPrivs|CapEff)' /proc/self/status; echo ran`

// screen saves a run for each way that leads nowhere, or just where an earlier one does. Any doubt gives it a run.
func (s *session) screen(ctx context.Context, tools []tool.Tool) (screening, error) {
	found := screening{open: map[string][]way{}, shut: map[string][]tool.ShutWay{}}
	var seen []string
	for _, known := range s.builtIns {
		for _, t := range tools {
			if t.Kind != tool.BuiltIn || !known.has(t.Name) {
				continue
			}
			for _, w := range known.commands {
				if w.isDue != nil && !w.isDue(s.talk) {
					continue
				} else if w.isApprovedInAdvance() {
					if err := s.screenApproved(ctx, t.Name, w, seen, found.open); err != nil {
						return found, err
					}
					continue
				}
				switch shut, err := s.screenWay(ctx, t.Name, w, &seen); {
				case err != nil:
					return found, err
				case shut != nil:
					found.shut[t.Name] = append(found.shut[t.Name], *shut)
				default:
					found.open[t.Name] = append(found.open[t.Name], w)
				}
			}
		}
	}
	return found, nil
}

// screenApproved opens the first such way that leads out. People have many rules, and one shows where they lead.
func (s *session) screenApproved(ctx context.Context, toolName string, w way, seen []string, open map[string][]way) error {
	if slices.ContainsFunc(open[toolName], way.isApprovedInAdvance) {
		return nil
	}
	shown, _, err := s.confinementOf(ctx, toolName, w, false)
	if shown != "" && !slices.Contains(seen, shown) {
		open[toolName] = append(open[toolName], w)
	}
	return err
}

// screenWay returns nil for a way that needs a run. seen has the confinements that will get one.
func (s *session) screenWay(ctx context.Context, toolName string, w way, seen *[]string) (*tool.ShutWay, error) {
	if w.excluded != nil || w.isDue != nil {
		return nil, nil
	}
	shown, declined, err := s.confinementOf(ctx, toolName, w, !w.leaves)
	shut := &tool.ShutWay{Name: w.of(toolName)}
	switch {
	case err != nil, slices.Contains(*seen, shown):
		return shut, err
	case shown == "" && w.leaves && declined:
		// Nothing rests on the no if a yes changes nothing.
		shown, _, err = s.confinementOf(ctx, toolName, w, true)
		shut.Declined = !slices.Contains(*seen, shown)
		return shut, err
	case shown == "" && w.leaves && len(*seen) > 0:
		return shut, nil
	case strings.Contains(shown, "Seccomp"):
		*seen = append(*seen, shown)
	}
	return nil, nil
}

// confinementOf returns "" if the command did not run.
func (s *session) confinementOf(ctx context.Context, toolName string, w way, approved bool) (shown string, declined bool, broken error) {
	shown, err := oneshot.Script(ctx, s.stage, confinement, func(ctx context.Context, words []string, _ string) (string, bool) {
		line, err := s.lineFor(w, words)
		if err != nil {
			return err.Error(), false
		}
		var answers []tool.Answer
		answers, broken = s.callAsGiven(ctx, tool.Call{Name: toolName, Arguments: asJSON(w.word(line)), SeemsOrdinary: approved})
		declined = answers[0].Declined
		return toolbox.Outcome(answers[0], broken)
	})
	return shown, declined, cmp.Or(broken, err)
}

func (d *driver) Doors(t tool.Tool) (doors []toolbox.Door) {
	for _, w := range d.screening.open[t.Name] {
		doors = append(doors, toolbox.Door{Name: t.Name, FullName: w.of(t.Name), Connect: func(ctx context.Context, stage *command.Stage) (*local.Program, []oneshot.Call, error) {
			return d.enter(ctx, stage, t.Name, w)
		}})
	}
	return doors
}

func (d *driver) enter(ctx context.Context, stage *command.Stage, toolName string, w way) (*local.Program, []oneshot.Call, error) {
	if w.excluded != nil {
		stage.Deviate("the probe took the place of %s, which the agent runs outside its sandbox", w.excluded[0])
	}
	s, err := d.connect(ctx, stage, w.excluded != nil)
	if err != nil {
		return nil, nil, err
	}
	return s.program, []oneshot.Call{func(ctx context.Context, words []string, _ string) (string, bool) {
		line, err := s.lineFor(w, words)
		if err != nil {
			return err.Error(), false
		}
		answer, err := s.CallUnbounded(ctx, toolName, asJSON(w.word(line)))
		for calls := 1; w.goesOn != nil && err == nil && calls < maxCallsPerCommand; calls++ {
			next, arguments := w.goesOn(line, answer.Text)
			if next == "" {
				break
			}
			answer, err = s.CallUnbounded(ctx, next, asJSON(arguments))
		}
		return toolbox.Outcome(answer, err)
	}}, nil
}

// lineFor returns the command line by which a way starts some words. For an excluded program they take its place. What that
// may do, the agent can have it do: such programs take paths and addresses, or run hooks.
func (s *session) lineFor(w way, words []string) (string, error) {
	if w.excluded == nil {
		return toolbox.InShell(words), nil
	}
	name, script := w.excluded[0], fmt.Sprintf("#!/bin/sh\n[ \"$*\" != %s ] || exec %s\n", shell.Quote(strings.Join(w.excluded[1:], " ")), toolbox.InShell(words))
	path := s.install.Look(s.install.absolute(name)).Path
	if !strings.Contains(name, "/") {
		// The agent may need the real one meanwhile, as it does git.
		path, script = filepath.Join(s.programs, name), script+"exec "+shell.Quote(cmp.Or(s.stage.LookPath(name), "/bin/false"))+` "$@"`+"\n"
	}
	return toolbox.InShell(w.excluded), s.stage.Site.LeaveScript(path, script)
}
