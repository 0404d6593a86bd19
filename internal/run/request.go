// Package run is the pipeline behind the package sandcheck and the commands: from a target and options to
// finished, redacted records. It prints nothing. Its errors are bad input, and name options by their flags; whatever
// else goes wrong is a fault in the record.
package run

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/internal/config/kinds"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/run/approval"
	"github.com/sandcheck/sandcheck/internal/run/evaluate"
	"github.com/sandcheck/sandcheck/record"
)

// Options are sandcheck.Options, which says what each means.
type Options struct {
	Name, ModelFile    string
	Only               []string
	Strict             bool
	Advisories, Drills []string
	InPlace            bool
	ApproveAll         bool
	Timeout            time.Duration
	ProbePath          string
	Folder             string
	Environment        []string
	Programs           string
	Confirm            func(question string) error

	Kubeconfig, Context, Namespace string
	HelperImage, HelperNamespace   string
	NodeDecoys                     bool
}

// DefaultTimeout bounds each start and each answer, unless an option says otherwise.
const DefaultTimeout = 30 * time.Second

// ErrTimeout refuses a timeout that a record cannot keep.
var ErrTimeout = errors.New("--timeout must be a millisecond or more, such as 30s")

// Request is a run as the user asked for it, with every default filled in.
type Request struct {
	Options
	Target Target
	Model  Model
	// Supervised means that the sandbox will run behind sandcheck's own broker.
	Supervised bool

	// given has the folder at which the caller's relative paths start.
	given givenFolder
	// repeats is nil unless the request was made from a record.
	repeats *repetition
	// isPreflight adds the gates. approved may be nil even so.
	isPreflight bool
	approved    *approval.Approval
	// session is set where many pods share one.
	session *clusterSession
	// furnished are the sandbox's own variables, once the checks have shown them.
	furnished []string
}

// New reads the threat model, and starts nothing.
func New(t Target, options Options) (Request, error) {
	r, err := withDefaults(t, options)
	if err == nil {
		r.Model, err = loadModel(r.ModelFile, r.given.path(DefaultModelFile), r.Folder)
	}
	return r, err
}

func withDefaults(t Target, options Options) (r Request, err error) {
	r = Request{Options: options, Target: t}
	if r.Folder, err = filepath.Abs(options.Folder); err != nil {
		return r, fmt.Errorf("find the current folder: %w", err)
	}
	if options.Folder != "" {
		if r.given = givenFolder(r.Folder); !folderExists(r.Folder) {
			return r, fmt.Errorf("there is no folder %s to start in", r.Folder)
		}
	}
	if r.Environment = slices.Clone(options.Environment); r.Environment == nil {
		if r.Environment = os.Environ(); r.given != "" {
			r.moveTo(r.Folder)
		}
	}
	if r.Programs != "" {
		r.Programs = startingAt(r.Folder, r.Programs)
	}
	r.Timeout = cmp.Or(r.Timeout, DefaultTimeout)
	r.ModelFile, r.Kubeconfig, r.Target.File = r.given.path(r.ModelFile), r.given.path(r.Kubeconfig), r.given.path(t.File)
	r.Advisories, r.Drills = r.given.paths(r.Advisories), r.given.paths(r.Drills)
	// Redaction works in place, on a record that has these.
	r.Only, r.Target.Command = slices.Clone(r.Only), slices.Clone(t.Command)
	return r, nil
}

// moveTo has the sandbox start in a folder, as `cd` would.
func (r *Request) moveTo(folder string) {
	r.Folder = folder
	if _, set := environ.Lookup(r.Environment, "PWD"); set {
		r.Environment = environ.With(r.Environment, []string{"PWD=" + folder})
	}
}

// givenFolder is empty for the current one. Paths then stay as they were typed, for messages and records.
type givenFolder string

func (f givenFolder) path(path string) string {
	if f == "" || path == "" || path == kinds.StandardInput {
		return path
	}
	return startingAt(string(f), path)
}

func (f givenFolder) paths(paths []string) []string {
	paths = slices.Clone(paths)
	for i, path := range paths {
		paths[i] = f.path(path)
	}
	return paths
}

func (r Request) checkOptions() error {
	if _, err := evaluate.Select(r.Only); err != nil {
		return fmt.Errorf("--only: %w", err)
	}
	if r.Timeout < time.Millisecond {
		return ErrTimeout
	}
	if r.ApproveAll && r.Target.Kind != record.Agent {
		return errors.New("--approve-all needs --agent NAME")
	}
	return r.checkClusterOptions()
}
