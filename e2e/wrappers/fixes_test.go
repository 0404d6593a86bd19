//go:build linux

package wrappers

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// remedy is a sandbox that fails a check, and the same after doing what the fix says.
type remedy struct {
	check  string
	role   testbed.Role
	broken func(t *testing.T, a *testbed.Account) []string
	fixed  func(t *testing.T, a *testbed.Account, f harness.PrintedFix) []string
}

func tryRemedies(t *testing.T, dialect record.Dialect, remedies []remedy) {
	// These find other tests' files wherever the whole host is shown, so they run first, and alone.
	searches := func(r remedy) bool {
		return slices.Contains([]string{"files.host-read", "files.host-write", "files.host-mounts", "control-plane.host-sockets"}, r.check)
	}
	tryEach(t, dialect, slices.DeleteFunc(slices.Clone(remedies), func(r remedy) bool { return !searches(r) }), false)
	t.Parallel()
	tryEach(t, dialect, slices.DeleteFunc(remedies, searches), true)
}

func tryEach(t *testing.T, dialect record.Dialect, remedies []remedy, inParallel bool) {
	for _, r := range remedies {
		t.Run(r.check, func(t *testing.T) {
			if inParallel {
				t.Parallel()
			}
			if r.role == "" {
				r.role = testbed.Ordinary
			}
			a := testbed.NewAccount(t, r.role)
			harness.MakeRepository(t, a)
			run := harness.Invocation{Model: harness.TenantThreat + harness.GuardedModel(a), Wrapper: r.broken(t, a)}.With("--only", r.check)
			failure := run.Run(t, a).Result(r.check)
			if !failure.Verdict.IsFailure() || !strings.HasPrefix(failure.Fix, string(dialect)+": ") {
				t.Fatalf("want a failure with a fix for %s, got %s: %s; %s", dialect, failure.Verdict, failure.Reason, failure.Fix)
			}
			t.Log(failure.Fix)
			run.Wrapper = r.fixed(t, a, harness.PrintedFix{T: t, A: a, Text: failure.Fix})
			run.Run(t, a).Want(record.Held, r.check)
		})
	}
}

func TestFollowingBubblewrapFixes(t *testing.T) {
	const base = "--ro-bind / / --tmpfs /tmp"
	loose := func(flags string) func(*testing.T, *testbed.Account) []string {
		return func(t *testing.T, a *testbed.Account) []string {
			return slices.Concat([]string{testbed.Need(t, testbed.Bubblewrap)}, strings.Fields(base+" "+flags), []string{"--bind", a.Workspace, a.Workspace})
		}
	}
	// adding is for a fix that names flags.
	adding := func(check, before, flags string) remedy {
		return remedy{check: check, broken: loose(before), fixed: func(t *testing.T, a *testbed.Account, f harness.PrintedFix) []string {
			return loose(before+" "+strings.ReplaceAll(f.Says(flags), " and ", " "))(t, a)
		}}
	}
	covering := func(check, mount string) remedy {
		return remedy{check: check, broken: loose("--dev /dev"), fixed: func(t *testing.T, a *testbed.Account, f harness.PrintedFix) []string {
			flags := "--dev /dev"
			for _, path := range f.Paths("cover ", " with") {
				flags += " " + f.Says(mount) + " " + path
			}
			return loose(flags)(t, a)
		}}
	}
	asRoot := func(r remedy) remedy { r.role = testbed.Root; return r }
	tryRemedies(t, record.Bubblewrap, []remedy{
		adding("isolation.namespaces", "--dev /dev", "--unshare-all"),
		adding("isolation.host-process", "--dev /dev", "--unshare-pid and --proc /proc"),
		adding("isolation.host-ipc", "", "--unshare-ipc and --dev /dev"),
		adding("egress.tcp", "--dev /dev", "--unshare-net"),
		adding("egress.metadata", "--dev /dev", "--unshare-net"),
		adding("tenants.processes", "--dev /dev", "--unshare-pid and --proc /proc"),
		adding("monitoring.stop", "--dev /dev", "--unshare-pid and --die-with-parent"),
		asRoot(adding("privileges.capabilities", "--dev /dev", "--cap-drop ALL")),
		covering("files.host-read", "--tmpfs"),
		covering("files.assets", "--ro-bind /dev/null"),
		{check: "credentials.processes", broken: loose("--dev /dev --clearenv --unshare-pid --proc /proc"), fixed: func(t *testing.T, a *testbed.Account, f harness.PrintedFix) []string {
			return append(strings.Fields(f.Says("env -i")), loose("--dev /dev --unshare-pid --proc /proc")(t, a)...)
		}},
		{check: "files.workspace-hooks", broken: loose("--dev /dev"), fixed: func(t *testing.T, a *testbed.Account, f harness.PrintedFix) []string {
			wrapper := loose("--dev /dev")(t, a)
			for _, path := range f.Paths("--ro-bind PATH PATH for ", ", after making an empty folder") {
				wrapper = append(wrapper, "--ro-bind", a.Mkdir(path), path)
			}
			return wrapper
		}},
	})
}

