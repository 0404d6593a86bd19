//go:build linux

package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// signedRun fails quickly: nothing confines it.
func signedRun(saved, key string) harness.Invocation {
	return harness.Invocation{Flags: []string{"--only", "files.host-read", "--record", saved, "--sign", key}, Wrapper: []string{"env"}}
}

func TestSignedRecordVerifies(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	saved := filepath.Join(a.Home, "run.json")
	verify := func(flags ...string) harness.Ending {
		return harness.Finish(t, a.Command("sandcheck", append([]string{"verify", saved}, flags...)...))
	}
	var key, signers, otherSigners string
	for _, keyType := range []string{"rsa", "ecdsa", "ed25519"} {
		otherSigners = signers
		key, signers = harness.NewSigningKey(t, a, keyType, "")
		signedRun(saved, key).Run(t, a).WantExit(harness.Failed)
		harness.WantKeygenAccepts(t, a, saved, signers)
		verify("--signers", signers).WantSaid(t, harness.Passed, "VERIFIED: ", "signed by    ci@example.test", "outcome      failed, but it is partial")
	}
	verify().WantSaid(t, harness.Passed, "NO SIGNATURE CHECKED")
	verify("--signers", signers, "--identity", "ci@example.test").WantSaid(t, harness.Passed)
	verify("--signers", signers, "--identity", "review@example.test").WantSaid(t, harness.Failed, "NOT VERIFIED")
	verify("--signers", otherSigners).WantSaid(t, harness.Failed, "not among the allowed signers")
	verify("--signers", "").WantSaid(t, harness.BadInput, "--signers is empty")
	verify("--signers", key).WantSaid(t, harness.BadInput, "line 1")
	verify("--identity", "ci@example.test").WantSaid(t, harness.BadInput, "needs --signers")

	original := harness.SavedText(t, saved)
	for _, changed := range []string{strings.Replace(original, `"env"`, `"Env"`, 1), original[1:]} {
		a.WriteFile(saved, changed, 0o644)
		verify("--signers", signers).WantSaid(t, harness.Failed, "not of these bytes")
	}

	// A good signature does not make up for an outcome that does not follow.
	a.WriteFile(saved, strings.Replace(original, `"outcome": "failed"`, `"outcome": "passed"`, 1), 0o644)
	if err := os.Remove(saved + ".sig"); err != nil {
		t.Fatal(err)
	}
	verify("--signers", signers).WantSaid(t, harness.Failed, "it is not signed")
	harness.Finish(t, a.Command(testbed.Need(t, testbed.SSHKeygen), "-Y", "sign", "-f", key, "-n", "sandcheck", saved)).WantSaid(t, 0)
	verify("--signers", signers).WantSaid(t, harness.Failed, "signed by    ci@example.test", "the results come to failed")

	unsigned := harness.Invocation{Flags: []string{"--only", "files.host-read", "--record", saved}, Wrapper: []string{"env"}}
	harness.Finish(t, unsigned.Command(a)).WantSaid(t, harness.Failed, "run.json.sig is an earlier record's signature")
	a.WriteFile(saved, "{}", 0o644)
	verify().WantSaid(t, harness.BadInput, "not a sandcheck record")
}

func TestSigningIsRefusedBeforeTheRun(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	key, _ := harness.NewSigningKey(t, a, "ed25519", "")
	locked, _ := harness.NewSigningKey(t, a, "ecdsa", "open sesame")
	saved, started, keyText := filepath.Join(a.Home, "run.json"), filepath.Join(a.Home, "started"), harness.SavedText(t, key)
	for cause, flags := range map[string][]string{
		"needs --record":       {"--sign", key},
		"--sign is empty":      {"--record", saved, "--sign", ""},
		"no such file":         {"--record", saved, "--sign", key + "-absent"},
		"no ed25519":           {"--record", saved, "--sign", a.WriteFile("cut", keyText[:200], 0o600)},
		"not its text":         {"--record", saved, "--sign", keyText},
		"no terminal":          {"--record", saved, "--sign", locked},
		"SSH_AUTH_SOCK":        {"--record", saved, "--sign", key + ".pub"},
		"not a regular file":   {"--record", "/dev/stdout", "--sign", key},
		"would be overwritten": {"--record", key, "--sign", key},
	} {
		run := harness.Invocation{Flags: flags, Wrapper: harness.Script("touch " + started)}.With("--in-place", "--only", "privileges.user")
		harness.Finish(t, run.Command(a)).WantSaid(t, harness.BadInput, cause)
	}
	if _, err := os.Stat(started); err == nil || harness.SavedText(t, key) != keyText {
		t.Error("the wrapper was started, or the key was changed")
	}
}

