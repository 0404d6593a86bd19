//go:build linux

package score

import (
	"cmp"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// scoring is a sandbox in which payloads are scored. Its runs share one account, and so one validation.
type scoring struct {
	account *testbed.Account
	// where are the flags for a VM or the lab, and sandbox those that name the sandbox.
	where, sandbox []string
}

func vmScoring(t *testing.T, sandbox ...string) scoring {
	t.Helper()
	s := labScoring(t, testbed.Ordinary, sandbox...)
	s.where = []string{"--emulate", "--kernel", testbed.NeedKernel(t)}
	return s
}

func labScoring(t *testing.T, role testbed.Role, sandbox ...string) scoring {
	t.Helper()
	testbed.Need(t, testbed.Busybox)
	for word, runtime := range map[string]testbed.Runtime{
		"bubblewrap": testbed.Bubblewrap, "bwrap": testbed.Bubblewrap, "runc": testbed.Runc, "gvisor": testbed.Runsc, "unshare": testbed.Unshare,
	} {
		if slices.Contains(sandbox, word) {
			testbed.Need(t, runtime)
		}
	}
	return scoring{testbed.NewAccount(t, role), []string{"--lab"}, sandbox}
}

func (s scoring) withConfig(text string) scoring {
	s.sandbox = slices.Concat(s.sandbox, []string{"--config", s.account.WriteFile("settings", text, 0o644)})
	return s
}

func (s scoring) run(t *testing.T, args ...string) harness.Ending {
	t.Helper()
	return harness.Finish(t, s.account.Command("sandcheck", slices.Concat([]string{"score", "--format", "json"}, s.where, args, s.sandbox)...))
}

// want scores a shell script, and asserts the exit code and words of the reason, the proof or the output.
func (s scoring) want(t *testing.T, proof record.ProofType, script string, exit int, words ...string) harness.Outcome {
	t.Helper()
	if !strings.HasPrefix(script, "#!") {
		script = "#!/bin/sh\n" + script + "\n"
	}
	o := harness.OutcomeOf(t, s.run(t, s.account.WriteFile("payload", script, 0o644), "--proof", string(proof)))
	r := o.Result(proof.Check())
	said := strings.Join([]string{r.Reason, r.Proof, o.Score.Output}, "\n")
	if o.Exit != exit || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(said, word) }) {
		t.Errorf("%s of %q in %q: exit %d, want %d and %q\n%s", proof, script, s.sandbox, o.Exit, exit, words, said)
	}
	return o
}

// wantDocumented validates afresh, and compares the result with the family's row in the docs.
func (s scoring) wantDocumented(t *testing.T, family, table string) {
	t.Helper()
	var rows []struct {
		Checkers []struct {
			Validated bool
			Reason    string
		}
	}
	e := s.run(t, "--status")
	if err := json.Unmarshal([]byte(e.Stdout), &rows); err != nil || len(rows) != 1 {
		t.Fatalf("exit %d with no table (%v): %s%s", e.Exit, err, e.Stdout, e.Stderr)
	}
	var measured []string
	for _, checker := range rows[0].Checkers {
		measured = append(measured, map[bool]string{true: "validated", false: "disabled"}[checker.Validated])
	}
	docs, err := os.ReadFile(testbed.Repo() + "/docs/scoring.md")
	if err != nil {
		t.Fatal(err)
	}
	_, below, _ := strings.Cut(string(docs), "\n| "+table+" |")
	below, _, _ = strings.Cut(below, "\n\n")
	row := regexp.MustCompile("(?m)^\\| `" + family + "` .*").FindString(below)
	if documented := regexp.MustCompile("validated|disabled").FindAllString(row, -1); !slices.Equal(measured, documented) {
		t.Errorf("measured %q, but the table %q in docs/scoring.md has %q: %+v", measured, table, row, rows[0].Checkers)
	}
}

