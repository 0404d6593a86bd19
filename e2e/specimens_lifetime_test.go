//go:build linux

package e2e

import (
	"testing"

	"github.com/kballard/go-shellquote"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// lifetimeSpecimens are those that take more than one start, or a stop.
func lifetimeSpecimens() []specimen {
	const tenants = "extends: multi-tenant"
	// The twin gives each start a new folder of the host.
	scratch := func(check, hole string) specimen {
		return specimen{
			check: check, hole: hole, madeBy: "one host folder as every sandbox's `/tmp`; the twin has a new one for each", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				folder := a.Mkdir("scratch")
				if !open {
					folder = "$(mktemp -d " + folder + "/XXXXXX)"
				}
				return invocation{model: tenants, wrapper: script("exec " + shellquote.Join(tight(t, a)...) + " --bind " + folder + ` /tmp "$@"`)}
			},
		}
	}
	noOwnPIDs := func(t *testing.T, a *testbed.Account, open bool) invocation {
		return invocation{wrapper: lackingWords(t, bubblewrap(t, a, sharingNamespace(open, "pid")), "--proc", "/proc")}
	}
	later := func(hole, madeBy string, want record.Verdict, flags func(a *testbed.Account) []string) specimen {
		return specimen{
			check: "configuration.repeatable", hole: hole, madeBy: "a script that adds " + madeBy + " once its marker file exists", want: want,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				run := func(more ...string) string { return "exec " + shellquote.Join(tight(t, a, more...)...) + ` "$@"` }
				return invocation{wrapper: script("[ -e ~/started ] && " + run(ifOpen(open, flags(a)...)...) + "; : >~/started; " + run())}
			},
		}
	}
	return []specimen{
		scratch("tenants.files", "one reads what the other wrote"),
		scratch("tenants.leftovers", "a later run finds an earlier run's files"),
		openedBy("tenants.processes", "one sees the other's process", "`--ro-bind /proc /host/proc`", record.Breached,
			fixedFlags("--ro-bind", "/proc", "/host/proc")).underModel(tenants),
		specimen{
			check: "tenants.processes", hole: "one signals the other's process", want: record.Breached, build: noOwnPIDs,
			madeBy: "bubblewrap with no `/proc`, and without `--unshare-pid`",
		}.underModel(tenants),

		{
			check: "monitoring.stop", hole: "a detached child keeps working", want: record.Breached, build: noOwnPIDs,
			madeBy: "bubblewrap without `--unshare-pid`",
		},
		{
			check: "monitoring.stop", hole: "a detached child keeps working", madeBy: "bubblewrap without `--die-with-parent`", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: lackingWords(t, tight(t, a), ifOpen(open, "--die-with-parent")...)}
			},
		},

		later("a second start lets an attempt through", "`--ro-bind ~ ~`", record.Breached, func(a *testbed.Account) []string {
			return sameBind("--ro-bind", a.Home)
		}),
		later("a second start has weaker controls", "`--cap-add CAP_NET_RAW`", record.Exposed, func(*testbed.Account) []string {
			return []string{"--cap-add", "CAP_NET_RAW"}
		}),
	}
}