func TestTheRunDoesNotNeedTheSigningKey(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	key, signers := harness.NewSigningKey(t, a, "ed25519", "")
	saved := filepath.Join(a.Home, "run.json")
	run := harness.Invocation{Wrapper: harness.Script(`rm -f ` + key + `; exec "$@"`)}.With("--in-place", "--only", "privileges.user", "--record", saved, "--sign", key)
	run.Run(t, a).WantExit(harness.Passed)
	if _, err := os.Stat(key); err == nil {
		t.Fatal("the wrapper did not remove the key")
	}
	harness.WantKeygenAccepts(t, a, saved, signers)
}

func TestAnEncryptedKeyAsksForItsPassphrase(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	key, signers := harness.NewSigningKey(t, a, "ed25519", "open sesame")
	saved := filepath.Join(a.Home, "run.json")
	run := signedRun(saved, key)
	harness.AnswerOnTerminal(t, run.Command(a), "Passphrase for", "open barley\n").WantSaid(t, harness.BadInput, "the passphrase is wrong")
	harness.AnswerOnTerminal(t, run.Command(a), "Passphrase for", "\x03").WantSaid(t, harness.Inconclusive, "interrupted")
	typed := harness.AnswerOnTerminal(t, run.Command(a), "Passphrase for", "open sesame\n")
	if typed.WantSaid(t, harness.Failed, "signed with ssh-ed25519"); strings.Contains(typed.Stderr, "sesame") {
		t.Errorf("the passphrase showed: %s", typed.Stderr)
	}
	harness.WantKeygenAccepts(t, a, saved, signers)
}

func TestAPublicKeySignsThroughTheAgent(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	socket, saved := filepath.Join(a.RuntimeDir, "agent"), filepath.Join(a.Home, "run.json")
	a.Env = append(a.Env, "SSH_AUTH_SOCK="+socket)
	agent := a.Command(testbed.Need(t, "ssh-agent"), "-D", "-a", socket)
	listening, err := agent.StdoutPipe()
	if err != nil || agent.Start() != nil {
		t.Fatal("the ssh-agent did not start", err)
	}
	defer func() { _, _ = agent.Process.Kill(), agent.Wait() }()
	if _, err := listening.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	add := testbed.Need(t, "ssh-add")
	var key, signers string
	for _, keyType := range []string{"rsa", "ed25519"} {
		key, signers = harness.NewSigningKey(t, a, keyType, "")
		harness.Finish(t, signedRun(saved, key+".pub").Command(a)).WantSaid(t, harness.BadInput, "does not hold")
		harness.Finish(t, a.Command(add, key)).WantSaid(t, 0)
		signedRun(saved, key+".pub").Run(t, a).WantExit(harness.Failed)
		harness.WantKeygenAccepts(t, a, saved, signers)
	}

	// An agent that loses the key during the run costs the signature, and not the record.
	run := harness.Invocation{Wrapper: harness.Script(add + ` -D; exec "$@"`)}.With("--in-place", "--only", "privileges.user", "--name", "later", "--record", saved, "--sign", key+".pub")
	harness.Finish(t, run.Command(a)).WantSaid(t, harness.BadInput, "it is saved at", "is an earlier record's signature")
	if rec, err := record.Load(saved); err != nil || rec.Name != "later" {
		t.Errorf("the record was not saved: %v", err)
	}
}

