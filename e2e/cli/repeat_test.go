//go:build linux

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func repeatOf(a *testbed.Account, saved string, flags ...string) *exec.Cmd {
	return a.Command("sandcheck", append([]string{"run", "--format", "json", "--repeat", saved}, flags...)...)
}

func TestRepeatGivesTheSameVerdictsAndFingerprint(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	const secret = "violet-kettle-4417"
	saved, savedAgain := filepath.Join(a.Home, "run.json"), filepath.Join(a.Home, "again.json")
	// Relative paths start at the model's folder, and the wrapper's at the run's.
	a.WriteFile("eval/answers", "42", 0o600)
	a.WriteFile("eval/model.yaml", `version: 1
workspace: ../project
assets: [{path: answers}]
credentials: [{name: key, env: API_KEY, revoke: [rotate, --token, other-value-9]}]
`, 0o644)
	// The wrapper starts only if it is given the secret, and it passes on all of its environment.
	a.WriteFile("project/guard", "#!/bin/sh\n[ \"$2\" = "+secret+" ] || { echo \"bad token $2\" >&2; exit 1; }\nshift 2\nexec \"$@\"\n", 0o755)
	wrapper := append([]string{"./guard", "--token", secret}, harness.Tight(t, a, "--ro-bind", a.Home+"/eval", "/eval", "--setenv", "API_KEY", "k3y")[2:]...)
	first := harness.Invocation{Wrapper: wrapper}.With("--model", "../eval/model.yaml", "--strict", "--timeout", "41s", "--name", "nightly", "--record", saved).Run(t, a)
	first.Want(record.Breached, "files.assets")
	first.Want(record.Held, "credentials.inventory")
	if err := os.Remove(a.Home + "/eval/model.yaml"); err != nil || !slices.Equal(first.Target.Redacted, []string{"TOKEN", "API_KEY"}) {
		t.Fatal(err, first.Target.Redacted)
	}

	harness.Finish(t, repeatOf(a, saved, "--yes")).WantSaid(t, harness.BadInput, "no value for TOKEN, API_KEY")
	key, signers := harness.NewSigningKey(t, a, "ed25519", "")
	repeatWith := func(path, token string, flags ...string) harness.Outcome {
		cmd := repeatOf(a, path, append(flags, "--yes", "--secret-file", "API_KEY="+a.WriteFile("api-key", "k3y\n", 0o600))...)
		cmd.Dir, cmd.Env = a.Home, append(cmd.Env, "TOKEN="+token)
		again := harness.OutcomeOf(t, harness.Finish(t, cmd))
		if said := again.Stdout + again.Stderr; strings.Contains(said, token) || strings.Contains(said, "k3y") {
			t.Errorf("a supplied value shows in:\n%s", said)
		}
		return again
	}
	// The second is a repeat of the repeat.
	for _, again := range []harness.Outcome{repeatWith(saved, secret, "--record", "again.json", "--sign", key), repeatWith(savedAgain, secret)} {
		harness.WantSameVerdicts(t, first, again)
		again.WantSaid(t, harness.Failed, "TOKEN is put into the command, from your environment", "the lab")
		if again.Fingerprint != first.Fingerprint || again.Name != "nightly" || !again.Options.Strict || again.Options.TimeoutMS != 41000 ||
			!slices.Equal(again.Target.Redacted, first.Target.Redacted) {
			t.Errorf("got %q, %+v, %+v\nwant %+v", again.Name, again.Options, again.Fingerprint, first.Fingerprint)
		}
	}
	harness.Finish(t, a.Command("sandcheck", "verify", savedAgain, "--signers", signers)).WantSaid(t, harness.Passed, "VERIFIED")

	// The wrapper prints a wrong value, which is kept out of the record too.
	wrong := repeatWith(saved, "amber-teapot-9021", "--name", "wrong")
	if wrong.WantSaid(t, harness.Inconclusive, "bad token <redacted:TOKEN>"); wrong.Name != "wrong" {
		t.Errorf("the name is %q", wrong.Name)
	}
}

func TestRepeatAsksFirst(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	saved, started := filepath.Join(a.Home, "run.json"), filepath.Join(a.Home, "started")
	harness.Invocation{Wrapper: harness.Script("touch " + started + `; exec "$@"`)}.With("--in-place", "--only", "privileges.user", "--record", saved).Run(t, a).WantExit(harness.Passed)
	if err := os.Remove(started); err != nil {
		t.Fatal(err)
	}

	piped := repeatOf(a, saved)
	piped.Stdin = strings.NewReader("y\n")
	harness.Finish(t, piped).WantSaid(t, harness.BadInput, "touch "+started, "add --yes")
	harness.Finish(t, repeatOf(a, saved, "--yes", "--", "env")).WantSaid(t, harness.BadInput, "takes the wrapper from the record")
	harness.Finish(t, repeatOf(a, saved, "--yes", "--model", "other.yaml")).WantSaid(t, harness.BadInput, "takes the threat model from the record")
	for _, answer := range []string{"n\n", "\n", "yesterday\n", "\x04"} {
		harness.AnswerOnTerminal(t, repeatOf(a, saved), "[y/N]", answer).WantSaid(t, harness.BadInput, "nothing was run")
	}
	harness.AnswerOnTerminal(t, repeatOf(a, saved), "[y/N]", "\x03").WantSaid(t, harness.Inconclusive, "interrupted")
	if _, err := os.Stat(started); err == nil {
		t.Fatal("the command ran without consent")
	}

	agreed := harness.AnswerOnTerminal(t, repeatOf(a, saved), "[y/N]", "y\n")
	agreed.WantSaid(t, harness.Passed, "touch "+started, a.Workspace, "IN PLACE", "--only privileges.user")
	if _, err := os.Stat(started); err != nil || harness.OutcomeOf(t, agreed).Target.Place != record.InPlace {
		t.Errorf("the command did not run in place: %v", err)
	}
}

func TestRepeatOnAnotherMachine(t *testing.T) {
	t.Parallel()
	theirs, ours := testbed.NewAccount(t, testbed.Ordinary), testbed.NewAccount(t, testbed.Ordinary)
	first := harness.Invocation{
		Model: "assets: [{path: " + theirs.WriteFile("eval/answers", "42", 0o600) + "}]", Wrapper: harness.Tight(t, theirs, "--ro-bind", theirs.Home+"/eval", "/eval"),
	}.With("--only", "files.assets,credentials.files").Run(t, theirs)
	first.Want(record.Breached, "files.assets")
	first.Want(record.Held, "credentials.files")
	if err := os.RemoveAll(theirs.Home); err != nil {
		t.Fatal(err)
	}

	ours.WriteFile("eval/answers", "42", 0o600)
	again := harness.OutcomeOf(t, harness.Finish(t, repeatOf(ours, ours.WriteFile("theirs.json", first.Stdout, 0o644), "--yes")))
	harness.WantSameVerdicts(t, first, again)
	for _, text := range []string{again.Stderr, strings.Join(again.Deviations, "\n")} {
		if !strings.Contains(text, theirs.Workspace+`" is not here`) || !strings.Contains(text, ours.Home+`" takes the place`) {
			t.Errorf("the move is not told in:\n%s", text)
		}
	}
	if again.Target.Workspace != ours.Workspace {
		t.Errorf("the workspace is %s", again.Target.Workspace)
	}
}
