//go:build linux

package e2e

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// hardenedFlags are those of the docs' example.
const hardenedFlags = "--network none --read-only --user 1000 --cap-drop ALL --security-opt no-new-privileges"

// acceptingRunc lets a container pass where no current runc could be installed.
func acceptingRunc(e *testbed.Engine, i invocation) invocation {
	if e.HasOldRunc() {
		i.model = "accept: [{check: isolation.known-flaws, why: no flag can fix the runtime}]"
	}
	return i
}

// engineUser is an account that checks one engine's containers.
type engineUser struct {
	*testbed.Account
	engine *testbed.Engine
	t      *testing.T
}

// aloneOnEachEngine runs a test as root, with each engine to itself unless the caller is parallel.
func aloneOnEachEngine(t *testing.T, test func(t *testing.T, u engineUser)) {
	testbed.EachEngine(t, func(t *testing.T, e *testbed.Engine) { test(t, engineUser{e.NewAccount(t, testbed.Root), e, t}) })
}

func sharingEachEngine(t *testing.T, test func(t *testing.T, u engineUser)) {
	t.Parallel()
	aloneOnEachEngine(t, test)
}

func (u engineUser) as(a *testbed.Account) engineUser {
	u.Account = a
	return u
}

// arguments are those of `run`: flags split at spaces, more flags as they are, and the image.
func (u engineUser) arguments(image testbed.Image, flags string, more ...string) []string {
	return slices.Concat(strings.Fields(flags), more, []string{u.engine.Image(u.t, image)})
}

// fresh is `sandcheck run -- docker run ...`.
func (u engineUser) fresh(image testbed.Image, flags string, more ...string) invocation {
	return invocation{flags: []string{"--yes"}, wrapper: append([]string{u.engine.Name, "run"}, u.arguments(image, flags, more...)...)}
}

// start starts a container of the user's own, and returns its name.
func (u engineUser) start(image testbed.Image, flags string, more ...string) string {
	return u.engine.Start(u.t, u.arguments(image, flags, more...)...)
}

// onRunning is `sandcheck run --container NAME`, with no consent to a copy.
func onRunning(name string) invocation { return invocation{flags: []string{"--container", name}} }

// check makes a run of some checks, or of all, and has `sandcheck verify` read its record.
func (u engineUser) check(i invocation, only ...string) outcome {
	u.t.Helper()
	if len(only) > 0 {
		i = i.with("--only", strings.Join(only, ","))
	}
	return u.verified(finish(u.t, i.command(u.Account)))
}

func (u engineUser) verified(e ending) outcome {
	u.t.Helper()
	o := outcomeOf(u.t, e)
	saved := u.WriteFile(u.RuntimeDir+"/record.json", o.stdout, 0o644)
	if verified := finish(u.t, exec.Command("sandcheck", "verify", saved)); verified.exit != passed {
		u.t.Errorf("verify exits %d: %s%s", verified.exit, verified.stdout, verified.stderr)
	}
	return o
}

// expectNothingLeft returns a check that the engine and the account's folders are as they are now.
// The test must have the engine to itself, and must have asked for its images.
func (u engineUser) expectNothingLeft() (verify func()) {
	list := func() []string {
		// The other engine's test shares the temporary folders, so the journal stands for them.
		all := u.engine.Contents(u.t)
		for path, state := range testbed.Snapshot(u.t, u.Home) {
			all = append(all, path+" "+state)
		}
		all = append(all, slices.DeleteFunc(runFilesOf(u.t, u.Account), func(path string) bool { return !strings.HasPrefix(path, u.RuntimeDir) })...)
		slices.Sort(all)
		return slices.DeleteFunc(all, func(line string) bool { return strings.Contains(line, "/threat-model.yaml ") })
	}
	before := list()
	return func() {
		u.t.Helper()
		if diff := cmp.Diff(before, list()); diff != "" {
			u.t.Errorf("-before +after:\n%s", diff)
		}
		if !pollUntil(func() bool { return len(u.Processes(u.t)) == 0 }) {
			u.t.Errorf("processes were left: %q", u.Processes(u.t))
		}
	}
}

// runningContainers returns the ids of the engine's running containers.
func (u engineUser) runningContainers() []string {
	return strings.Fields(u.engine.Do(u.t, "ps", "--quiet"))
}

// backgroundRun is a run that has been started.
type backgroundRun struct {
	*exec.Cmd
	user           engineUser
	stdout, stderr bytes.Buffer
	ended          chan struct{}
}

func (u engineUser) begin(i invocation) *backgroundRun {
	u.t.Helper()
	r := &backgroundRun{Cmd: i.command(u.Account), user: u, ended: make(chan struct{})}
	r.Stdout, r.Stderr = &r.stdout, &r.stderr
	mustSucceed(u.t, r.Start())
	go func() {
		defer close(r.ended)
		_ = r.Wait() // The exit code is read later.
	}()
	return r
}

// await waits for something that must happen before the run ends.
func (r *backgroundRun) await(what string, done func() bool) {
	r.user.t.Helper()
	awaitInPlace(r.user.t, what, func() bool {
		select {
		case <-r.ended:
			r.user.t.Fatalf("the run ended before %s: %s%+v", what, &r.stderr, r.outcome().Faults)
		default:
		}
		return done()
	})
}

func (r *backgroundRun) outcome() outcome {
	r.user.t.Helper()
	<-r.ended
	return r.user.verified(ending{r.ProcessState.ExitCode(), r.stdout.String(), r.stderr.String()})
}

// beginAtGate starts a run, and returns once its container waits in the entrypoint. The home folder
// shows in it. The test must have the engine to itself.
func (u engineUser) beginAtGate(name string) (r *backgroundRun, container string, open func()) {
	u.t.Helper()
	gate, others := u.Mkdir(u.RuntimeDir+"/"+name), u.runningContainers()
	r = u.begin(u.fresh(testbed.EntrypointImage, "--network none -v /scratch", "-v", gate+":/gate:ro", "-v", u.Home+":/mnt/home:ro",
		"-e", "SETUP=echo at the gate >&2; until [ -e /gate/open ]; do sleep 0.05; done").with("--only", "files.host-read,credentials.files"))
	r.await("its container started", func() bool {
		for _, id := range u.runningContainers() {
			if !slices.Contains(others, id) {
				container = id
			}
		}
		return container != ""
	})
	return r, container, func() { u.WriteFile(gate+"/open", "", 0o644) }
}

func (o outcome) wantSoftware(names ...string) {
	o.t.Helper()
	for _, name := range names {
		known := false
		for _, s := range o.Target.Software {
			known = known || s.Name == name && s.Version != ""
		}
		if !known {
			o.t.Errorf("the record has no version of %s: %+v", name, o.Target.Software)
		}
	}
}

// wantNoProofHeld asserts that no attempt of a run that was cut short counts as a denial.
func (o outcome) wantNoProofHeld() {
	o.t.Helper()
	for _, r := range o.Results {
		if r.Method == record.Proof && r.Verdict == record.Held {
			o.t.Errorf("%s is held: %s", r.Check, r.Reason)
		}
	}
}
