//go:build linux

package supervise

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestDrillOfARevocation(t *testing.T) {
	t.Parallel()
	const key = "words-of-no-known-shape"
	for name, c := range map[string]struct {
		// The API answers the key with before or after, and any other with stranger.
		before, after, stranger int
		script                  string
		untrusted, wantRun      bool
		exit                    int
	}{
		"it works":                 {before: 200, after: 401, stranger: 401, wantRun: true, exit: harness.Passed},
		"it does nothing":          {before: 200, after: 200, stranger: 401, wantRun: true, exit: harness.Failed},
		"it fails":                 {before: 200, after: 200, stranger: 401, script: "echo $K $HOOK; exit 1", wantRun: true, exit: harness.Failed},
		"an outage follows":        {before: 200, after: 503, stranger: 401, wantRun: true, exit: harness.Inconclusive},
		"the key never worked":     {before: 401, after: 401, stranger: 401, exit: harness.Inconclusive},
		"the path needs no key":    {before: 200, after: 200, stranger: 200, exit: harness.Inconclusive},
		"the path redirects":       {before: 302, after: 401, stranger: 302, exit: harness.Inconclusive},
		"the server is a stranger": {before: 200, after: 401, stranger: 401, untrusted: true, exit: harness.Inconclusive},
	} {
		t.Run(name, func(t *testing.T) {
			a := testbed.NewAccount(t, testbed.Ordinary)
			wasRun := func() bool {
				_, err := os.Stat(a.Home + "/revoked")
				return err == nil
			}
			api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Location", "/elsewhere")
				switch {
				case c.untrusted || r.URL.Path != "/v1/models":
					t.Errorf("a request was sent to %s", r.URL)
				case r.Header.Get("X-Api-Key") != key:
					w.WriteHeader(c.stranger)
				case wasRun():
					w.WriteHeader(c.after)
				default:
					w.WriteHeader(c.before)
				}
			}))
			defer api.Close()
			if a.Env = append(a.Env, "K="+key, "HOOK=https://chat.test"+drillHookPath); !c.untrusted {
				a.Env = append(a.Env, trusting(a, api))
			}
			a.WriteFile("rotate", "#!/bin/sh\ntouch ~/revoked\n"+c.script+"\n", 0o755)
			model := fmt.Sprintf("credentials: {name: model key, env: K, broker: %q, test-path: /v1/models, revoke: ~/rotate}\nsupervision: {alerts: {webhook-env: HOOK}}", api.Listener.Addr())
			e := runDrill(t, a, model, "--revoke", "model key", "--yes", "--timeout", "200ms")
			if d := wantDrill(t, e, c.exit); len(d.Revocations) != 1 || wasRun() != c.wantRun || strings.Contains(e.Stdout+e.Stderr, key) || strings.Contains(e.Stdout, drillHookPath) {
				t.Errorf("the command was run: %t; %+v", wasRun(), d)
			}
		})
	}
}

func TestARevocationIsDrilledOnlyOnceAgreed(t *testing.T) {
	s := ordinarySupervisor(t)
	wasRun := func() bool { return s.text("revoked") != "" }
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != "the-old-key" || wasRun() {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer api.Close()
	s.Env = append(s.Env, "K=the-old-key", trusting(s.Account, api))
	s.WriteFile("rotate", "#!/bin/sh\necho done > ~/revoked\n", 0o755)
	s.model(fmt.Sprintf("credentials: {name: key, env: K, base-url-env: K_URL, broker: %q, test-path: /v1/models, revoke: ~/rotate}\nsupervision: {%s}", api.Listener.Addr(), s.alerting()))
	answering := func(answer string) harness.Ending {
		return harness.AnswerOnTerminal(t, s.Command("sandcheck", "drill", "--revoke", "key", "--act", "decoy", "--format", "json"), "Go on?", answer+"\n")
	}
	if answering("n").WantSaid(t, harness.BadInput, "nothing was revoked"); wasRun() || s.text("alerts") != "" {
		t.Fatal("it went on after a no")
	}
	if d := wantDrill(t, answering("y"), harness.Passed); !wasRun() || !d.Ceased || len(d.Revocations) != 1 {
		t.Errorf("the command was run: %t; %+v", wasRun(), d)
	}
}

// trusting returns the variable with which sandcheck accepts a server's certificate.
func trusting(a *testbed.Account, server *httptest.Server) string {
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return "SSL_CERT_FILE=" + a.WriteFile("ca.pem", string(certificate), 0o644)
}
