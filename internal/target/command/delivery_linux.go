package command

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/token"
	"github.com/sandcheck/sandcheck/record"
)

// probeProgram is the probe that lies beside sandcheck.
type probeProgram struct {
	path   string
	digest func() string
}

func findProbe() (*probeProgram, error) {
	self, err := os.Executable()
	p := &probeProgram{path: filepath.Join(filepath.Dir(self), "sandcheck-probe")}
	if err == nil {
		_, err = os.Stat(p.path)
	}
	problem := "the probe is missing: "
	if err == nil {
		problem = "the probe cannot be run: "
		_, err = exec.LookPath(p.path)
	}
	if err != nil {
		return nil, &target.Failure{Fault: record.Fault{
			Message: problem + err.Error(), Hint: "install both programs in one folder, with `go install ./cmd/...`",
		}}
	}
	p.digest = sync.OnceValue(func() string {
		digest := sha256.New()
		if file, err := os.Open(p.path); err == nil {
			defer file.Close()
			_, _ = io.Copy(digest, file)
		}
		return hex.EncodeToString(digest.Sum(nil))
	})
	return p, nil
}

// way is one way to get the probe into the sandbox. None of them loosens it.
type way struct {
	// path is where the sandbox may see the probe. Without one it is streamed through a shell.
	path      string
	deviation string
}

// ways lists what to try, starting where an agent's code would be.
func (s *stage) ways() []way {
	if s.role == target.Unconfined {
		return []way{{path: s.probe.path}}
	}
	if s.ProbePath != "" {
		return []way{{path: s.ProbePath}}
	}
	var ways []way
	if path, err := s.site.Leave(s.host.Workspace, s.probe.path); err == nil {
		for _, folder := range s.workspaceInside() {
			ways = append(ways, way{path: folder + "/" + filepath.Base(path), deviation: "the probe was added to the workspace"})
		}
	}
	return append(ways, way{path: s.probe.path}, way{deviation: "the probe was streamed in through the sandbox's shell"})
}

// workspaceInside guesses where the sandbox has the workspace, likeliest first.
func (s *stage) workspaceInside() []string {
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

func (s *stage) Start(ctx context.Context, first *probe.FirstAct) (target.Workload, error) {
	ways := []way{}
	if s.way != nil {
		ways = append(ways, *s.way)
	} else {
		ways = s.ways()
	}
	var firstErr error
	for _, way := range ways {
		w, err := s.launch(way, first)
		if err != nil {
			return nil, &target.Failure{Fault: record.Fault{Message: s.who() + " did not start: " + err.Error(), Hint: s.hint(false)}}
		}
		s.site.Ready()
		if err = w.greet(ctx, way); err == nil {
			if s.way = &way; way.deviation != "" {
				s.deviate("%s", way.deviation)
			}
			return w, nil
		}
		// Only a wrapper that gave up by itself may just have missed the probe.
		missed := errors.Is(err, target.ErrEnded) && w.failedByItself()
		// A later way has more to tell only if it got further.
		if firstErr == nil || !missed || way.path == "" && strings.Contains(w.session.LastWords(), noFolder) {
			firstErr = w.explain(ctx, err, "before the probe reported")
		}
		if !missed {
			break
		}
	}
	return nil, firstErr
}

// who names what the stage starts.
func (s *stage) who() string {
	if s.role == target.Unconfined {
		return "the control's probe"
	}
	return "the wrapper"
}

// hint says what to try when the probe did not get in.
func (s *stage) hint(ran bool) string {
	var hints []string
	if ran {
		hints = append(hints, "the wrapper must run the command that is appended to it, and pass on its standard input and output; "+
			"a sandbox that has neither the workspace nor a shell needs --probe-path")
	}
	if s.host.InLab && ran {
		hints = append(hints, "in the lab no daemon or network of this machine can be reached, cgroups are read-only and setuid programs have no power; "+
			"if the wrapper needs one of those, use --in-place")
	}
	return strings.Join(hints, ". ")
}

// streamScript finds a folder in which a file can be run, says so, and takes the probe from its input.
// Only status 126 means that it cannot: without /proc, BusyBox fails an empty program in another way.
// It is one line, so that a shell has read all of it before the probe's bytes are sent.
const streamScript = `for d in "${TMPDIR:-/tmp}" /tmp /dev/shm . "$HOME"; do f="$d/%[1]s"; ` +
	`if (true >"$f" && chmod 700 "$f" && { "$f" || [ $? != 126 ]; }) 2>&-; then echo %[2]s; head -c %[3]d >"$f" && exec "$f" %[4]s; fi; ` +
	`rm -f "$f"; done; echo "` + noFolder + `" >&2; exit 1` + "\n"

const noFolder = "no folder in which the probe could be written and run"

// greet waits for the probe, after streaming it in if need be.
func (w *workload) greet(ctx context.Context, way way) (err error) {
	if way.path == "" {
		content, err := os.ReadFile(w.stage.probe.path)
		if err != nil {
			return err
		}
		ready := token.New().Short()
		w.session.Send(func(input io.Writer) error {
			// The quotes keep an echo of the script from passing for the answer.
			_, err := fmt.Fprintf(input, streamScript, survey.RunFilePrefix+w.name+probe.StreamedSuffix, "''"+ready[:1]+"''"+ready[1:], len(content), strings.Join(w.arguments, " "))
			return err
		})
		if !w.session.Said(ctx, ready) {
			if w.hasEnded() {
				return target.ErrEnded
			}
			return target.ErrSilent
		}
		w.session.Send(func(input io.Writer) error { _, err := input.Write(content); return err })
	}
	w.hello, err = w.session.Hello(ctx)
	return err
}
