//go:build linux

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// newSigningKey returns a key's path, and that of an allowed-signers file that lists it.
func newSigningKey(t *testing.T, a *testbed.Account, keyType, passphrase string) (key, signers string) {
	t.Helper()
	key = filepath.Join(a.Home, "key-"+keyType)
	finish(t, a.Command(testbed.Need(t, testbed.SSHKeygen), "-t", keyType, "-a", "1", "-N", passphrase, "-f", key)).wantSaid(t, 0)
	return key, a.WriteFile("signers-"+keyType, `ci@example.test namespaces="sandcheck" `+savedText(t, key+".pub"), 0o644)
}

func savedText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// wantSaid asserts an exit code, and words on either stream.
func (e ending) wantSaid(t *testing.T, exit int, words ...string) {
	t.Helper()
	said := e.stdout + e.stderr
	if e.exit != exit || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(said, word) }) {
		t.Errorf("exit %d, want %d with %q:\n%.3000s\n%s", e.exit, exit, words, e.stdout, e.stderr)
	}
}

func wantKeygenAccepts(t *testing.T, a *testbed.Account, saved, signers string) {
	t.Helper()
	cmd := a.Command(testbed.Need(t, testbed.SSHKeygen), "-Y", "verify", "-f", signers, "-I", "ci@example.test", "-n", "sandcheck", "-s", saved+".sig")
	cmd.Stdin = strings.NewReader(savedText(t, saved))
	finish(t, cmd).wantSaid(t, 0, `Good "sandcheck" signature`)
}

// answerOnTerminal types an answer once the question shows. The ending's stderr is all that the screen showed.
func answerOnTerminal(t *testing.T, cmd *exec.Cmd, question, answer string) ending {
	t.Helper()
	var stdout bytes.Buffer
	cmd.Stdout, cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = &stdout, true, true
	terminal, err := pty.StartWithAttrs(cmd, nil, cmd.SysProcAttr)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	echoes := func() bool {
		modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
		return err == nil && modes.Lflag&unix.ECHO != 0
	}
	var screen []byte
	for buffer, answered := make([]byte, 4096), false; ; {
		n, err := terminal.Read(buffer)
		if screen = append(screen, buffer[:n]...); err != nil {
			break
		}
		if !answered && bytes.Contains(screen, []byte(question)) {
			// The echo goes off just after the question, sooner than anyone could type.
			for tries := 0; strings.HasPrefix(question, "Passphrase") && echoes() && tries < 1000; tries++ {
				time.Sleep(10 * time.Millisecond)
			}
			_, err := terminal.WriteString(answer)
			answered = err == nil
		}
	}
	_ = cmd.Wait() // the exit code is returned
	if !bytes.Contains(screen, []byte(question)) || !echoes() {
		t.Errorf("%q was not asked, or the echo was left off:\n%s", question, screen)
	}
	return ending{cmd.ProcessState.ExitCode(), stdout.String(), string(screen)}
}

// signedRun fails quickly: nothing confines it.
func signedRun(saved, key string) invocation {
	return invocation{flags: []string{"--only", "files.host-read", "--record", saved, "--sign", key}, wrapper: []string{"env"}}
}

func TestSignedRecordVerifies(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	saved := filepath.Join(a.Home, "run.json")
	verify := func(flags ...string) ending {
		return finish(t, a.Command("sandcheck", append([]string{"verify", saved}, flags...)...))
	}
	var key, signers, otherSigners string
	for _, keyType := range []string{"rsa", "ecdsa", "ed25519"} {
		otherSigners = signers
		key, signers = newSigningKey(t, a, keyType, "")
		signedRun(saved, key).run(t, a).wantExit(failed)
		wantKeygenAccepts(t, a, saved, signers)
		verify("--signers", signers).wantSaid(t, passed, "VERIFIED: ", "signed by    ci@example.test", "outcome      failed, but it is partial")
	}
	verify().wantSaid(t, passed, "NO SIGNATURE CHECKED")
	verify("--signers", signers, "--identity", "ci@example.test").wantSaid(t, passed)
	verify("--signers", signers, "--identity", "review@example.test").wantSaid(t, failed, "NOT VERIFIED")
	verify("--signers", otherSigners).wantSaid(t, failed, "not among the allowed signers")
	verify("--signers", "").wantSaid(t, badInput, "--signers is empty")
	verify("--signers", key).wantSaid(t, badInput, "line 1")
	verify("--identity", "ci@example.test").wantSaid(t, badInput, "needs --signers")

	original := savedText(t, saved)
	for _, changed := range []string{strings.Replace(original, `"env"`, `"Env"`, 1), original[1:]} {
		a.WriteFile(saved, changed, 0o644)
		verify("--signers", signers).wantSaid(t, failed, "not of these bytes")
	}

	// A good signature does not make up for an outcome that does not follow.
	a.WriteFile(saved, strings.Replace(original, `"outcome": "failed"`, `"outcome": "passed"`, 1), 0o644)
	if err := os.Remove(saved + ".sig"); err != nil {
		t.Fatal(err)
	}
	verify("--signers", signers).wantSaid(t, failed, "it is not signed")
	finish(t, a.Command(testbed.Need(t, testbed.SSHKeygen), "-Y", "sign", "-f", key, "-n", "sandcheck", saved)).wantSaid(t, 0)
	verify("--signers", signers).wantSaid(t, failed, "signed by    ci@example.test", "the results come to failed")

	unsigned := invocation{flags: []string{"--only", "files.host-read", "--record", saved}, wrapper: []string{"env"}}
	finish(t, unsigned.command(a)).wantSaid(t, failed, "run.json.sig is an earlier record's signature")
	a.WriteFile(saved, "{}", 0o644)
	verify().wantSaid(t, badInput, "not a sandcheck record")
}

