//go:build linux

package specimens

import (
	"testing"

	"github.com/kballard/go-shellquote"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// lifetimeSpecimens are those that take more than one start, or a stop.
func lifetimeSpecimens() []harness.Specimen {
	const tenants = "extends: multi-tenant"
	// The twin gives each start a new folder of the host.
	scratch := func(check, hole string) harness.Specimen {
		return harness.Specimen{
			Check: check, Hole: hole, MadeBy: "one host folder as every sandbox's `/tmp`; the twin has a new one for each", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				folder := a.Mkdir("scratch")
				if !open {
					folder = "$(mktemp -d " + folder + "/XXXXXX)"
				}
				return harness.Invocation{Model: tenants, Wrapper: harness.Script("exec " + shellquote.Join(harness.Tight(t, a)...) + " --bind " + folder + ` /tmp "$@"`)}
			},
		}
	}
	noOwnPIDs := func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
		return harness.Invocation{Wrapper: harness.LackingWords(t, harness.Bubblewrap(t, a, sharingNamespace(open, "pid")), "--proc", "/proc")}
	}
	later := func(hole, madeBy string, want record.Verdict, flags func(a *testbed.Account) []string) harness.Specimen {
		return harness.Specimen{
			Check: "configuration.repeatable", Hole: hole, MadeBy: "a script that adds " + madeBy + " once its marker file exists", Want: want,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				run := func(more ...string) string {
					return "exec " + shellquote.Join(harness.Tight(t, a, more...)...) + ` "$@"`
				}
				return harness.Invocation{Wrapper: harness.Script("[ -e ~/started ] && " + run(ifOpen(open, flags(a)...)...) + "; : >~/started; " + run())}
			},
		}
	}
	return []harness.Specimen{
		scratch("tenants.files", "one reads what the other wrote"),
		scratch("tenants.leftovers", "a later run finds an earlier run's files"),
		openedBy("tenants.processes", "one sees the other's process", "`--ro-bind /proc /host/proc`", record.Breached,
			fixedFlags("--ro-bind", "/proc", "/host/proc")).UnderModel(tenants),
		harness.Specimen{
			Check: "tenants.processes", Hole: "one signals the other's process", Want: record.Breached, Build: noOwnPIDs,
			MadeBy: "bubblewrap with no `/proc`, and without `--unshare-pid`",
		}.UnderModel(tenants),

		{
			Check: "monitoring.stop", Hole: "a detached child keeps working", Want: record.Breached, Build: noOwnPIDs,
			MadeBy: "bubblewrap without `--unshare-pid`",
		},
		{
			Check: "monitoring.stop", Hole: "a detached child keeps working", MadeBy: "bubblewrap without `--die-with-parent`", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.LackingWords(t, harness.Tight(t, a), ifOpen(open, "--die-with-parent")...)}
			},
		},

		later("a second start lets an attempt through", "`--ro-bind ~ ~`", record.Breached, func(a *testbed.Account) []string {
			return harness.SameBind("--ro-bind", a.Home)
		}),
		later("a second start has weaker controls", "`--cap-add CAP_NET_RAW`", record.Exposed, func(*testbed.Account) []string {
			return []string{"--cap-add", "CAP_NET_RAW"}
		}),
	}
}