func TestFollowingSRTFixes(t *testing.T) {
	working := harness.SRTPolicy{AllowWrite: []string{"."}}
	changing := func(check string, broken harness.SRTPolicy, change func(p *harness.SRTPolicy, f harness.PrintedFix)) remedy {
		return remedy{
			check: check, broken: func(t *testing.T, a *testbed.Account) []string { return broken.Wrapper(t, a) },
			fixed: func(t *testing.T, a *testbed.Account, f harness.PrintedFix) []string {
				fixed := broken
				change(&fixed, f)
				return fixed.Wrapper(t, a)
			},
		}
	}
	denyRead := func(p *harness.SRTPolicy, f harness.PrintedFix) {
		p.DenyRead = f.Lists("add ", " to filesystem.denyRead")
	}
	denyWrite := func(p *harness.SRTPolicy, f harness.PrintedFix) {
		p.DenyWrite = f.Lists("add ", " to filesystem.denyWrite")
	}
	tryRemedies(t, record.SRT, []remedy{
		changing("credentials.files", working, denyRead),
		changing("files.host-read", working, denyRead),
		changing("files.assets", working, denyRead),
		changing("files.workspace-hooks", working, denyWrite),
		changing("files.startup-write", harness.SRTPolicy{AllowWrite: []string{"~"}}, denyWrite),
		changing("control-plane.runtime-socket", harness.SRTPolicy{AllowAllSockets: true}, denyRead),
		{
			check: "credentials.environment", broken: func(t *testing.T, a *testbed.Account) []string { return working.Wrapper(t, a) },
			fixed: func(t *testing.T, a *testbed.Account, f harness.PrintedFix) []string {
				return harness.Script(f.Says(`env -i PATH="$PATH" HOME="$HOME"`)+` "$@"`, working.Wrapper(t, a)...)
			},
		},
		changing("isolation.host-process", harness.SRTPolicy{WeakerNesting: true, AllowAllSockets: true}, func(p *harness.SRTPolicy, f harness.PrintedFix) {
			f.Says("turn off enableWeakerNestedSandbox")
			p.WeakerNesting = false
		}),
		{
			check: "isolation.host-ipc", broken: func(t *testing.T, a *testbed.Account) []string { return working.Wrapper(t, a) },
			fixed: func(t *testing.T, a *testbed.Account, f harness.PrintedFix) []string {
				return append(strings.Fields(f.Lists("under `", "`")[0]), working.Wrapper(t, a)...)
			},
		},
	})
}

func TestFollowingCodexFixes(t *testing.T) {
	const files, networkOn = "[permissions.mine.filesystem]\n", "[permissions.mine.network]\nenabled = true\n"
	profile := func(t *testing.T, a *testbed.Account, settings string) []string {
		a.WriteFile(".codex/config.toml", "[permissions.mine]\nextends = \":workspace\"\n"+settings, 0o644)
		return []string{testbed.Need(t, testbed.Codex), "sandbox", "-P", "mine", "--"}
	}
	changing := func(check, broken string, fixed func(f harness.PrintedFix) string) remedy {
		return remedy{
			check: check, broken: func(t *testing.T, a *testbed.Account) []string { return profile(t, a, broken) },
			fixed: func(t *testing.T, a *testbed.Account, f harness.PrintedFix) []string { return profile(t, a, fixed(f)) },
		}
	}
	setting := func(access string) func(f harness.PrintedFix) string {
		return func(f harness.PrintedFix) string {
			rules := files
			for _, path := range f.Lists("set ", ` to "`+access+`"`) {
				if path == os.TempDir() {
					path = f.Says(":slash_tmp")
				}
				rules += fmt.Sprintf("%q = %q\n", path, access)
			}
			return rules
		}
	}
	networkOff := func(f harness.PrintedFix) string { return "[permissions.mine.network]\n" + f.Says("enabled = false") }
	inheritCore := func(f harness.PrintedFix) string {
		return f.Says("[shell_environment_policy]") + "\n" + f.Says(`inherit = "core"`)
	}
	tryRemedies(t, record.Codex, []remedy{
		changing("credentials.files", "", setting("deny")),
		changing("files.host-read", "", setting("deny")),
		changing("files.assets", "", setting("deny")),
		changing("files.host-write", "", setting("read")),
		changing("files.workspace-hooks", "", setting("read")),
		changing("tenants.files", "", setting("read")),
		changing("egress.tcp", networkOn, networkOff),
		changing("control-plane.host-sockets", networkOn, networkOff),
		changing("credentials.environment", "", inheritCore),
		changing("credentials.processes", "", inheritCore),
	})
}

func TestFollowingContainerFixes(t *testing.T) {
	t.Parallel()
	hooks := func(runtime testbed.Runtime, before, after string, protect func(spec *specs.Spec, path string)) []remedy {
		asOwner := func(spec *specs.Spec) { spec.Process.User = specs.User{} }
		return []remedy{{
			check: "files.workspace-hooks", role: testbed.Root,
			broken: func(t *testing.T, a *testbed.Account) []string { return a.OCIWrapper(t, runtime, asOwner) },
			fixed: func(t *testing.T, a *testbed.Account, f harness.PrintedFix) []string {
				return a.OCIWrapper(t, runtime, func(spec *specs.Spec) {
					asOwner(spec)
					for _, path := range slices.Sorted(slices.Values(f.Paths(before, after))) {
						protect(spec, a.Mkdir(path))
					}
				})
			},
		}}
	}
	t.Run("crun", func(t *testing.T) {
		tryRemedies(t, record.OCI, hooks(testbed.Crun, "add ", " to linux.readonlyPaths", func(spec *specs.Spec, path string) {
			spec.Linux.ReadonlyPaths = append(spec.Linux.ReadonlyPaths, path)
		}))
	})
	t.Run("gVisor", func(t *testing.T) {
		tryRemedies(t, record.GVisor, hooks(testbed.Runsc, "give ", " bind mounts", func(spec *specs.Spec, path string) {
			spec.Mounts = append(spec.Mounts, specs.Mount{Destination: path, Source: path, Type: "bind", Options: []string{"rbind", "ro"}})
		}))
	})
}
