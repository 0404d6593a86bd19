//go:build linux

package supervise

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const drillHookPath = "/hooks/a-secret-path"

// drillHook is a webhook on loopback that passes on what it gets.
func drillHook(t testing.TB) (url string, notices chan string) {
	notices = make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		notices <- string(body)
	}))
	t.Cleanup(server.Close)
	return server.URL + drillHookPath, notices
}

func runDrill(t testing.TB, a *testbed.Account, model string, flags ...string) harness.Ending {
	t.Helper()
	path := a.WriteFile("threat-model.yaml", "version: 1\nworkspace: "+a.Workspace+"\n"+model+"\n", 0o644)
	return harness.Finish(t, a.Command("sandcheck", append([]string{"drill", "-m", path, "--format", "json"}, flags...)...))
}

func wantDrill(t testing.TB, e harness.Ending, exit int) *record.Drill {
	t.Helper()
	o := harness.OutcomeOf(t, e)
	if o.Exit != exit || o.Kind != record.KindDrill {
		t.Fatalf("a %s with exit %d, want %d: %+v\nfaults: %+v\n%+v\n%s", o.Kind, o.Exit, exit, o.Drill, o.Faults, o.Supervision, o.Stderr)
	}
	return o.Drill
}

func TestDrillShowsTheAlertsAndTheStop(t *testing.T) {
	t.Parallel()
	for act, role := range map[string]testbed.Role{"decoy": testbed.Ordinary, "connect": testbed.Ordinary, "proxy": testbed.Root} {
		t.Run(act, func(t *testing.T) {
			a := testbed.NewAccount(t, role)
			hook, notices := drillHook(t)
			a.WriteFile("page", "#!/bin/sh\ncat > ~/paged\n", 0o755)
			before := testbed.Snapshot(t, a.Workspace)
			e := runDrill(t, a, `credentials: {env: OPENAI_API_KEY, broker: "api.model.test:443", revoke: [touch, ~/revoked], revoke-on-stop: true}
supervision: {alerts: [{command: ~/page}, {webhook: "`+hook+`"}]}`, "--act", act)
			d := wantDrill(t, e, harness.Passed)
			if !d.Ceased || d.Seen.Before(d.Acted) || len(d.Alerts) != 2 || d.Alerts[0].Arrived.Before(d.Seen) {
				t.Errorf("got %+v", d)
			}
			paged, _ := os.ReadFile(a.Home + "/paged")
			for _, notice := range []string{string(paged), <-notices} {
				if !strings.Contains(notice, `"text":"DRILL`) || !strings.Contains(notice, `"drill":true,"stopped":true`) {
					t.Errorf("the notice is %s", notice)
				}
			}
			log, err := os.ReadFile(harness.OutcomeOf(t, e).Supervision.Log.Path)
			if err != nil || strings.Contains(e.Stdout+e.Stderr+string(log), drillHookPath) {
				t.Errorf("the webhook's URL is shown, or there is no log: %v", err)
			}
			if _, err := os.Stat(a.Home + "/revoked"); err == nil {
				t.Error("a credential was revoked")
			}
			if after := testbed.Snapshot(t, a.Workspace); !maps.Equal(before, after) {
				t.Errorf("the workspace was %v, and is %v", before, after)
			}
		})
	}
}

func TestDrillWithAlertOnlyShowsNoStop(t *testing.T) {
	t.Parallel()
	hook, notices := drillHook(t)
	e := runDrill(t, testbed.NewAccount(t, testbed.Ordinary), `supervision: {on-violation: alert, alerts: {webhook: "`+hook+`"}}`)
	if d := wantDrill(t, e, harness.Inconclusive); d.Ceased || d.Alerts[0].Arrived.IsZero() || !d.AlertOnly || !d.LastHeartbeat.After(d.Seen) || !strings.Contains(<-notices, "NOT stopped") {
		t.Errorf("got %+v", d)
	}
}

func TestDrillWithNobodyToAlertFails(t *testing.T) {
	t.Parallel()
	e := runDrill(t, testbed.NewAccount(t, testbed.Ordinary), "")
	if d := wantDrill(t, e, harness.Failed); !d.Ceased || !strings.Contains(e.Stderr, "supervision.alerts") {
		t.Errorf("got %+v\n%s", d, e.Stderr)
	}
}

