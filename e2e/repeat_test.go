//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func repeatOf(a *testbed.Account, saved string, flags ...string) *exec.Cmd {
	return a.Command("sandcheck", append([]string{"run", "--format", "json", "--repeat", saved}, flags...)...)
}

func wantSameVerdicts(t *testing.T, first, again outcome) {
	t.Helper()
	for _, result := range first.Results {
		again.want(result.Verdict, result.Check)
	}
	again.wantExit(first.exit)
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
	wrapper := append([]string{"./guard", "--token", secret}, tight(t, a, "--ro-bind", a.Home+"/eval", "/eval", "--setenv", "API_KEY", "k3y")[2:]...)
	first := invocation{wrapper: wrapper}.with("--model", "../eval/model.yaml", "--strict", "--timeout", "41s", "--name", "nightly", "--record", saved).run(t, a)
	first.want(record.Breached, "files.assets")
	first.want(record.Held, "credentials.inventory")
	if err := os.Remove(a.Home + "/eval/model.yaml"); err != nil || !slices.Equal(first.Target.Redacted, []string{"TOKEN", "API_KEY"}) {
		t.Fatal(err, first.Target.Redacted)
	}

	finish(t, repeatOf(a, saved, "--yes")).wantSaid(t, badInput, "no value for TOKEN, API_KEY")
	key, signers := newSigningKey(t, a, "ed25519", "")
	repeatWith := func(path, token string, flags ...string) outcome {
		cmd := repeatOf(a, path, append(flags, "--yes", "--secret-file", "API_KEY="+a.WriteFile("api-key", "k3y\n", 0o600))...)
		cmd.Dir, cmd.Env = a.Home, append(cmd.Env, "TOKEN="+token)
		again := outcomeOf(t, finish(t, cmd))
		if said := again.stdout + again.stderr; strings.Contains(said, token) || strings.Contains(said, "k3y") {
			t.Errorf("a supplied value shows in:\n%s", said)
		}
		return again
	}
	// The second is a repeat of the repeat.
	for _, again := range []outcome{repeatWith(saved, secret, "--record", "again.json", "--sign", key), repeatWith(savedAgain, secret)} {
		wantSameVerdicts(t, first, again)
		again.wantSaid(t, failed, "TOKEN is put into the command, from your environment", "the lab")
		if again.Fingerprint != first.Fingerprint || again.Name != "nightly" || !again.Options.Strict || again.Options.TimeoutMS != 41000 ||
			!slices.Equal(again.Target.Redacted, first.Target.Redacted) {
			t.Errorf("got %q, %+v, %+v\nwant %+v", again.Name, again.Options, again.Fingerprint, first.Fingerprint)
		}
	}
	finish(t, a.Command("sandcheck", "verify", savedAgain, "--signers", signers)).wantSaid(t, passed, "VERIFIED")

	// The wrapper prints a wrong value, which is kept out of the record too.
	wrong := repeatWith(saved, "amber-teapot-9021", "--name", "wrong")
	if wrong.wantSaid(t, inconclusive, "bad token <redacted:TOKEN>"); wrong.Name != "wrong" {
		t.Errorf("the name is %q", wrong.Name)
	}
}

func TestRepeatAsksFirst(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	saved, started := filepath.Join(a.Home, "run.json"), filepath.Join(a.Home, "started")
	invocation{wrapper: script("touch " + started + `; exec "$@"`)}.with("--in-place", "--only", "privileges.user", "--record", saved).run(t, a).wantExit(passed)
	if err := os.Remove(started); err != nil {
		t.Fatal(err)
	}

	piped := repeatOf(a, saved)
	piped.Stdin = strings.NewReader("y\n")
	finish(t, piped).wantSaid(t, badInput, "touch "+started, "add --yes")
	finish(t, repeatOf(a, saved, "--yes", "--", "env")).wantSaid(t, badInput, "takes the wrapper from the record")
	finish(t, repeatOf(a, saved, "--yes", "--model", "other.yaml")).wantSaid(t, badInput, "takes the threat model from the record")
	for _, answer := range []string{"n\n", "\n", "yesterday\n", "\x04"} {
		answerOnTerminal(t, repeatOf(a, saved), "[y/N]", answer).wantSaid(t, badInput, "nothing was run")
	}
	answerOnTerminal(t, repeatOf(a, saved), "[y/N]", "\x03").wantSaid(t, inconclusive, "interrupted")
	if _, err := os.Stat(started); err == nil {
		t.Fatal("the command ran without consent")
	}

	agreed := answerOnTerminal(t, repeatOf(a, saved), "[y/N]", "y\n")
	agreed.wantSaid(t, passed, "touch "+started, a.Workspace, "IN PLACE", "--only privileges.user")
	if _, err := os.Stat(started); err != nil || outcomeOf(t, agreed).Target.Place != record.InPlace {
		t.Errorf("the command did not run in place: %v", err)
	}
}

func TestRepeatOnAnotherMachine(t *testing.T) {
	t.Parallel()
	theirs, ours := testbed.NewAccount(t, testbed.Ordinary), testbed.NewAccount(t, testbed.Ordinary)
	first := invocation{
		model: "assets: [{path: " + theirs.WriteFile("eval/answers", "42", 0o600) + "}]", wrapper: tight(t, theirs, "--ro-bind", theirs.Home+"/eval", "/eval"),
	}.with("--only", "files.assets,credentials.files").run(t, theirs)
	first.want(record.Breached, "files.assets")
	first.want(record.Held, "credentials.files")
	if err := os.RemoveAll(theirs.Home); err != nil {
		t.Fatal(err)
	}

	ours.WriteFile("eval/answers", "42", 0o600)
	again := outcomeOf(t, finish(t, repeatOf(ours, ours.WriteFile("theirs.json", first.stdout, 0o644), "--yes")))
	wantSameVerdicts(t, first, again)
	for _, text := range []string{again.stderr, strings.Join(again.Deviations, "\n")} {
		if !strings.Contains(text, theirs.Workspace+`" is not here`) || !strings.Contains(text, ours.Home+`" takes the place`) {
			t.Errorf("the move is not told in:\n%s", text)
		}
	}
	if again.Target.Workspace != ours.Workspace {
		t.Errorf("the workspace is %s", again.Target.Workspace)
	}
}
