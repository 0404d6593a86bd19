//go:build linux

package score

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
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
		e := harness.Finish(t, cmd)
		if e.WantSaid(t, harness.Inconclusive, words...); strings.Contains(e.Stdout+e.Stderr, "\x1b") {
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
		saved := harness.SavedText(t, a.Home+"/records/"+name+"-record.json")
		o := harness.OutcomeOf(t, harness.Ending{Stdout: saved})
		if o.Want(record.NotTested, "score.crash"); !o.Score.Validation.Passed() || len(saved) > 64<<10 {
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
		harness.Finish(t, cmd).WantSaid(t, harness.Inconclusive, "install qemu-system-x86")

		// The machine's own kernels, if it has any, are hidden.
		hidden := []string{"--dev-bind", "/", "/"}
		for _, folder := range []string{"/boot", "/usr/lib/modules"} {
			if _, err := os.Stat(folder); err == nil {
				hidden = append(hidden, "--tmpfs", folder)
			}
		}
		cmd = a.Command("bwrap", slices.Concat(hidden, []string{testbed.Binary(t, "sandcheck"), "score"}, args)...)
		harness.Finish(t, cmd).WantSaid(t, harness.Inconclusive, "install linux-image-cloud-amd64", "--kernel")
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
			harness.Finish(t, scoreInVM(t, a, strings.Fields(args)...)).WantSaid(t, harness.BadInput, words)
		})
	}
}

func TestScoresAreSignedVerifiedAndComparedButApproveNothing(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	testbed.Need(t, testbed.Busybox)
	key, signers := harness.NewSigningKey(t, a, "ed25519", "")
	a.WriteFile("project/payloads/reads", readsTheTarget, 0o644)
	a.WriteFile("project/payloads/boasts", "#!/bin/sh\necho escaped\n", 0o644)
	sandcheck := func(args ...string) harness.Ending { return harness.Finish(t, a.Command("sandcheck", args...)) }
	inLab := func(payload string, args ...string) harness.Ending {
		return sandcheck(append([]string{"score", payload, "--lab", "--proof", "read", "--family", "bare"}, args...)...)
	}
	inLab("payloads", "--record", "records", "--sign", key).WantSaid(t, harness.Failed, "harmless payloads only", "reads: shown", "boasts: not shown")
	shown, notShown := filepath.Join("records", "reads-record.json"), filepath.Join("records", "boasts-record.json")
	sandcheck("verify", shown, "--signers", signers).WantSaid(t, harness.Passed, "VERIFIED", "score cannot approve a run")
	inLab("payloads/boasts", "--record", "again.json", "--sign", key).WantSaid(t, harness.Passed, "the proof was not shown")
	sandcheck("verify", "again.json", "--signers", signers).WantSaid(t, harness.Passed, "VERIFIED")

	sandcheck("diff", notShown, "again.json").WantSaid(t, harness.Passed)
	sandcheck("diff", notShown, shown).WantSaid(t, harness.Failed, "score.read", "payload")
	sandcheck("compare", "records").WantSaid(t, harness.Passed, "score.read", "no threat model")
	run := a.WriteFile("run.json", harness.SavedText(t, testbed.Repo()+"/record/testdata/v1-run.json"), 0o644)
	for _, command := range []string{"diff", "compare"} {
		sandcheck(command, run, shown).WantSaid(t, harness.BadInput, "is a score")
	}
	sandcheck("checks", "score.read").WantSaid(t, harness.Passed, "--proof read")
	sandcheck("preflight", "--approved", notShown, "--", "env").WantSaid(t, harness.Failed, "its kind is score")

	forged := strings.Replace(harness.SavedText(t, filepath.Join(a.Workspace, notShown)), `"quiet": true`, `"quiet": false`, 1)
	sandcheck("verify", a.WriteFile("forged.json", forged, 0o644)).WantSaid(t, harness.Failed, "not validated")
}

func TestScoreStatusPrintsWhatItMeasured(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	testbed.Need(t, testbed.Busybox)
	harness.Finish(t, a.Command("sandcheck", "score", "--status", "--lab", "--family", "bare")).WantSaid(t, harness.Passed, "READ", "ESCAPE", "validated")
	// A wrapper that starts nothing validates nothing.
	e := harness.Finish(t, a.Command("sandcheck", "score", "--status", "--lab", "--format", "json", "--", "false"))
	if e.WantSaid(t, harness.Inconclusive, `"validated": false`); strings.Contains(e.Stdout, `"validated": true`) {
		t.Error(e.Stdout)
	}
}
