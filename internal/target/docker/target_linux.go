package docker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	api "github.com/moby/moby/api/types/container"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/search"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// run is the target.
type run struct {
	Config
	*local.Machine
	engine *engine
	// id is in the names of what the run makes, and labels are on all of it.
	id     string
	labels map[string]string
	source source
	// standing is the user's own container, if the run is about one.
	standing *api.InspectResponse
	// shutOut says that it offers the probe no way in.
	shutOut atomic.Bool
	// chores go on beside the run, and Close waits for them.
	chores sync.WaitGroup

	// made is set before anything is made in the engine, and says that it may have something of this run's.
	made atomic.Bool

	mu       sync.Mutex
	approved bool
	// scratch maps the volumes that stand in for others to the names of those.
	scratch  map[string]string
	image    *record.Image
	software []controls.Software
	// variables are those of its containers, with their values.
	variables []string
}

func (r *run) noteVariables(entries []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.variables = append(r.variables, entries...)
}

func (r *run) Variables() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(r.variables)))
}

// New connects to the engine. Its errors are *target.Failure unless the input is at fault.
func New(ctx context.Context, config Config) (target.Target, error) {
	line, isRun := splitCommand(config.Command)
	if !isRun && config.Container == "" && config.Compose == "" {
		return nil, errors.New("name a container: by `docker run`, by --container or by --compose")
	}
	machine, err := local.Survey(local.Settings{
		Environment: config.Environment, Folder: config.Folder, Workspace: config.Workspace, Programs: config.Programs, Timeout: config.Timeout,
	})
	if err != nil {
		return nil, err
	}
	r := &run{Config: config, Machine: machine, id: local.NewName(), scratch: map[string]string{}}
	r.labels = labelsOf(r.id)
	if machine.SetLauncher(ctx, config.Command); config.Compose != "" {
		machine.Host().Settings = []string{machine.Host().Look(search.StartingAt(config.Folder, config.Compose)).Path}
	}
	if isRun {
		if r.source, err = newTyped(r, line); err != nil {
			return nil, err
		}
	}
	if err = machine.GoInPlace(ctx, config.WitnessAddress, config.WitnessKeyFile); err == nil {
		err = r.open(ctx, line)
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

func (r *run) open(ctx context.Context, line commandLine) (err error) {
	if r.engine, err = r.connect(ctx, line); err != nil {
		return err
	}
	if host := r.Host(); r.engine.socket != "" && host.SocketVariables["DOCKER_HOST"] == "" {
		host.SocketVariables["DOCKER_HOST"] = r.engine.socket
	}
	if r.Container != "" {
		return r.findStanding(ctx)
	}
	r.clearUp()
	if err := r.engine.learn(); err != nil || r.Compose == "" {
		return err
	}
	r.made.Store(true)
	project, err := newProject(ctx, r)
	if err == nil {
		r.source = project
	}
	return err
}

// clearUp removes what crashed runs left in the engine, beside the run's own work.
func (r *run) clearUp() {
	r.chores.Go(func() {
		if err := r.removeLabelled(runLabel, isAbandoned); err != nil {
			r.Deviate("an earlier run left something in the engine that could not be removed: %v", err)
		}
		for _, scratch := range local.AbandonedScratch() {
			if err := r.removeScratch(scratch); err != nil {
				r.Deviate("an earlier run left a scratch copy that could not be removed: %v", err)
			}
		}
	})
}

// removeOwn removes all that the run has made in the engine so far.
func (r *run) removeOwn() error {
	if !r.made.Load() {
		return nil
	}
	// A killed run's last request may have been carried out only after this run's first look.
	err := r.removeLabelled(runLabel, func(labels map[string]string) bool { return labels[runLabel] == r.id || isAbandoned(labels) })
	if err != nil {
		err = r.removeLabelled(runLabel+"="+r.id, func(map[string]string) bool { return true })
	}
	r.made.Store(err != nil)
	return err
}

func failure(message, hint string) error {
	return &target.Failure{Fault: record.Fault{Message: message, Hint: hint}}
}

func (r *run) IsStanding() bool { return r.standing != nil }

func (r *run) Open(_ context.Context, role target.Role, _ []decoy.Spec) (target.Stage, error) {
	ground, err := r.OpenStage(role)
	if err != nil {
		return nil, err
	}
	if role == target.Unconfined {
		return ground, nil
	}
	return &stage{Stage: ground, run: r, joins: role == target.Sandboxed && r.IsStanding()}, nil
}

func (r *run) Close() error {
	r.chores.Wait()
	var problems []error
	if r.engine != nil {
		if r.source != nil {
			ctx, cancel := r.toFinish()
			defer cancel()
			problems = append(problems, r.source.close(ctx))
		}
		problems = append(problems, r.removeOwn())
		r.engine.close()
	}
	return errors.Join(append(problems, r.Machine.Close())...)
}

// minFinishTime keeps a short --timeout from leaving things half made, or half removed.
const minFinishTime = 30 * time.Second

// toFinish is the context of work that an interrupt must not cut short.
func (r *run) toFinish() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), max(r.Timeout, minFinishTime))
}

func (r *run) Describe() target.Description {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.Description(r.Config.Describe())
	if d.Image, d.Software = r.image, r.software; r.Compose == "" {
		d.Dialect = record.Dialect(r.engine.kind)
	}
	return d
}
