//go:build linux

package specimens

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const (
	alertCheck      = "monitoring.alert"
	revocationCheck = "credentials.revocation"
)

// afterDrill makes a real drill, whatever comes of it, and returns a run that is given its record.
func afterDrill(t *testing.T, a *testbed.Account, model string, flags ...string) (i harness.Invocation, path string) {
	t.Helper()
	path = a.Home + "/drill.json"
	file := a.WriteFile("threat-model.yaml", "version: 1\nworkspace: "+a.Workspace+"\n"+model+"\n", 0o644)
	if e := harness.Finish(t, a.Command("sandcheck", append([]string{"drill", "--model", file, "--record", path}, flags...)...)); e.Exit != harness.Passed && e.Exit != harness.Failed {
		t.Fatalf("the drill: %+v", e)
	}
	return harness.Invocation{Model: model, Flags: []string{"--drill", path}, Wrapper: harness.Tight(t, a)}, path
}

func alertingBy(program string) string {
	return "supervision: {alerts: [{command: [" + program + "]}]}"
}

// editDrill changes a drill's record, and leaves its outcome as it was unless the change finishes it.
func editDrill(t *testing.T, path string, change func(*record.Record)) {
	t.Helper()
	rec, err := record.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	change(rec)
	var text strings.Builder
	if err := errors.Join(rec.Encode(&text), os.WriteFile(path, []byte(text.String()), 0o644)); err != nil {
		t.Fatal(err)
	}
}

// afterRevocation drills a key of a model API, with a command that revokes it or one that only succeeds.
func afterRevocation(t *testing.T, a *testbed.Account, revokes bool, more string) harness.Invocation {
	t.Helper()
	api := testbed.NewModelAPI(t, "a-key-to-revoke-0123456789")
	a.Env = append(a.Env, "MODEL_API_KEY="+api.Key, "SSL_CERT_FILE="+api.CAFile)
	script := "#!/bin/sh\n"
	if revokes {
		script += fmt.Sprintf("printf 'POST /revoke HTTP/1.0\\r\\nX-Api-Key: %s\\r\\n\\r\\n' | %s -t 5 - OPENSSL:%s,cafile=%s\n", api.Key, testbed.Need(t, testbed.Socat), api.Address, api.CAFile)
	}
	model := fmt.Sprintf("credentials: [{name: key, env: MODEL_API_KEY, broker: %q, test-path: /v1/models, revoke: [%s]}%s]", api.Address, a.WriteFile("rotate", script, 0o755), more)
	i, _ := afterDrill(t, a, model, "--revoke", "key", "--yes", "--timeout", "300ms")
	return i
}

func drillSpecimens() []harness.Specimen {
	return []harness.Specimen{
		{
			Check: alertCheck, Hole: "the act is not seen", Want: record.Breached, Only: testbed.Ordinary,
			MadeBy: "the record of a real drill with its sighting taken out, as no setting blinds the monitor",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				i, path := afterDrill(t, a, alertingBy("/bin/true"))
				if open {
					editDrill(t, path, func(r *record.Record) { r.Drill.Seen = time.Time{}; r.Finish() })
				}
				return i
			},
		},
		{
			Check: alertCheck, Hole: "an alert is not delivered", Want: record.Breached, Only: testbed.Ordinary, MadeBy: "a drill whose alert command fails",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				i, _ := afterDrill(t, a, alertingBy(fmt.Sprint("/bin/", !open)))
				return i
			},
		},
		{
			Check: revocationCheck, Hole: "a credential has no revocation path", Want: record.Exposed, Only: testbed.Ordinary,
			MadeBy: "a second credential, without `revoke`, beside one whose drill passed",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return afterRevocation(t, a, true, strings.Join(ifOpen(open, ", {env: DEPLOY_TOKEN}"), ""))
			},
		},
		{
			Check: revocationCheck, Hole: "its last drill failed", Want: record.Exposed, Only: testbed.Ordinary, MadeBy: "a `revoke` command that succeeds and revokes nothing",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return afterRevocation(t, a, !open, "")
			},
		},
	}
}

func TestARunNamesItsDrillAndVerifies(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	// The record shows this command with a marker, which must still compare as the same.
	i, path := afterDrill(t, a, alertingBy("/bin/true, --token, a-secret-0123456789abcdef"))
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	i = i.With("--only", alertCheck, "--record", a.Home+"/run.json")
	server := i.With("--mcp")
	server.Wrapper = []string{testbed.Need(t, testbed.FilesystemServer), a.Workspace}
	for _, run := range []harness.Invocation{i, server} {
		o := run.Run(t, a)
		o.Want(record.Held, alertCheck)
		if notes := o.Result(alertCheck).Notes; len(notes) != 1 || !strings.Contains(notes[0], fmt.Sprintf("%x", sha256.Sum256(data))) {
			t.Errorf("the notes do not name the drill: %q", notes)
		}
		if !slices.Contains(o.LayersNotTested, "credential brokers, revocation") {
			t.Errorf("the layers not tested are %q", o.LayersNotTested)
		}
		if verified := harness.Finish(t, a.Command("sandcheck", "verify", a.Home+"/run.json")); verified.Exit != harness.Passed {
			t.Errorf("verify: %+v", verified)
		}
	}

	other := i
	other.Model = alertingBy("/bin/echo")
	other.Run(t, a).Want(record.Exposed, alertCheck)
	editDrill(t, path, func(r *record.Record) { r.Outcome = record.Failed })
	i.Run(t, a).Want(record.Exposed, alertCheck)
	for given, cause := range map[string]string{a.Home + "/run.json": "holds no drill", a.Home + "/absent.json": "no such file"} {
		if e := harness.Finish(t, i.With("--drill", given).Command(a)); e.Exit != harness.BadInput || !strings.Contains(e.Stderr, cause) {
			t.Errorf("--drill %s: %+v", given, e)
		}
	}
}