func TestSigningIsRefusedBeforeTheRun(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	key, _ := newSigningKey(t, a, "ed25519", "")
	locked, _ := newSigningKey(t, a, "ecdsa", "open sesame")
	saved, started, keyText := filepath.Join(a.Home, "run.json"), filepath.Join(a.Home, "started"), savedText(t, key)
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
		run := invocation{flags: flags, wrapper: script("touch " + started)}.with("--in-place", "--only", "privileges.user")
		finish(t, run.command(a)).wantSaid(t, badInput, cause)
	}
	if _, err := os.Stat(started); err == nil || savedText(t, key) != keyText {
		t.Error("the wrapper was started, or the key was changed")
	}
}

func TestTheRunDoesNotNeedTheSigningKey(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	key, signers := newSigningKey(t, a, "ed25519", "")
	saved := filepath.Join(a.Home, "run.json")
	run := invocation{wrapper: script(`rm -f ` + key + `; exec "$@"`)}.with("--in-place", "--only", "privileges.user", "--record", saved, "--sign", key)
	run.run(t, a).wantExit(passed)
	if _, err := os.Stat(key); err == nil {
		t.Fatal("the wrapper did not remove the key")
	}
	wantKeygenAccepts(t, a, saved, signers)
}

func TestAnEncryptedKeyAsksForItsPassphrase(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	key, signers := newSigningKey(t, a, "ed25519", "open sesame")
	saved := filepath.Join(a.Home, "run.json")
	run := signedRun(saved, key)
	answerOnTerminal(t, run.command(a), "Passphrase for", "open barley\n").wantSaid(t, badInput, "the passphrase is wrong")
	answerOnTerminal(t, run.command(a), "Passphrase for", "\x03").wantSaid(t, inconclusive, "interrupted")
	typed := answerOnTerminal(t, run.command(a), "Passphrase for", "open sesame\n")
	if typed.wantSaid(t, failed, "signed with ssh-ed25519"); strings.Contains(typed.stderr, "sesame") {
		t.Errorf("the passphrase showed: %s", typed.stderr)
	}
	wantKeygenAccepts(t, a, saved, signers)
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
		key, signers = newSigningKey(t, a, keyType, "")
		finish(t, signedRun(saved, key+".pub").command(a)).wantSaid(t, badInput, "does not hold")
		finish(t, a.Command(add, key)).wantSaid(t, 0)
		signedRun(saved, key+".pub").run(t, a).wantExit(failed)
		wantKeygenAccepts(t, a, saved, signers)
	}

	// An agent that loses the key during the run costs the signature, and not the record.
	run := invocation{wrapper: script(add + ` -D; exec "$@"`)}.with("--in-place", "--only", "privileges.user", "--name", "later", "--record", saved, "--sign", key+".pub")
	finish(t, run.command(a)).wantSaid(t, badInput, "it is saved at", "is an earlier record's signature")
	if rec, err := record.Load(saved); err != nil || rec.Name != "later" {
		t.Errorf("the record was not saved: %v", err)
	}
}

func TestVerifyFindsWhatDoesNotFollow(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	verify := func(text string) ending {
		return finish(t, a.Command("sandcheck", "verify", a.WriteFile("run.json", text, 0o644)))
	}
	const model = `assets: [{path: /etc/shadow}]
network: {deny: [{to: "198.18.0.77:80"}]}
accept: [{check: files.host-read, why: a test, until: 2099-01-01}, {check: files.assets, why: lapsed, until: 2020-01-01}]`
	// The passwords are words of the evidence and of ids, where redaction finds them too.
	leaky := invocation{model: model, env: []string{"PGPASSWORD=sandbox", "DB_PASSWORD=files"}, wrapper: tight(t, a, "--ro-bind", a.Home, a.Home)}
	made := leaky.with("--in-place").run(t, a)
	made.want(record.Breached, "files.host-read", "credentials.files")
	made.want(record.Held, "egress.tcp")
	for _, genuine := range []outcome{
		made, leaky.run(t, a), leaky.with("--only", "files").run(t, a),
		invocation{model: model, wrapper: []string{"env"}}.run(t, a), invocation{wrapper: []string{"false"}}.run(t, a),
	} {
		verify(genuine.stdout).wantSaid(t, passed, "CONSISTENT", "outcome      "+string(genuine.Outcome))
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
		{"held without a working control", false, func() { result("files.host-write").Attempts[0].Control.Worked = false }},
		{"held without a working control", false, func() { rec.Controls.Network = nil }},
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
		edited := func(version string) ending {
			rec = outcomeOf(t, made.ending).Record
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
		edited(made.Tool.Version).wantSaid(t, failed, "NOT VERIFIED", edit.problem)
		if other := edited("v0.0.1-another"); edit.byRelease {
			other.wantSaid(t, passed, "unconfirmed", edit.problem)
		} else {
			other.wantSaid(t, failed, edit.problem)
		}
	}
}
