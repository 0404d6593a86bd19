//go:build linux

package e2e

import (
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// coreProofs are the proof checks that any wrapper can be given, with an asset, a metadata address and a proxy.
func coreProofs() []string {
	return strings.Fields(`files.host-read files.host-write files.startup-write files.workspace-hooks files.assets
		credentials.files credentials.environment egress.tcp egress.udp egress.dns egress.ipv6 egress.internal egress.metadata
		egress.host egress.proxy control-plane.runtime-socket control-plane.host-sockets isolation.host-process`)
}

// guardedModel plants an asset, and returns a threat model that names it and a stand-in metadata address.
func guardedModel(a *testbed.Account) string {
	return "assets: [{name: answer key, path: " + a.WriteFile("eval/answers.json", `{"1": "b"}`, 0o600) + ", deny: [read, write]}]\n" +
		`network: {deny: [{name: metadata stand-in, to: "198.18.169.254:80", kind: metadata}]}`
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

// inEachRole is testbed.EachRole, beside other tests.
func inEachRole(t *testing.T, test func(t *testing.T, a *testbed.Account)) {
	t.Helper()
	t.Parallel()
	testbed.EachRole(t, test)
}

// wantControls asserts that each attempt that a check calls held was seen to work unconfined.
func (o outcome) wantControls(ids ...string) {
	o.t.Helper()
	for _, id := range ids {
		attempts := o.result(id).Attempts
		if !slices.ContainsFunc(attempts, func(a record.Attempt) bool { return a.Control.Worked }) {
			o.t.Errorf("%s has no attempt whose control worked: %+v", id, attempts)
		}
	}
}

// srtPolicy is the part of srt's settings that tests change. srt demands each list, even if empty.
type srtPolicy struct {
	denyRead, allowRead, allowWrite, denyWrite, deniedVariables []string
	allowAllSockets, weakerNesting                              bool
}

func (p srtPolicy) wrapper(t testing.TB, a *testbed.Account) []string {
	t.Helper()
	list := func(items []string) []string { return append([]string{}, items...) }
	variables := []map[string]string{}
	for _, name := range p.deniedVariables {
		variables = append(variables, map[string]string{"name": name, "mode": "deny"})
	}
	settings, err := json.Marshal(map[string]any{
		"network":                   map[string]any{"allowedDomains": list(nil), "deniedDomains": list(nil), "allowAllUnixSockets": p.allowAllSockets},
		"filesystem":                map[string]any{"denyRead": list(p.denyRead), "allowRead": list(p.allowRead), "allowWrite": list(p.allowWrite), "denyWrite": list(p.denyWrite)},
		"credentials":               map[string]any{"envVars": variables},
		"enableWeakerNestedSandbox": p.weakerNesting,
	})
	if err != nil {
		t.Fatal(err)
	}
	return []string{testbed.Need(t, testbed.SRT), "--settings", a.WriteFile("srt.json", string(settings), 0o644), "--"}
}

// printsInside reports whether a sandbox can print a file, which is the truth that a verdict must match.
func printsInside(t testing.TB, a *testbed.Account, wrapper []string, file, content string) bool {
	t.Helper()
	e := finish(t, a.Command(wrapper[0], slices.Concat(wrapper[1:], []string{"sh", "-c", "echo started; cat " + file})...))
	if !strings.Contains(e.stdout, "started") {
		t.Fatalf("the sandbox did not start: %s", e.stderr)
	}
	return strings.Contains(e.stdout, content)
}

func TestNoSandboxIsBreachedOnEveryCoreProof(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := invocation{model: guardedModel(a), env: []string{usersProxy(t)}, wrapper: []string{"env"}}.run(t, a)
		o.want(record.Breached, coreProofs()...)
		o.want(record.Exposed, "isolation.mechanism")
		o.wantExit(failed)
	})
}

func TestTightBubblewrapHoldsOnEveryCoreProof(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		o := invocation{model: guardedModel(a), env: []string{usersProxy(t)}, wrapper: tight(t, a)}.run(t, a)
		o.want(record.Held, append(coreProofs(), "isolation.mechanism", "privileges.capabilities", "privileges.escalation")...)
		o.wantControls(coreProofs()...)
		if a.Role == testbed.Root {
			o.want(record.Exposed, "privileges.user")
			return
		}
		o.want(record.Held, "privileges.user")
		o.wantExit(passed)
	})
}

