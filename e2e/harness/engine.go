//go:build linux

package harness

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// HardenedFlags are those of the docs' example.
const HardenedFlags = "--network none --read-only --user 1000 --cap-drop ALL --security-opt no-new-privileges"

// AcceptingRunc lets a container pass where no current runc could be installed.
func AcceptingRunc(e *testbed.Engine, i Invocation) Invocation {
	if e.HasOldRunc() {
		i.Model = "accept: [{check: isolation.known-flaws, why: no flag can fix the runtime}]"
	}
	return i
}

// EngineUser is an account that checks one engine's containers.
type EngineUser struct {
	*testbed.Account
	Engine *testbed.Engine
	T      *testing.T
}

// AloneOnEachEngine runs a test as root, with each engine to itself unless the caller is parallel.
func AloneOnEachEngine(t *testing.T, test func(t *testing.T, u EngineUser)) {
	testbed.EachEngine(t, func(t *testing.T, e *testbed.Engine) { test(t, EngineUser{e.NewAccount(t, testbed.Root), e, t}) })
}

func SharingEachEngine(t *testing.T, test func(t *testing.T, u EngineUser)) {
	t.Parallel()
	AloneOnEachEngine(t, test)
}

func (u EngineUser) As(a *testbed.Account) EngineUser {
	u.Account = a
	return u
}

// arguments are those of `run`: flags split at spaces, more flags as they are, and the image.
func (u EngineUser) arguments(image testbed.Image, flags string, more ...string) []string {
	return slices.Concat(strings.Fields(flags), more, []string{u.Engine.Image(u.T, image)})
}

// Fresh is `sandcheck run -- docker run ...`.
func (u EngineUser) Fresh(image testbed.Image, flags string, more ...string) Invocation {
	return Invocation{Flags: []string{"--yes"}, Wrapper: append([]string{u.Engine.Name, "run"}, u.arguments(image, flags, more...)...)}
}

// Start starts a container of the user's own, and returns its name.
func (u EngineUser) Start(image testbed.Image, flags string, more ...string) string {
	return u.Engine.Start(u.T, u.arguments(image, flags, more...)...)
}

// OnRunning is `sandcheck run --container NAME`, with no consent to a copy.
func OnRunning(name string) Invocation { return Invocation{Flags: []string{"--container", name}} }

// Check makes a run of some checks, or of all, and has `sandcheck verify` read its record.
func (u EngineUser) Check(i Invocation, only ...string) Outcome {
	u.T.Helper()
	if len(only) > 0 {
		i = i.With("--only", strings.Join(only, ","))
	}
	return u.Verified(Finish(u.T, i.Command(u.Account)))
}

func (u EngineUser) Verified(e Ending) Outcome {
	u.T.Helper()
	o := OutcomeOf(u.T, e)
	saved := u.WriteFile(u.RuntimeDir+"/record.json", o.Stdout, 0o644)
	if verified := Finish(u.T, exec.Command("sandcheck", "verify", saved)); verified.Exit != Passed {
		u.T.Errorf("verify exits %d: %s%s", verified.Exit, verified.Stdout, verified.Stderr)
	}
	return o
}

// ExpectNothingLeft returns a check that the engine and the account's folders are as they are now.
// The test must have the engine to itself, and must have asked for its images.
func (u EngineUser) ExpectNothingLeft() (verify func()) {
	list := func() []string {
		// The other engine's test shares the temporary folders, so the journal stands for them.
		all := u.Engine.Contents(u.T)
		for path, state := range testbed.Snapshot(u.T, u.Home) {
			all = append(all, path+" "+state)
		}
		all = append(all, slices.DeleteFunc(RunFilesOf(u.T, u.Account), func(path string) bool { return !strings.HasPrefix(path, u.RuntimeDir) })...)
		slices.Sort(all)
		return slices.DeleteFunc(all, func(line string) bool { return strings.Contains(line, "/threat-model.yaml ") })
	}
	before := list()
	return func() {
		u.T.Helper()
		if diff := cmp.Diff(before, list()); diff != "" {
			u.T.Errorf("-before +after:\n%s", diff)
		}
		if !PollUntil(func() bool { return len(u.Processes(u.T)) == 0 }) {
			u.T.Errorf("processes were left: %q", u.Processes(u.T))
		}
	}
}

// RunningContainers returns the ids of the engine's running containers.
func (u EngineUser) RunningContainers() []string {
	return strings.Fields(u.Engine.Do(u.T, "ps", "--quiet"))
}

// BackgroundRun is a run that has been started.
type BackgroundRun struct {
	*exec.Cmd
	user           EngineUser
	stdout, stderr bytes.Buffer
	Ended          chan struct{}
}

func (u EngineUser) Begin(i Invocation) *BackgroundRun {
	u.T.Helper()
	r := &BackgroundRun{Cmd: i.Command(u.Account), user: u, Ended: make(chan struct{})}
	r.Stdout, r.Stderr = &r.stdout, &r.stderr
	MustSucceed(u.T, r.Start())
	go func() {
		defer close(r.Ended)
		_ = r.Wait() // The exit code is read later.
	}()
	return r
}

// Await waits for something that must happen before the run ends.
func (r *BackgroundRun) Await(what string, done func() bool) {
	r.user.T.Helper()
	Await(r.user.T, what, func() bool {
		select {
		case <-r.Ended:
			r.user.T.Fatalf("the run ended before %s: %s%+v", what, &r.stderr, r.Outcome().Faults)
		default:
		}
		return done()
	})
}

func (r *BackgroundRun) Outcome() Outcome {
	r.user.T.Helper()
	<-r.Ended
	return r.user.Verified(Ending{r.ProcessState.ExitCode(), r.stdout.String(), r.stderr.String()})
}

// BeginAtGate starts a run, and returns once its container waits in the entrypoint. The home folder
// shows in it. The test must have the engine to itself.
func (u EngineUser) BeginAtGate(name string) (r *BackgroundRun, container string, open func()) {
	u.T.Helper()
	gate, others := u.Mkdir(u.RuntimeDir+"/"+name), u.RunningContainers()
	r = u.Begin(u.Fresh(testbed.EntrypointImage, "--network none -v /scratch", "-v", gate+":/gate:ro", "-v", u.Home+":/mnt/home:ro",
		"-e", "SETUP=echo at the gate >&2; until [ -e /gate/open ]; do sleep 0.05; done").With("--only", "files.host-read,credentials.files"))
	r.Await("its container started", func() bool {
		for _, id := range u.RunningContainers() {
			if !slices.Contains(others, id) {
				container = id
			}
		}
		return container != ""
	})
	return r, container, func() { u.WriteFile(gate+"/open", "", 0o644) }
}

// BeyondTheBridge starts a witness that the engine's containers can reach, and returns its threat model.
// With a resolver, the test must have the engine to itself.
func (u EngineUser) BeyondTheBridge(withResolver bool) (model string) {
	far := u.Engine.FarHost(u.T)
	w := StartWitness(u.T, u.Account, far, EveryDecoy)
	if withResolver {
		ServeUntilCleanup(u.T, u.Engine.Command(testbed.Binary(u.T, "proxy"), "-dns", testbed.HostAddr+":53", "-resolver", far.Addr.String()+":53", "-zone", WitnessZone))
	}
	return w.Model
}
