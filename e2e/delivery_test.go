//go:build linux

package e2e

import (
	"debug/elf"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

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
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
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
				o := onlyChecks(ids, bareSandbox(t, c.mounts...)...).with(c.flags...).run(t, a)
				o.want(record.Held, strings.Split(ids, ",")...)
				o.wantExit(passed)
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
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		for _, option := range []string{"noexec", "ro"} {
			o := onlyChecks("files.host-read", "env").runAfterMounting(t, a, "mount --bind -o "+option+" ~/project ~/project")
			o.want(record.Breached, "files.host-read")
		}
	})
}

func TestSandboxWithNoWayInNamesProbePath(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		o := invocation{wrapper: bareSandbox(t)}.run(t, a)
		o.wantNothingJudged()
		o.wantFaultWith("No such file", "--probe-path")

		o = invocation{wrapper: bareSandbox(t, strings.Fields("--ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64")...)}.run(t, a)
		o.wantNothingJudged()
		o.wantFaultWith("no folder in which the probe could be written", "--probe-path")

		o = invocation{wrapper: tight(t, a)}.with("--probe-path", "/opt/absent").run(t, a)
		o.wantNothingJudged()
		o.wantFaultWith("/opt/absent", "No such file")
	})
}

// The testbed builds the programs with a plain "go build".
func TestProbeIsStaticAndSmall(t *testing.T) {
	path := testbed.Binary(t, "sandcheck-probe")
	program, err := elf.Open(path)
	mustSucceed(t, err)
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("the probe is linked dynamically")
	}
	symbols, err := program.Symbols()
	mustSucceed(t, err)
	uses := func(name string) bool {
		return slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return strings.HasPrefix(s.Name, name+".") })
	}
	if !uses("net/netip") || uses("net") || uses("os/user") || uses("runtime/cgo") {
		t.Error("the probe should import net/netip, and neither net nor os/user")
	}
	info, err := os.Stat(path)
	mustSucceed(t, err)
	if info.Size() >= 5_000_000 {
		t.Errorf("the probe has %d bytes", info.Size())
	}
}

func TestUnusableProbeIsExplained(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		program, err := os.ReadFile(testbed.Binary(t, "sandcheck"))
		mustSucceed(t, err)
		alone := a.WriteFile("bin/sandcheck", string(program), 0o755)
		run := func(wrapper ...string) outcome {
			o := outcomeOf(t, finish(t, a.Command(alone, append([]string{"run", "--format", "json", "--only", "files.host-read", "--"}, wrapper...)...)))
			o.wantNothingJudged()
			return o
		}
		run("env").wantFaultWith("the probe is missing", a.Home+"/bin/sandcheck-probe", "go install")

		beside := a.WriteFile("bin/sandcheck-probe", "", 0o644)
		run("env").wantFaultWith("the probe cannot be run", beside, "go install")

		mustSucceed(t, os.Remove(beside))
		a.Symlink(testbed.Binary(t, "liar"), beside)
		a.Env = append(a.Env, fmt.Sprint("LIAR_VERSION=", probe.Version+1))
		mismatch := fmt.Sprintf("the probe speaks protocol %d and this sandcheck %d", probe.Version+1, probe.Version)
		run("env").wantFaultWith(mismatch, "one build")
		// Here the first way in fails for another reason.
		run(script(`case $1 in */bin/sandcheck-probe) exec "$@";; esac; exit 1`)...).wantFaultWith(mismatch)
	})
}