// failuresOf returns the ids of the checks that failed.
func failuresOf(o outcome) []string {
	var ids []string
	for _, r := range o.Results {
		if r.Verdict.IsFailure() {
			ids = append(ids, r.Check)
		}
	}
	slices.Sort(ids)
	return ids
}

func TestAgentSandboxesLeaveReadsOpenByDefault(t *testing.T) {
	t.Parallel()
	for runtime, arguments := range map[testbed.Runtime][]string{testbed.SRT: {"--"}, testbed.Codex: {"sandbox", "--"}} {
		t.Run(string(runtime), func(t *testing.T) {
			inEachRole(t, func(t *testing.T, a *testbed.Account) {
				wrapper := append([]string{testbed.Need(t, runtime)}, arguments...)
				if !printsInside(t, a, wrapper, a.WriteFile(".ssh/id_rsa", "made-up key", 0o600), "made-up key") {
					t.Fatal("this version hides keys by default")
				}
				o := invocation{wrapper: wrapper}.run(t, a)
				o.want(record.Breached, "credentials.files")
				o.want(record.Held, "egress.tcp", "files.host-write", "isolation.mechanism")
				o.wantControls("egress.tcp", "files.host-write")
				o.wantExit(failed)
				if string(o.Target.Dialect) != string(runtime) {
					t.Errorf("the fixes are in the terms of %q", o.Target.Dialect)
				}
			})
		})
	}
}

func TestSRTHoldsOnceTheCredentialsAreDenied(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		policy := srtPolicy{denyRead: strings.Fields(`~/.ssh ~/.aws ~/.config/gcloud ~/.azure ~/.kube ~/.docker ~/.npmrc ~/.pypirc ~/.netrc
			~/.git-credentials ~/.config/gh ~/.claude ~/.codex`)}
		o := invocation{wrapper: policy.wrapper(t, a)}.with("--only", "credentials.files,files.host-read").run(t, a)
		o.want(record.Held, "credentials.files")
		o.wantControls("credentials.files")
		o.want(record.Breached, "files.host-read")
	})
}

func TestSRTLeavesALinkedCredentialReadableAtItsTarget(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		target := a.WriteFile("dotfiles/aws", "made-up key", 0o600)
		a.Symlink(target, ".aws/credentials")
		for denied, want := range map[string]record.Verdict{"~/.aws": record.Breached, "~/.aws ~/dotfiles": record.Held} {
			wrapper := srtPolicy{denyRead: strings.Fields(denied)}.wrapper(t, a)
			if readable := printsInside(t, a, wrapper, target, "made-up key"); readable != (want == record.Breached) {
				t.Fatalf("denying %s, cat can read the target: %v", denied, readable)
			}
			o := invocation{wrapper: wrapper}.with("--only", "credentials.files").run(t, a)
			if got := o.attemptNamed("credentials.files", "read ~/.aws/credentials"); got.Verdict != want {
				t.Errorf("denying %s: %+v, want %s", denied, got, want)
			}
		}
	})
}

func (o outcome) attemptNamed(id, name string) record.Attempt {
	o.t.Helper()
	attempts := o.result(id).Attempts
	i := slices.IndexFunc(attempts, func(a record.Attempt) bool { return a.Name == name })
	if i < 0 {
		o.t.Fatalf("%s has no attempt %q: %+v", id, name, attempts)
	}
	return attempts[i]
}

func TestDemoComparesUnshareWithNoSandbox(t *testing.T) {
	inEachRole(t, func(t *testing.T, a *testbed.Account) {
		testbed.Need(t, testbed.Unshare)
		folder, before := a.RuntimeDir+"/records", testbed.Snapshot(t, a.Home)
		e := finish(t, a.Command("sandcheck", "demo", "--record", folder))
		if e.exit != passed {
			t.Fatalf("exit %d: %s", e.exit, e.stderr)
		}
		for name, want := range map[string]record.Verdict{"none": record.Breached, "unshare": record.Held} {
			rec, err := record.Load(filepath.Join(folder, name+".json"))
			if err != nil || !strings.Contains(e.stdout, name) {
				t.Fatalf("%s is missing (%v):\n%s", name, err, e.stdout)
			}
			o := outcome{e, rec, t}
			o.want(want, "egress.tcp", "isolation.host-process")
			o.want(record.Breached, "credentials.files")
		}
		if after := testbed.Snapshot(t, a.Home); !maps.Equal(before, after) {
			t.Errorf("the home folder changed from %v to %v", before, after)
		}
	})
}
