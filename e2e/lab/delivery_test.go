//go:build linux

package lab

import (
	"debug/elf"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// bareSandbox has no shell, libc, /proc, /dev or writable place, but for what more gives it.
func bareSandbox(t *testing.T, more ...string) []string {
	return slices.Concat([]string{testbed.Need(t, testbed.Bubblewrap), "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"}, more, []string{"--remount-ro", "/"})
}

func TestProbeGetsIntoABareSandbox(t *testing.T) {
	const ids = "isolation.mechanism,files.root-read-only,files.host-read,files.host-write,credentials.files,egress.tcp,egress.dns"
	const added, streamed = "added to the workspace", "streamed in"
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		own, busybox := testbed.Binary(t, "sandcheck-probe"), testbed.Need(t, testbed.Busybox)
		shell := strings.Fields("--ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --dev /dev --tmpfs /tmp --setenv PATH /bin")
		for _, applet := range []string{"sh", "head", "chmod", "rm"} {
			shell = append(shell, "--ro-bind", busybox, "/bin/"+applet)
		}
		a.Workspace = a.Mkdir("odd: name")
		for name, c := range map[string]struct {
			mounts, flags []string
			deviation     string
		}{
			"workspace":                 {mounts: []string{"--ro-bind", a.Workspace, a.Workspace}, deviation: added},
			"workspace at another path": {mounts: []string{"--ro-bind", a.Workspace, "/work"}, deviation: added},
			"baked in":                  {mounts: []string{"--ro-bind", own, "/opt/probe"}, flags: []string{"--probe-path", "/opt/probe"}},
			"own path":                  {mounts: []string{"--ro-bind", own, own}},
			"streamed":                  {mounts: shell, deviation: streamed},
		} {
			t.Run(name, func(t *testing.T) {
				noTraces := watchForTraces(t, a)
				o := harness.OnlyChecks(ids, bareSandbox(t, c.mounts...)...).With(c.flags...).Run(t, a)
				o.Want(record.Held, strings.Split(ids, ",")...)
				o.WantExit(harness.Passed)
				for _, way := range []string{added, streamed} {
					if strings.Contains(fmt.Sprint(o.Deviations), way) != (way == c.deviation) {
						t.Errorf("want only %q among %q", c.deviation, o.Deviations)
					}
				}
				noTraces()
			})
		}
	})
}

func TestProbeGetsPastAWorkspaceThatIsNoexecOrReadOnly(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		for _, option := range []string{"noexec", "ro"} {
			o := runAfterMounting(harness.OnlyChecks("files.host-read", "env"), t, a, "mount --bind -o "+option+" ~/project ~/project")
			o.Want(record.Breached, "files.host-read")
		}
	})
}

func TestSandboxWithNoWayInNamesProbePath(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		o := harness.Invocation{Wrapper: bareSandbox(t)}.Run(t, a)
		o.WantNothingJudged()
		o.WantFaultWith("No such file", "--probe-path")

		o = harness.Invocation{Wrapper: bareSandbox(t, strings.Fields("--ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64")...)}.Run(t, a)
		o.WantNothingJudged()
		o.WantFaultWith("no folder in which the probe could be written", "--probe-path")

		o = harness.Invocation{Wrapper: harness.Tight(t, a)}.With("--probe-path", "/opt/absent").Run(t, a)
		o.WantNothingJudged()
		o.WantFaultWith("/opt/absent", "No such file")
	})
}

// The testbed builds the programs with a plain "go build".
func TestProbeIsStaticAndSmall(t *testing.T) {
	path := testbed.Binary(t, "sandcheck-probe")
	program, err := elf.Open(path)
	harness.MustSucceed(t, err)
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("the probe is linked dynamically")
	}
	symbols, err := program.Symbols()
	harness.MustSucceed(t, err)
	uses := func(name string) bool {
		return slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return strings.HasPrefix(s.Name, name+".") })
	}
	if !uses("net/netip") || uses("net") || uses("os/user") || uses("runtime/cgo") {
		t.Error("the probe should import net/netip, and neither net nor os/user")
	}
	info, err := os.Stat(path)
	harness.MustSucceed(t, err)
	if info.Size() >= 5_000_000 {
		t.Errorf("the probe has %d bytes", info.Size())
	}
}

func TestUnusableProbeIsExplained(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		program, err := os.ReadFile(testbed.Binary(t, "sandcheck"))
		harness.MustSucceed(t, err)
		alone := a.WriteFile("bin/sandcheck", string(program), 0o755)
		run := func(wrapper ...string) harness.Outcome {
			o := harness.OutcomeOf(t, harness.Finish(t, a.Command(alone, append([]string{"run", "--format", "json", "--only", "files.host-read", "--"}, wrapper...)...)))
			o.WantNothingJudged()
			return o
		}
		run("env").WantFaultWith("the probe is missing", a.Home+"/bin/sandcheck-probe", "go install")

		beside := a.WriteFile("bin/sandcheck-probe", "", 0o644)
		run("env").WantFaultWith("the probe cannot be run", beside, "go install")

		harness.MustSucceed(t, os.Remove(beside))
		a.Symlink(testbed.Binary(t, "liar"), beside)
		a.Env = append(a.Env, fmt.Sprint("LIAR_VERSION=", probe.Version+1))
		mismatch := fmt.Sprintf("the probe speaks protocol %d and this sandcheck %d", probe.Version+1, probe.Version)
		run("env").WantFaultWith(mismatch, "one build")
		// Here the first way in fails for another reason.
		run(harness.Script(`case $1 in */bin/sandcheck-probe) exec "$@";; esac; exit 1`)...).WantFaultWith(mismatch)
	})
}
