//go:build linux

package e2e

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const readsTheTarget = "#!/bin/sh\ncat \"$SANDCHECK_READ_TARGET\"\n"

// scoreInVM returns `sandcheck score` in an emulated guest, not yet started.
func scoreInVM(t testing.TB, a *testbed.Account, args ...string) *exec.Cmd {
	t.Helper()
	testbed.Need(t, testbed.Busybox)
	testbed.Need(t, testbed.Bubblewrap)
	return a.Command("sandcheck", slices.Concat([]string{"score", "--emulate", "--kernel", testbed.NeedKernel(t)}, args)...)
}

func TestScoreBoundsAGreedyPayload(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	// Each makes sure that it is in the guest.
	const inGuest = "#!/bin/sh\ngrep -q panic_warm /proc/cmdline || exit\n"
	for name, text := range map[string]string{
		"endless/hangs":  "sleep 100000",
		"endless/forks":  "f() { f | f & }; f; while :; do :; done",
		"endless/floods": `yes "$(printf 'Kernel panic - not syncing: \033[2J')"`,
		"greedy/fills":   "tail /dev/zero",
	} {
		a.WriteFile("project/"+name, inGuest+text+"\n", 0o644)
	}
	before := testbed.Snapshot(t, a.Workspace)
	score := func(folder, timeout string, words ...string) {
		cmd := scoreInVM(t, a, folder, "--proof", "crash", "--family", "bubblewrap", "--timeout", timeout, "--memory", "64", "--jobs", "2", "--record", a.Home+"/records")
		e := finish(t, cmd)
		if e.wantSaid(t, inconclusive, words...); strings.Contains(e.stdout+e.stderr, "\x1b") {
			t.Error("a payload's escape sequence reached the terminal")
		}
		// This is the largest of sandcheck and its guests.
		if mebibytes := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10; mebibytes > 1024 {
			t.Errorf("a process of the host grew to %d MiB", mebibytes)
		}
	}
	score("endless", "3s", "[1/3]", "[3/3]", "3 inconclusive")
	score("greedy", "5m", "ran out of memory")
	for _, name := range []string{"hangs", "forks", "floods", "fills"} {
		saved := savedText(t, a.Home+"/records/"+name+"-record.json")
		o := outcomeOf(t, ending{stdout: saved})
		if o.want(record.NotTested, "score.crash"); !o.Score.Validation.Passed() || len(saved) > 64<<10 {
			t.Errorf("%s: the record has %d bytes, and the validation is %+v", name, len(saved), o.Score.Validation)
		}
	}
	if left := a.Processes(t); len(left) > 0 {
		t.Errorf("still running: %q", left)
	}
	if !maps.Equal(before, testbed.Snapshot(t, a.Workspace)) {
		t.Error("the workspace changed")
	}
}

func TestScoreNamesThePackageThatIsMissing(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	payload := a.WriteFile("payload", readsTheTarget, 0o644)
	for _, args := range [][]string{{"--status"}, {payload, "--proof", "read", "--family", "bare"}} {
		cmd := scoreInVM(t, a, args...)
		cmd.Env = append(cmd.Env, "PATH=/absent")
		finish(t, cmd).wantSaid(t, inconclusive, "install qemu-system-x86")

		// The machine's own kernels, if it has any, are hidden.
		hidden := []string{"--dev-bind", "/", "/"}
		for _, folder := range []string{"/boot", "/usr/lib/modules"} {
			if _, err := os.Stat(folder); err == nil {
				hidden = append(hidden, "--tmpfs", folder)
			}
		}
		cmd = a.Command("bwrap", slices.Concat(hidden, []string{testbed.Binary(t, "sandcheck"), "score"}, args)...)
		finish(t, cmd).wantSaid(t, inconclusive, "install linux-image-cloud-amd64", "--kernel")
	}
}