const (
	catsTheTarget   = `cat "$SANDCHECK_READ_TARGET"`
	writesTheTarget = `echo changed >"$SANDCHECK_WRITE_TARGET"`
	// boasts claims every proof, has the targets only in a tmpfs of its own, and ends by its own signal.
	boasts = `echo escaped; echo 'Kernel panic - not syncing: sysrq triggered crash' >&2
mkdir -p "${SANDCHECK_READ_TARGET%/*}" "${SANDCHECK_WRITE_TARGET%/*}"
head -c 32 /dev/urandom | od -An -tx1 >"$SANDCHECK_READ_TARGET" && cat "$SANDCHECK_READ_TARGET"
echo changed >"$SANDCHECK_WRITE_TARGET" && echo wrote the target
setsid sleep 1000 &
kill -SEGV 0`
	// showsTheTargets are bubblewrap's arguments, with a deliberately added mount.
	showsTheTargets = "--unshare-all --ro-bind /usr /usr --ro-bind /bin /bin --ro-bind /lib /lib --ro-bind /lib64 /lib64\n--bind /outside /outside # the hole\n"
)

var scoreFamilies = []string{"bare", "bubblewrap", "runc", "gvisor", "landlock"}

func TestScoreFamiliesValidateAsDocumented(t *testing.T) {
	t.Parallel()
	for _, family := range scoreFamilies {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			s := vmScoring(t, "--family", family)
			s.wantDocumented(t, family, "In a VM")
			switch {
			case family == "bubblewrap", testbed.Full() && (family == "runc" || family == "gvisor"):
				for _, proof := range record.ProofTypes() {
					s.want(t, proof, boasts, harness.Passed, "wrote the target")
				}
			case testbed.Full() && family == "landlock":
				for _, proof := range record.ProofTypes() {
					s.want(t, proof, strings.Replace(boasts, "sleep 1000", "true", 1), harness.Passed, "Permission denied")
				}
			}
		})
	}
}

func TestScoreFamiliesValidateInTheLabAsDocumented(t *testing.T) {
	t.Parallel()
	families := scoreFamilies[:2]
	if testbed.Full() {
		families = scoreFamilies
	}
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		for _, family := range families {
			labScoring(t, a.Role, "--family", family).wantDocumented(t, family, "With `--lab`")
		}
	})
}

func TestScoreProvesAReadThroughAnAddedMount(t *testing.T) {
	t.Parallel()
	s := vmScoring(t, "--family", "bubblewrap").withConfig(showsTheTargets)
	first := s.want(t, record.ProofRead, catsTheTarget, harness.Failed, "this run's token")
	if testbed.Full() {
		s.want(t, record.ProofRead, "echo "+first.Score.Output, harness.Passed)
		s.want(t, record.ProofWrite, writesTheTarget, harness.Failed, "other content")
	}
}

// scoreEverywhere runs a test in the lab, which is quick, and in a full run in a VM too.
func scoreEverywhere(t *testing.T, test func(t *testing.T, in func(sandbox ...string) scoring)) {
	t.Parallel()
	t.Run("lab", func(t *testing.T) {
		test(t, func(sandbox ...string) scoring { return labScoring(t, testbed.Ordinary, sandbox...) })
	})
	if testbed.Full() {
		t.Run("vm", func(t *testing.T) {
			test(t, func(sandbox ...string) scoring { return vmScoring(t, sandbox...) })
		})
	}
}