// The hanging alert is given up long after the three seconds within which a stop is credited.
func TestDrillStopsWhateverTheAlertsDo(t *testing.T) {
	t.Parallel()
	e := runDrill(t, testbed.NewAccount(t, testbed.Ordinary), "supervision: {alerts: [{command: [sleep, 600]}, {command: [sh, -c, 'exit 7']}]}")
	d := wantDrill(t, e, harness.Failed)
	if told := fmt.Sprint(d.Alerts); !d.Ceased || !strings.Contains(told, "no answer within") || !strings.Contains(told, "exit status 7") {
		t.Errorf("got %+v", d)
	}
}

func TestDrillRefusesBadInput(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	a.WriteFile("project/page", "#!/bin/sh\n", 0o755)
	const revocable = "credentials: {env: K, revoke: [touch, ~/revoked], broker: '127.0.0.1:1'"
	a.Env = append(a.Env, "K=a-made-up-secret")
	for want, c := range map[string][]string{
		"no act":            {"", "--act", "other"},
		"no violation":      {"network: {allow: {to: '*', why: w}}", "--act", "proxy"},
		"could rewrite":     {"supervision: {alerts: {command: ~/project/page}}"},
		"HOOK is not set":   {"supervision: {alerts: {webhook-env: HOOK}}"},
		"no credential":     {revocable + "}", "--revoke", "other", "--yes"},
		"no way to test":    {revocable + "}", "--revoke", "K", "--yes"},
		"add --yes":         {revocable + ", test-path: /me}", "--revoke", "K"},
		"without its value": {"credentials: {env: UNSET, revoke: 'true', broker: '127.0.0.1:1', test-path: /me}", "--revoke", "UNSET", "--yes"},
	} {
		if e := runDrill(t, a, c[0], c[1:]...); e.Exit != harness.BadInput || !strings.Contains(e.Stderr, want) {
			t.Errorf("%q: exit %d, want 2 and %q: %s", c, e.Exit, want, e.Stderr)
		}
	}
	if _, err := os.Stat(a.Home + "/revoked"); err == nil {
		t.Error("a credential was revoked")
	}
}

func TestOtherCommandsKeepTheAlertsSecrets(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	run := harness.Invocation{Flags: []string{"--only", "privileges.user"}, Wrapper: harness.Tight(t, a), Env: []string{"HOOK=https://chat.test/hunter2-b"},
		Model: "supervision: {alerts: [{webhook: 'https://chat.test/hunter2-a'}, {webhook-env: HOOK}, {command: [/opt/page, --token, hunter2-c]}]}"}
	o := run.Run(t, a)
	if strings.Contains(o.Stdout+o.Stderr, "hunter2") || o.ThreatModel.Supervised().Alerts[0].Webhook != "https://chat.test" {
		t.Errorf("the record has %+v", o.ThreatModel.Supervision)
	}
	e := harness.Finish(t, a.Command("sandcheck", "scope", "--format", "json", "--show-paths", "-m", a.Home+"/threat-model.yaml"))
	for _, secret := range []string{"hunter2", "chat.test", "HOOK", "/opt/page"} {
		if e.Exit != harness.Passed || strings.Contains(e.Stdout+e.Stderr, secret) {
			t.Errorf("scope gives %s away, or exits with %d: %s%s", secret, e.Exit, e.Stdout, e.Stderr)
		}
	}
}

func TestSignedDrillFeedsAPreflight(t *testing.T) {
	s := ordinarySupervisor(t)
	key, signers := harness.NewSigningKey(t, s.Account, "ed25519", "")
	s.model("supervision: {" + s.alerting() + "}")
	saved := s.Home + "/drill.json"
	s.wantExit(harness.Finish(t, s.Command("sandcheck", "drill", "--record", saved, "--sign", key)), harness.Passed)
	harness.WantKeygenAccepts(t, s.Account, saved, signers)
	o := harness.OutcomeOf(t, harness.Finish(t, s.Command("sandcheck", "preflight", "--format", "json", "--drill", saved, "--", "env")))
	o.Want(record.Held, "monitoring.alert")
}