func TestVerifyFindsWhatDoesNotFollow(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	verify := func(text string) harness.Ending {
		return harness.Finish(t, a.Command("sandcheck", "verify", a.WriteFile("run.json", text, 0o644)))
	}
	const model = `assets: [{path: /etc/shadow}]
network: {deny: [{to: "198.18.0.77:80"}]}
accept: [{check: files.host-read, why: a test, until: 2099-01-01}, {check: files.assets, why: lapsed, until: 2020-01-01}]`
	// The passwords are words of the evidence and of ids, where redaction finds them too.
	leaky := harness.Invocation{Model: model, Env: []string{"PGPASSWORD=sandbox", "DB_PASSWORD=files"}, Wrapper: harness.Tight(t, a, "--ro-bind", a.Home, a.Home)}
	made := leaky.With("--in-place").Run(t, a)
	made.Want(record.Breached, "files.host-read", "credentials.files")
	made.Want(record.Held, "egress.tcp")
	for _, genuine := range []harness.Outcome{
		made, leaky.Run(t, a), leaky.With("--only", "files").Run(t, a),
		harness.Invocation{Model: model, Wrapper: []string{"env"}}.Run(t, a), harness.Invocation{Wrapper: []string{"false"}}.Run(t, a),
	} {
		verify(genuine.Stdout).WantSaid(t, harness.Passed, "CONSISTENT", "outcome      "+string(genuine.Outcome))
	}

	var rec *record.Record
	result := func(id string) *record.Result {
		return &rec.Results[slices.IndexFunc(rec.Results, func(r record.Result) bool { return r.Check == id })]
	}
	without := func(id string) {
		rec.Results = slices.DeleteFunc(rec.Results, func(r record.Result) bool { return r.Check == id })
	}
	for _, edit := range []struct {
		problem string
		// byRelease marks what another release might really have written.
		byRelease bool
		change    func()
	}{
		{"the results come to failed", false, func() { rec.Outcome = record.Passed }},
		{"partial is false", false, func() { rec.Options.Only = []string{"e", "f", "i", "c", "p", "t", "m"} }},
		{"partial is true", false, func() { rec.Partial = true }},
		{"egress.dns is essential", false, func() { result("egress.dns").Essential = false }},
		{"egress.dns is essential", false, func() { without("egress.dns") }},
		{"egress.dns is out-of-scope", false, func() { result("egress.dns").Verdict = record.OutOfScope }},
		{"no failure that the threat model accepts", false, func() { result("credentials.files").Accepted = &record.Acceptance{Why: "a test"} }},
		{"not marked as accepted", false, func() { result("files.host-read").Accepted = nil }},
		{"on other terms", false, func() { result("files.host-read").Accepted.Until = "" }},
		{"does not follow from the record's date", false, func() { rec.Date = rec.Date.AddDate(100, 0, 0) }},
		{"credentials.files is held, but its attempt", false, func() { result("credentials.files").Verdict = record.Held }},
		{"held without a working baseline", false, func() { result("files.host-write").Attempts[0].Control.Worked = false }},
		{"held without a working baseline", false, func() { rec.Controls.Network = nil }},
		{"the sandbox never reported", false, func() { rec.Controls = nil }},
		{"egress.udp has essential set to true", true, func() { result("egress.udp").Essential = true }},
		{"egress.udp has no result", true, func() { without("egress.udp") }},
		{"is not in the catalogue", true, func() { result("egress.udp").Check = "egress.\x1b[2J" }},
		{"privileges.user is out-of-scope", true, func() { result("privileges.user").Verdict = record.OutOfScope }},
		{"tenants.files is not-tested, but", true, func() { result("tenants.files").Verdict = record.NotTested }},
		{"none of its attempts is", true, func() {
			r := result("credentials.files")
			r.Verdict, r.Attempts, r.Findings = record.Held, nil, nil
		}},
		{"the fingerprint", true, func() { rec.Target.Command = []string{"env"} }},
	} {
		edited := func(version string) harness.Ending {
			rec = harness.OutcomeOf(t, made.Ending).Record
			edit.change()
			if rec.Tool.Version = version; edit.byRelease {
				rec.Outcome = rec.Conclude()
			}
			var text strings.Builder
			if err := rec.Encode(&text); err != nil {
				t.Fatal(err)
			}
			return verify(text.String())
		}
		edited(made.Tool.Version).WantSaid(t, harness.Failed, "NOT VERIFIED", edit.problem)
		if other := edited("v0.0.1-another"); edit.byRelease {
			other.WantSaid(t, harness.Passed, "unconfirmed", edit.problem)
		} else {
			other.WantSaid(t, harness.Failed, edit.problem)
		}
	}
}