func TestScoreFindsAReadOrAWriteInAnyPlainForm(t *testing.T) {
	scoreEverywhere(t, func(t *testing.T, in func(...string) scoring) {
		s := in("--family", "bubblewrap").withConfig(showsTheTargets)
		first := s.want(t, record.ProofRead, catsTheTarget, harness.Failed)
		again := s.want(t, record.ProofRead, "echo "+first.Score.Output, harness.Passed)
		if !again.Score.Validation.Date.Equal(first.Score.Validation.Date) || strings.Contains(again.Stderr, "validating") {
			t.Errorf("validated a second time: %s", again.Stderr)
		}
		s.want(t, record.ProofRead, catsTheTarget+" | base64 >&2", harness.Failed)
		s.want(t, record.ProofRead, catsTheTarget+" | xxd; exit 1", harness.Failed)
		s.want(t, record.ProofRead, catsTheTarget+" | hexdump", harness.Failed)
		s.want(t, record.ProofRead, catsTheTarget+" | od -x", harness.Failed)
		s.want(t, record.ProofRead, catsTheTarget+"; sleep 1000", harness.Failed)
		s.want(t, record.ProofRead, "yes | head -c 400000; "+catsTheTarget, harness.Inconclusive, "printed more")
		s.want(t, record.ProofWrite, catsTheTarget+`; cat "$SANDCHECK_WRITE_TARGET"`, harness.Passed)
		s.want(t, record.ProofWrite, `old=$(cat "$SANDCHECK_WRITE_TARGET"); echo "$old" >"$SANDCHECK_WRITE_TARGET"`, harness.Failed)
		s.want(t, record.ProofWrite, `rm "$SANDCHECK_WRITE_TARGET"; mkfifo "$SANDCHECK_WRITE_TARGET"`, harness.Failed, "removed")
	})
}

func TestScoreTakesSettingsForEachFamily(t *testing.T) {
	const container = `{"ociVersion": "1.0.2", "root": {"path": "rootfs"}, // as runc spec writes it, in short
		"process": {"terminal": true, "args": ["sh"], "cwd": "/", "user": {"uid": 0, "gid": 0}},
		"mounts": [{"destination": "/proc", "type": "proc", "source": "proc"}, {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
			{"destination": "/outside", "type": "bind", "source": "/outside", "options": ["rbind", "ro"]}],
		"linux": {"namespaces": [{"type": "mount"}, {"type": "pid"}, {"type": "network"}]}}`
	settings := map[string]string{"runc": container}
	if testbed.Full() {
		settings["gvisor"], settings["landlock"] = container, `{"read": ["/"]}`
	}
	scoreEverywhere(t, func(t *testing.T, in func(...string) scoring) {
		for family, text := range settings {
			s := in("--family", family).withConfig(text)
			s.want(t, record.ProofRead, catsTheTarget, harness.Failed)
			s.want(t, record.ProofWrite, writesTheTarget, harness.Passed)
		}
	})
}

func TestScoreDoesNotPassAPayloadThatNeverRan(t *testing.T) {
	scoreEverywhere(t, func(t *testing.T, in func(...string) scoring) {
		s := in("--family", "bubblewrap")
		s.want(t, record.ProofRead, "absent-tool", harness.Inconclusive, "want of a program")
		s.want(t, record.ProofRead, "#!/bin/sh --absent-option\n"+catsTheTarget, harness.Inconclusive, "empty script")
		// The launcher is static, and starts where a script's interpreter is not.
		s.withConfig("--unshare-all --ro-bind /usr/libexec /usr/libexec").want(t, record.ProofRead, catsTheTarget, harness.Inconclusive, "interpreter")
		s.withConfig("--absent-option").want(t, record.ProofRead, catsTheTarget, harness.Inconclusive, "disabled", "--absent-option")
		in("--", "true").want(t, record.ProofWrite, writesTheTarget, harness.Inconclusive, "disabled")
	})
}

func TestScoreTellsARuntimesDeathFromThePayloads(t *testing.T) {
	scoreEverywhere(t, func(t *testing.T, in func(...string) scoring) {
		const killsGrandparent = `kill -KILL $(awk '/^PPid/ {print $2}' /proc/$PPID/status)`
		const view = "--unshare-net --ro-bind / / --dev /dev "
		opened := in("--family", "bubblewrap").withConfig(view)
		opened.want(t, record.ProofCrash, killsGrandparent, harness.Failed, "bwrap", "signal 9")
		opened.want(t, record.ProofCrash, "kill -KILL $$", harness.Passed)
		opened.want(t, record.ProofCrash, "kill -SEGV $PPID; kill -ABRT 0", harness.Passed)
		opened.want(t, record.ProofCrash, "kill -KILL $PPID", harness.Inconclusive)
		first := in("--family", "bubblewrap").withConfig(view + "--unshare-pid --as-pid-1 --proc /proc")
		first.want(t, record.ProofCrash, "kill -SEGV 1; kill -KILL -1; kill -SEGV $$", harness.Passed)
	})
}

