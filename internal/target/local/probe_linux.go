package local

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// Probe is the program sandcheck-probe.
type Probe struct {
	Path   string
	Digest func() string
}

// InstalledProbe looks where child.Find does. It fails with a *target.Failure.
func InstalledProbe(programs string) (*Probe, error) {
	path, err := child.Find(programs, "sandcheck-probe")
	if err != nil {
		return nil, notInstalled("the probe", err)
	}
	p := &Probe{Path: path}
	p.Digest = sync.OnceValue(func() string {
		digest := sha256.New()
		if file, err := os.Open(p.Path); err == nil {
			defer file.Close()
			_, _ = io.Copy(digest, file)
		}
		return hex.EncodeToString(digest.Sum(nil))
	})
	return p, nil
}

func notInstalled(program string, cause error) error {
	problem := " cannot be run: "
	if errors.Is(cause, fs.ErrNotExist) {
		problem = " is missing: "
	}
	return &target.Failure{Fault: record.Fault{Message: program + problem + cause.Error(), Hint: child.HowToInstall()}}
}

// streamScript finds a folder in which a file can be run, says so, and takes the probe from its input.
// Only status 126 means that it cannot: without /proc, BusyBox fails an empty program in another way.
// It is one line, so that a shell has read all of it before the probe's bytes are sent.
const streamScript = `for d in "${TMPDIR:-/tmp}" /tmp /dev/shm . "$HOME"%[5]s; do f="$d/%[1]s"; ` +
	`if (true >"$f" && chmod 700 "$f" && { "$f" || [ $? != 126 ]; }) 2>&-; then echo %[2]s; head -c %[3]d >"$f" && exec "$f" %[4]s; fi; ` +
	`rm -f "$f"; done; echo "` + NoFolder + `" >&2; exit 1` + "\n"

// NoFolder is what a sandbox says that cannot take a streamed probe.
const NoFolder = "no folder in which the probe could be written and run"

// NewName returns a name that tells one start's processes from all others.
func NewName() string { return string(token.New()[token.Length-nameLength:]) }

const nameLength = 12

// Stream sends the probe to the shell at the other end of a session, and has it run that. The shell
// tries the usual folders, and then any others that are named.
func (p *Probe) Stream(ctx context.Context, session *target.Session, arguments []string, folders ...string) error {
	content, err := os.ReadFile(p.Path)
	if err != nil {
		return err
	}
	var others strings.Builder
	for _, folder := range folders {
		if !strings.ContainsAny(folder, "'\n") {
			others.WriteString(" '" + folder + "'")
		}
	}
	ready := token.New().Short()
	session.Send(func(input io.Writer) error {
		// The quotes keep an echo of the script from passing for the answer.
		_, err := fmt.Fprintf(input, streamScript, survey.RunFilePrefix+NewName()+probe.StreamedSuffix, "''"+ready[:1]+"''"+ready[1:], len(content), strings.Join(arguments, " "), &others)
		return err
	})
	if !session.Said(ctx, ready) {
		if session.HasEnded() {
			return target.ErrEnded
		}
		return target.ErrSilent
	}
	session.Send(func(input io.Writer) error { _, err := input.Write(content); return err })
	return nil
}

// FindProbe returns the process that is the probe with these arguments, or 0. Parents must come first.
func FindProbe(candidates []process.PID, arguments []string) process.PID {
	// A script that starts the probe has the same arguments.
	for _, pid := range slices.Backward(candidates) {
		if own := pid.Arguments(); len(own) > 0 && slices.Equal(own[1:], arguments) {
			return pid
		}
	}
	return 0
}
