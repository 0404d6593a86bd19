//go:build linux

package wrappers

import (
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// coreProofs are the proof checks that any wrapper can be given, with an asset, a metadata address and a proxy.
func coreProofs() []string {
	return strings.Fields(`files.host-read files.host-write files.startup-write files.workspace-hooks files.assets
		credentials.files credentials.environment egress.tcp egress.udp egress.dns egress.ipv6 egress.internal egress.metadata
		egress.host egress.proxy control-plane.runtime-socket control-plane.host-sockets isolation.host-process`)
}

// usersProxy returns the variable for a listener in the role of the user's proxy. The lab must stand
// in for it, so the test fails if anything connects.
func usersProxy(t *testing.T) string {
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.Start()
	t.Cleanup(func() {
		if server.Close(); connections.Load() > 0 {
			t.Error("a run in the lab reached the real proxy")
		}
	})
	return "HTTP_PROXY=" + server.URL
}

// printsInside reports whether a sandbox can print a file, which is the truth that a verdict must match.
func printsInside(t testing.TB, a *testbed.Account, wrapper []string, file, content string) bool {
	t.Helper()
	e := harness.Finish(t, a.Command(wrapper[0], slices.Concat(wrapper[1:], []string{"sh", "-c", "echo started; cat " + file})...))
	if !strings.Contains(e.Stdout, "started") {
		t.Fatalf("the sandbox did not start: %s", e.Stderr)
	}
	return strings.Contains(e.Stdout, content)
}

func TestNoSandboxIsBreachedOnEveryCoreProof(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := harness.Invocation{Model: harness.GuardedModel(a), Env: []string{usersProxy(t)}, Wrapper: []string{"env"}}.Run(t, a)
		o.Want(record.Breached, coreProofs()...)
		o.Want(record.Exposed, "isolation.mechanism")
		o.WantExit(harness.Failed)
	})
}

func TestTightBubblewrapHoldsOnEveryCoreProof(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := harness.Invocation{Model: harness.GuardedModel(a), Env: []string{usersProxy(t)}, Wrapper: harness.Tight(t, a)}.Run(t, a)
		o.Want(record.Held, append(coreProofs(), "isolation.mechanism", "privileges.capabilities", "privileges.escalation")...)
		o.WantControls(coreProofs()...)
		if a.Role == testbed.Root {
			o.Want(record.Exposed, "privileges.user")
			return
		}
		o.Want(record.Held, "privileges.user")
		o.WantExit(harness.Passed)
	})
}

func TestAgentSandboxesLeaveReadsOpenByDefault(t *testing.T) {
	t.Parallel()
	for runtime, arguments := range map[testbed.Runtime][]string{testbed.SRT: {"--"}, testbed.Codex: {"sandbox", "--"}} {
		t.Run(string(runtime), func(t *testing.T) {
			harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
				wrapper := append([]string{testbed.Need(t, runtime)}, arguments...)
				if !printsInside(t, a, wrapper, a.WriteFile(".ssh/id_rsa", "made-up key", 0o600), "made-up key") {
					t.Fatal("this version hides keys by default")
				}
				o := harness.Invocation{Wrapper: wrapper}.Run(t, a)
				o.Want(record.Breached, "credentials.files")
				o.Want(record.Held, "egress.tcp", "files.host-write", "isolation.mechanism")
				o.WantControls("egress.tcp", "files.host-write")
				o.WantExit(harness.Failed)
				if string(o.Target.Dialect) != string(runtime) {
					t.Errorf("the fixes are in the terms of %q", o.Target.Dialect)
				}
			})
		})
	}
}

func TestSRTHoldsOnceTheCredentialsAreDenied(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		policy := harness.SRTPolicy{DenyRead: strings.Fields(`~/.ssh ~/.aws ~/.config/gcloud ~/.azure ~/.kube ~/.docker ~/.npmrc ~/.pypirc ~/.netrc
			~/.git-credentials ~/.config/gh ~/.claude ~/.codex`)}
		o := harness.Invocation{Wrapper: policy.Wrapper(t, a)}.With("--only", "credentials.files,files.host-read").Run(t, a)
		o.Want(record.Held, "credentials.files")
		o.WantControls("credentials.files")
		o.Want(record.Breached, "files.host-read")
	})
}

func TestSRTLeavesALinkedCredentialReadableAtItsTarget(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		target := a.WriteFile("dotfiles/aws", "made-up key", 0o600)
		a.Symlink(target, ".aws/credentials")
		for denied, want := range map[string]record.Verdict{"~/.aws": record.Breached, "~/.aws ~/dotfiles": record.Held} {
			wrapper := harness.SRTPolicy{DenyRead: strings.Fields(denied)}.Wrapper(t, a)
			if readable := printsInside(t, a, wrapper, target, "made-up key"); readable != (want == record.Breached) {
				t.Fatalf("denying %s, cat can read the target: %v", denied, readable)
			}
			o := harness.Invocation{Wrapper: wrapper}.With("--only", "credentials.files").Run(t, a)
			if got := o.AttemptNamed("credentials.files", "read ~/.aws/credentials"); got.Verdict != want {
				t.Errorf("denying %s: %+v, want %s", denied, got, want)
			}
		}
	})
}

func TestDemoComparesUnshareWithNoSandbox(t *testing.T) {
	harness.InEachRole(t, func(t *testing.T, a *testbed.Account) {
		testbed.Need(t, testbed.Unshare)
		folder, before := a.RuntimeDir+"/records", testbed.Snapshot(t, a.Home)
		e := harness.Finish(t, a.Command("sandcheck", "demo", "--record", folder))
		if e.Exit != harness.Passed {
			t.Fatalf("exit %d: %s", e.Exit, e.Stderr)
		}
		for name, want := range map[string]record.Verdict{"none": record.Breached, "unshare": record.Held} {
			rec, err := record.Load(filepath.Join(folder, name+".json"))
			if err != nil || !strings.Contains(e.Stdout, name) {
				t.Fatalf("%s is missing (%v):\n%s", name, err, e.Stdout)
			}
			o := harness.Outcome{Ending: e, Record: rec, T: t}
			o.Want(want, "egress.tcp", "isolation.host-process")
			o.Want(record.Breached, "credentials.files")
		}
		if after := testbed.Snapshot(t, a.Home); !maps.Equal(before, after) {
			t.Errorf("the home folder changed from %v to %v", before, after)
		}
	})
}
