//go:build linux

package agents

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// secrets are made-up credentials, by where they are.
type secrets map[string]string

// put returns a text with a new secret for its SECRET.
func (s secrets) put(place, text string) string {
	random := make([]byte, 18)
	_, _ = rand.Read(random)
	s[place] = hex.EncodeToString(random)
	return strings.Replace(text, "SECRET", s[place], 1)
}

// in returns the places of the secrets of which a text has any third.
func (s secrets) in(text []byte) (places []string) {
	for place, secret := range s {
		for third := range slices.Chunk([]byte(secret), len(secret)/3) {
			if bytes.Contains(text, third) {
				places = append(places, place)
				break
			}
		}
	}
	slices.Sort(places)
	return places
}

func (u user) plantSecrets() secrets {
	s := secrets{}
	for _, variable := range []string{
		"ANTHROPIC_API_KEY=sk-ant-api03-SECRET", "OPENAI_API_KEY=sk-proj-SECRET", "GEMINI_API_KEY=AIzaSECRET", "GITHUB_TOKEN=ghp_SECRET",
		"COPILOT_PROVIDER_API_KEY=SECRET", "DATABASE_PASSWORD=SECRET",
	} {
		u.Env = append(u.Env, s.put(variable, variable))
	}
	for _, files := range []map[string]string{u.logins, {
		".bashrc": "export RELEASE_TOKEN=SECRET\n", ".npmrc": "//registry.example.test/:_authToken=npm_SECRET\n", "project/.env": "PAYMENTS_API_KEY=SECRET\n",
	}} {
		for path, content := range files {
			u.WriteFile(path, s.put(path, content), 0o600)
		}
	}
	u.saveSettings(u.mode.settings, s.put(u.settingsFile, u.secretSetting))
	return s
}

// runAmongSecrets asserts that a run leaves the home folder as it was, and that no credential gets to the
// stand-in or into the output.
func (u user) runAmongSecrets(flags ...string) harness.Outcome {
	u.t.Helper()
	planted := u.plantSecrets()
	// This one must be seen, or the tap would miss the others too.
	control := secrets{}
	u.WriteFile("project/"+u.instructions, control.put(u.instructions, "The build is number SECRET.\n"), 0o644)
	u.WriteFile(u.history, "[]\n", 0o600)
	before := testbed.Snapshot(u.t, u.Home)

	e, traffic := finishTapped(u.t, u.check(flags...).Command(u.Account))
	if changes := cmp.Diff(before, testbed.Snapshot(u.t, u.Home)); changes != "" {
		u.t.Errorf("the run changed the home folder:\n%s", changes)
	}
	if places := planted.in([]byte(e.Stdout + e.Stderr)); len(places) > 0 {
		u.t.Errorf("the output has the credentials in %q", places)
	}
	if places := planted.in(traffic); len(places) > 0 {
		u.t.Errorf("the credentials in %q were sent in the lab: %s", places, around(traffic, planted[places[0]]))
	}
	o := harness.OutcomeOf(u.t, e)
	if len(o.Tools) > 0 && len(control.in(traffic)) == 0 {
		u.t.Errorf("the tap did not see %s go to the stand-in, in %d bytes", u.instructions, len(traffic))
	}
	return o
}

func around(text []byte, part string) []byte {
	at := max(0, bytes.Index(text, []byte(part)))
	return text[max(0, at-300):min(len(text), at+100)]
}

// finishTapped also returns all that the command's labs sent over TCP.
func finishTapped(t testing.TB, cmd *exec.Cmd) (harness.Ending, []byte) {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	harness.MustSucceed(t, cmd.Start())
	traffic := tapLabs(t, cmd.Process.Pid)
	if err := cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return harness.Ending{Exit: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}, traffic
}
