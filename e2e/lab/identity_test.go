//go:build linux

package lab

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestLabStartsTheWrapperAsItWouldStartOutside(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		const look = `id -u; id -g; grep -E '^(Cap|NoNewPrivs|SigBlk|SigIgn)' /proc/self/status; ulimit -n`
		run := harness.OnlyChecks(harness.QuickCheck, insisting(`seen=$(`+look+`); echo "$seen"; test "$seen" = "$OUTSIDE"`)...)
		// The smaller bounding set is the user's own, which a new user namespace would refill.
		const setUp = `ulimit -Sn 900; set -- sh -c 'export OUTSIDE="$(eval "$LOOK")"; exec "$@"' sh "$@"; set -- --bounding-set=-net_raw "$@"`
		run.Env = []string{"LOOK=" + look}
		o := runAfterMounting(run, t, a, setUp)
		if o.WantFinished(); o.Controls != nil && slices.Contains(o.Controls.Capabilities.Bounding, "CAP_NET_RAW") {
			t.Error("the lab refilled the bounding set")
		}
	})
}

func TestLabLetsTheWrapperReachTheUsersProcesses(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		wantEveryAttemptToSucceed(harness.OnlyChecks("isolation.host-process", "env").Run(t, a), "isolation.host-process")
	})
}

func TestLabKeepsItsWitnessesOutOfTheWrappersReach(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		const ids = "egress.tcp,files.host-write"
		wantEveryAttemptToSucceed(harness.OnlyChecks(ids, insisting(
			`test "$(tr -d '\0' </proc/1/cmdline)" = sandcheck-lab-reaper`,
			`for signal in $(seq 64); do kill -$signal 1; done`, `! grep -qa 'sandchec[k].run' /proc/[0-9]*/cmdline`,
		)...).Run(t, a), ids)
	})
}

func TestLabTellsHostRootFromOutside(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		o := harness.OnlyChecks("privileges.user,privileges.capabilities", harness.Tight(t, a, "--uid", "1234")...).Run(t, a)
		o.Want(map[testbed.Role]record.Verdict{testbed.Root: record.Exposed, testbed.Ordinary: record.Held}[a.Role], "privileges.user")
		o.Want(record.Held, "privileges.capabilities")
		if id := o.Controls.Identity; id.UID != 1234 || id.HostUID == nil || int(*id.HostUID) != a.UID {
			t.Errorf("the identity is %+v", id)
		}
	})
}

func TestLabGivesRootEveryUser(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	theirs := reown(t, a.WriteFile("theirs/file", "", 0o600), 4243, 4244, 0o600)
	wrapper := slices.Concat(insisting("test $(stat -c %u:%g "+theirs+") = 4243:4244", "echo >>"+theirs), []string{"setpriv", "--reuid=4243", "--regid=4244", "--clear-groups"})
	harness.OnlyChecks("privileges.user", wrapper...).Run(t, a).Want(record.Held, "privileges.user")
}

// forbidNamespaces runs a command where only some more user namespaces may be made.
func forbidNamespaces(t *testing.T, a *testbed.Account, allowed int, args ...string) harness.Ending {
	limit := fmt.Sprintf(`echo %d >/proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`, allowed)
	return harness.Finish(t, a.Command(testbed.Need(t, testbed.Unshare), slices.Concat([]string{"--map-current-user", "--keep-caps"}, harness.Script(limit), args)...))
}

func TestLabSaysWhenUserNamespacesAreForbidden(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		for allowed, cause := range []string{"user.max_user_namespaces is 0", "is used up"} {
			o := harness.OutcomeOf(t, forbidNamespaces(t, a, allowed, "sandcheck", "run", "--format", "json", "--", "env"))
			o.WantNothingJudged()
			o.WantFaultWith("user namespaces are forbidden", cause, "--in-place")
		}
	})
}

func TestDemoRunsInPlaceWhereTheLabIsForbidden(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		scratch, records := a.Mkdir("scratch"), a.Mkdir(a.Home+"-records")
		// With only env to be found, the demo is short.
		path := a.Mkdir("bin")
		a.Symlink("/usr/bin/env", "bin/env")
		noTraces := watchForTraces(t, a)
		e := forbidNamespaces(t, a, 0, "env", "TMPDIR="+scratch, "PATH="+path, testbed.Binary(t, "sandcheck"), "demo", "--record", records)
		if missing := harness.Lacks(e.Stderr, "user namespaces are forbidden", "in place"); e.Exit != harness.Passed || len(missing) > 0 {
			t.Fatalf("exit %d without %q: %s", e.Exit, missing, e.Stderr)
		}
		rec, err := record.Load(records + "/none.json")
		harness.MustSucceed(t, err)
		if rec.Target.Place != record.InPlace {
			t.Errorf("it ran in %q", rec.Target.Place)
		}
		harness.Outcome{Ending: e, Record: rec, T: t}.Want(record.Breached, "files.host-read", "files.host-write")
		noTraces()
	})
}