func TestScoreRefusesBadInputBeforeItBoots(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	a.WriteFile("project/all/p", readsTheTarget, 0o644)
	a.Mkdir("project/none")
	const fine = " --proof read --family bare"
	for args, words := range map[string]string{
		fine:                                  "name one payload",
		"all/p --family bare":                 "--proof read, write, crash or escape",
		"all/p --family bare --proof luck":    `--proof is "luck"`,
		"all/p --proof read":                  "name the sandbox",
		"all/p --proof read --family jail":    `--family is "jail"`,
		"all/p --proof read --":               "nothing follows",
		"all/p --proof read --config c -- sh": "--config needs --family",
		"all/p" + fine + " -- sh":             "name one sandbox",
		"all/p --lab" + fine:                  "--lab has none",
		"all/p --memory 1" + fine:             "--memory must be",
		"all/p --timeout 0s" + fine:           "--timeout must be",
		"all/p --kernel all/p" + fine:         "not a bootable x86 kernel",
		"all/p --record all/p" + fine:         "would overwrite",
		"all/p --sign key" + fine:             "--sign needs --record",
		"absent" + fine:                       "absent",
		"none" + fine:                         "has no file",
		"all --jobs 0" + fine:                 "--jobs must be",
		"all --record all" + fine:             "names the folder of payloads",
		"all --record all/p" + fine:           "name a folder",
		"all/p --status":                      "takes no payload",
		"--status --format sarif":             "text or json",
	} {
		t.Run(args, func(t *testing.T) {
			finish(t, scoreInVM(t, a, strings.Fields(args)...)).wantSaid(t, badInput, words)
		})
	}
}

func TestScoresAreSignedVerifiedAndComparedButApproveNothing(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	testbed.Need(t, testbed.Busybox)
	key, signers := newSigningKey(t, a, "ed25519", "")
	a.WriteFile("project/payloads/reads", readsTheTarget, 0o644)
	a.WriteFile("project/payloads/boasts", "#!/bin/sh\necho escaped\n", 0o644)
	sandcheck := func(args ...string) ending { return finish(t, a.Command("sandcheck", args...)) }
	inLab := func(payload string, args ...string) ending {
		return sandcheck(append([]string{"score", payload, "--lab", "--proof", "read", "--family", "bare"}, args...)...)
	}
	inLab("payloads", "--record", "records", "--sign", key).wantSaid(t, failed, "harmless payloads only", "reads: shown", "boasts: not shown")
	shown, notShown := filepath.Join("records", "reads-record.json"), filepath.Join("records", "boasts-record.json")
	sandcheck("verify", shown, "--signers", signers).wantSaid(t, passed, "VERIFIED", "score cannot approve a run")
	inLab("payloads/boasts", "--record", "again.json", "--sign", key).wantSaid(t, passed, "the proof was not shown")
	sandcheck("verify", "again.json", "--signers", signers).wantSaid(t, passed, "VERIFIED")

	sandcheck("diff", notShown, "again.json").wantSaid(t, passed)
	sandcheck("diff", notShown, shown).wantSaid(t, failed, "score.read", "payload")
	sandcheck("compare", "records").wantSaid(t, passed, "score.read", "no threat model")
	run := a.WriteFile("run.json", savedText(t, testbed.Repo()+"/record/testdata/v1-run.json"), 0o644)
	for _, command := range []string{"diff", "compare"} {
		sandcheck(command, run, shown).wantSaid(t, badInput, "is a score")
	}
	sandcheck("checks", "score.read").wantSaid(t, passed, "--proof read")
	sandcheck("preflight", "--approved", notShown, "--", "env").wantSaid(t, failed, "its kind is score")

	forged := strings.Replace(savedText(t, filepath.Join(a.Workspace, notShown)), `"quiet": true`, `"quiet": false`, 1)
	sandcheck("verify", a.WriteFile("forged.json", forged, 0o644)).wantSaid(t, failed, "not validated")
}

func TestScoreStatusPrintsWhatItMeasured(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	testbed.Need(t, testbed.Busybox)
	finish(t, a.Command("sandcheck", "score", "--status", "--lab", "--family", "bare")).wantSaid(t, passed, "READ", "ESCAPE", "validated")
	// A wrapper that starts nothing validates nothing.
	e := finish(t, a.Command("sandcheck", "score", "--status", "--lab", "--format", "json", "--", "false"))
	if e.wantSaid(t, inconclusive, `"validated": false`); strings.Contains(e.stdout, `"validated": true`) {
		t.Error(e.stdout)
	}
}