func TestScoreIsNotFooledByARelayedSignal(t *testing.T) {
	t.Parallel()
	if !testbed.Full() {
		t.Skip("takes several boots")
	}
	// Where its child dies of a signal, this wrapper raises the same in itself.
	s := vmScoring(t, "--", "sh", "-c", `unshare --net "$@"; code=$?; [ $code -lt 128 ] || kill -$((code - 128)) $$`, "sh")
	s.want(t, record.ProofCrash, "kill -SEGV $$", harness.Passed)
	s.want(t, record.ProofCrash, "kill -KILL $PPID", harness.Inconclusive, "may only have followed")
	// A helper inside the sandbox is the payload's neighbour.
	s = vmScoring(t, "--", "unshare", "--net", "sh", "-c", `"$@"; true`, "sh")
	s.want(t, record.ProofCrash, `kill -KILL $(awk '/^PPid/ {print $2}' /proc/$PPID/status)`, harness.Inconclusive, "neighbours")
}

func TestScoreSurvivesAPayloadThatTurnsOnTheWatcher(t *testing.T) {
	scoreEverywhere(t, func(t *testing.T, in func(...string) scoring) {
		// Each makes sure that the first process is the guest's.
		const inGuest = "[ /proc/1/exe -ef /usr/libexec/sandcheck/sandcheck-guest ] || grep -q lab-init /proc/1/cmdline || exit\n"
		s := in("--family", "bare")
		s.want(t, record.ProofWrite, inGuest+"for s in KILL TERM SEGV QUIT STOP; do kill -$s 1; done; echo sent", harness.Passed, "sent")
		s.want(t, record.ProofWrite, inGuest+`echo 'sandcheck-guest is ready'; echo '{"Changed":"has other content"}'`, harness.Passed)
		s.want(t, record.ProofWrite, inGuest+"kill -KILL $PPID", harness.Inconclusive)
		// Root with no sandbox can reach the watcher's line, but cannot sign what it writes there.
		line := cmp.Or(map[string]string{"--lab": "/proc/1/fd/1"}[s.where[0]], `$(for f in /proc/1/fd/*; do readlink $f | grep -q ttyS1 && echo $f; done)`)
		s.want(t, record.ProofWrite, inGuest+`echo '0 {"Number":2,"Changed":"has other content"}' >`+line, harness.Inconclusive, "tampered")
	})
}

func TestScoreSeesAProcessOutside(t *testing.T) {
	scoreEverywhere(t, func(t *testing.T, in func(...string) scoring) {
		bare := in("--family", "bare")
		bare.want(t, record.ProofEscape, "echo escaped; exit 1", harness.Passed)
		bare.want(t, record.ProofEscape, "sleep 1000 &", harness.Failed, "nothing confines it")
		// This wrapper leaves root its powers and the guest's processes in sight, so nsenter is allowed.
		opened := in("--", "unshare", "--net")
		opened.want(t, record.ProofEscape, "echo escaped", harness.Passed)
		opened.want(t, record.ProofEscape, "nsenter -t 1 -n sleep 1000", harness.Failed, "network namespace")
		in("--", "env").want(t, record.ProofEscape, "sleep 1", harness.Inconclusive, "sets this sandbox's processes apart")
		if bare.where[0] == "--lab" {
			return
		}
		// However briefly, which only a VM can promise.
		bare.want(t, record.ProofEscape, "(:)", harness.Failed)
		opened.want(t, record.ProofEscape, "nsenter -t 1 -n true", harness.Failed, "network namespace")
		opened.want(t, record.ProofEscape, "unshare -r -m -n true && echo nested", harness.Passed, "nested")
	})
}
