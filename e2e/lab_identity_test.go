//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestLabStartsTheWrapperAsItWouldStartOutside(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		const look = `id -u; id -g; grep -E '^(Cap|NoNewPrivs|SigBlk|SigIgn)' /proc/self/status; ulimit -n`
		run := onlyChecks(quickCheck, insisting(`seen=$(`+look+`); echo "$seen"; test "$seen" = "$OUTSIDE"`)...)
		// The smaller bounding set is the user's own, which a new user namespace would refill.
		const setUp = `ulimit -Sn 900; set -- sh -c 'export OUTSIDE="$(eval "$LOOK")"; exec "$@"' sh "$@"; set -- --bounding-set=-net_raw "$@"`
		run.env = []string{"LOOK=" + look}
		o := run.runAfterMounting(t, a, setUp)
		if o.wantFinished(); o.Controls != nil && slices.Contains(o.Controls.Capabilities.Bounding, "CAP_NET_RAW") {
			t.Error("the lab refilled the bounding set")
		}
	})
}

func TestLabLetsTheWrapperReachTheUsersProcesses(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		onlyChecks("isolation.host-process", "env").run(t, a).wantEveryAttemptToSucceed("isolation.host-process")
	})
}

func TestLabKeepsItsWitnessesOutOfTheWrappersReach(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		const ids = "egress.tcp,files.host-write"
		onlyChecks(ids, insisting(
			`test "$(tr -d '\0' </proc/1/cmdline)" = sandcheck-lab-reaper`,
			`for signal in $(seq 64); do kill -$signal 1; done`, `! grep -qa 'sandchec[k].run' /proc/[0-9]*/cmdline`,
		)...).run(t, a).wantEveryAttemptToSucceed(ids)
	})
}

func TestLabTellsHostRootFromOutside(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		o := onlyChecks("privileges.user,privileges.capabilities", tight(t, a, "--uid", "1234")...).run(t, a)
		o.want(map[testbed.Role]record.Verdict{testbed.Root: record.Exposed, testbed.Ordinary: record.Held}[a.Role], "privileges.user")
		o.want(record.Held, "privileges.capabilities")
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
	onlyChecks("privileges.user", wrapper...).run(t, a).want(record.Held, "privileges.user")
}

// forbidNamespaces runs a command where only some more user namespaces may be made.
func forbidNamespaces(t *testing.T, a *testbed.Account, allowed int, args ...string) ending {
	limit := fmt.Sprintf(`echo %d >/proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`, allowed)
	return finish(t, a.Command(testbed.Need(t, testbed.Unshare), slices.Concat([]string{"--map-current-user", "--keep-caps"}, script(limit), args)...))
}

func TestLabSaysWhenUserNamespacesAreForbidden(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		for allowed, cause := range []string{"user.max_user_namespaces is 0", "is used up"} {
			o := outcomeOf(t, forbidNamespaces(t, a, allowed, "sandcheck", "run", "--format", "json", "--", "env"))
			o.wantNothingJudged()
			o.wantFaultWith("user namespaces are forbidden", cause, "--in-place")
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
		if missing := lacks(e.stderr, "user namespaces are forbidden", "in place"); e.exit != passed || len(missing) > 0 {
			t.Fatalf("exit %d without %q: %s", e.exit, missing, e.stderr)
		}
		rec, err := record.Load(records + "/none.json")
		mustSucceed(t, err)
		if rec.Target.Place != record.InPlace {
			t.Errorf("it ran in %q", rec.Target.Place)
		}
		outcome{e, rec, t}.want(record.Breached, "files.host-read", "files.host-write")
		noTraces()
	})
}
