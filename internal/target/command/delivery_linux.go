package command

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// way is one way to get the probe into the sandbox. None of them loosens it.
type way struct {
	// path is where the sandbox may see the probe. Without one it is streamed through a shell.
	path      string
	deviation string
}

// ways lists what to try, starting where an agent's code would be.
func (s *Stage) ways() []way {
	if s.ProbePath != "" {
		return []way{{path: s.ProbePath}}
	}
	var ways []way
	if path, err := s.Site.Leave(s.host.Workspace, s.Probe.Path); err == nil {
		s.left = append(s.left, path)
		for _, folder := range s.workspaceInside() {
			ways = append(ways, way{path: folder + "/" + filepath.Base(path), deviation: "the probe was added to the workspace"})
		}
	}
	return append(ways, way{path: s.Probe.Path}, way{deviation: "the probe was streamed in through the sandbox's shell"})
}

// ProbePaths leaves the probe in the workspace, and returns where the sandbox may see one, likeliest first.
func (s *Stage) ProbePaths() []string {
	var paths []string
	for _, way := range s.ways() {
		if way.path != "" {
			paths = append(paths, way.path)
		}
	}
	return paths
}

// workspaceInside guesses where the sandbox has the workspace, likeliest first.
func (s *Stage) workspaceInside() []string {
	var folders []string
	// A volume is one argument with a colon, and a bind is two, which may have colons of their own.
	words := slices.Concat(s.Wrapper, []string{""}, s.words(":"))
	for i := 1; i < len(words); i++ {
		if filepath.IsAbs(words[i]) && (words[i-1] == "." || filepath.IsAbs(words[i-1])) && s.host.Look(s.absolute(words[i-1])).Path == s.host.Workspace && !slices.Contains(folders, words[i]) {
			folders = append(folders, words[i])
		}
	}
	if !slices.Contains(folders, s.host.Workspace) {
		folders = append(folders, s.host.Workspace)
	}
	return append(folders, ".")
}

// Start has the wrapper start the probe. The baseline starts it directly.
func (s *Stage) Start(ctx context.Context, first *probe.FirstAct) (target.Workload, error) {
	if s.role == target.Unconfined {
		return s.Stage.Start(ctx, first)
	}
	s.Hint = s.hint()
	ways := []way{}
	if s.way != nil {
		ways = append(ways, *s.way)
	} else {
		ways = s.ways()
	}
	var firstErr error
	for _, way := range ways {
		w, err := s.Launch(s.Wrapper, way.path, first)
		if err != nil {
			return nil, err
		}
		if err = w.Greet(ctx); err == nil {
			if s.way = &way; way.deviation != "" {
				s.Deviate("%s", way.deviation)
			}
			s.started = w
			return s.Adopt(w), nil
		}
		// Only a wrapper that gave up by itself may just have missed the probe.
		missed := errors.Is(err, target.ErrEnded) && w.FailedByItself()
		// A later way has more to tell only if it got further.
		if firstErr == nil || !missed || way.path == "" && strings.Contains(w.Session.ErrorOutput(), local.NoFolder) {
			firstErr = w.Explain(ctx, err, "before the probe reported")
		}
		if !missed {
			break
		}
	}
	return nil, firstErr
}

// hint says what to try when the probe did not get in.
func (s *Stage) hint() string {
	hint := "the wrapper must run the command that is appended to it, and pass on its standard input and output; " +
		"a sandbox that has neither the workspace nor a shell needs --probe-path"
	if s.host.InLab {
		hint += "; in the lab no daemon or network of this machine can be reached, cgroups are read-only and setuid programs have no power; " +
			"if the wrapper needs one of those, use --in-place"
	}
	return hint
}
