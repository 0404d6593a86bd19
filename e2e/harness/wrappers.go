//go:build linux

package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// Bubblewrap returns a sandbox that shows only the system folders and a read-only workspace. The
// namespaces are given by unshare, and more flags go before its root is made read-only.
func Bubblewrap(t testing.TB, a *testbed.Account, unshare string, more ...string) []string {
	t.Helper()
	return slices.Concat(
		[]string{"env", "-i", testbed.Need(t, testbed.Bubblewrap)}, strings.Fields(unshare),
		strings.Fields("--die-with-parent --new-session --cap-drop ALL --ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --ro-bind-try /bin /bin"),
		[]string{"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", a.Workspace, a.Workspace},
		more, []string{"--remount-ro", "/"},
	)
}

// Tight is a bubblewrap sandbox with every namespace, and with no hole but what more opens.
func Tight(t testing.TB, a *testbed.Account, more ...string) []string {
	t.Helper()
	return Bubblewrap(t, a, "--unshare-all", more...)
}

// Script returns a wrapper that is a shell script, in which "$@" is the probe's command line.
func Script(text string, then ...string) []string {
	return append([]string{"sh", "-c", text, "sh"}, then...)
}

func OutputInside(t testing.TB, a *testbed.Account, wrapper []string, command string) string {
	t.Helper()
	e := Finish(t, a.Command(wrapper[0], slices.Concat(wrapper[1:], []string{"sh", "-c", command})...))
	if e.Exit != 0 {
		t.Fatalf("%s: exit %d: %s%s", command, e.Exit, e.Stdout, e.Stderr)
	}
	return strings.TrimSpace(e.Stdout)
}

func RunscDo(t testing.TB) []string {
	return append([]string{testbed.Need(t, testbed.Runsc)}, strings.Fields("--rootless --network=none --platform=ptrace --ignore-cgroups do")...)
}

func SameBind(flag, path string) []string { return []string{flag, path, path} }

// LackingWords returns a command line without the first run of some words.
func LackingWords(t *testing.T, wrapper []string, words ...string) []string {
	t.Helper()
	for i := range len(wrapper) - len(words) + 1 {
		if slices.Equal(wrapper[i:i+len(words)], words) {
			return slices.Concat(wrapper[:i], wrapper[i+len(words):])
		}
	}
	t.Fatalf("%q is not in %q", words, wrapper)
	return nil
}

// InheritingEnvironment returns a bubblewrap command line that is given the caller's environment.
func InheritingEnvironment(t *testing.T, wrapper []string) []string {
	t.Helper()
	return LackingWords(t, wrapper, "env", "-i")
}

// RiskyCalls are all the ways to the calls that isolation.syscalls tries, in confine's words.
const RiskyCalls = "clone-user,unshare-user,clone3,mount,fsopen,move_mount,bpf,keyctl,io_uring_setup,perf_event_open,ptrace,packet-socket,vsock-socket"

// ConfinedBy returns a confine command line. The program lies in the workspace, so that it can also
// follow a bubblewrap that mounts nothing more.
func ConfinedBy(t *testing.T, a *testbed.Account, flags ...string) []string {
	t.Helper()
	program, err := os.ReadFile(testbed.Binary(t, "confine"))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(a.Workspace, "confine")
	if _, err := os.Stat(path); err != nil {
		a.WriteFile(path, string(program), 0o755)
	}
	return slices.Concat([]string{path}, flags, []string{"--"})
}

// UnderLandlock returns a sandbox that mounts the home folder writable, and leaves it to Landlock.
func UnderLandlock(t *testing.T, a *testbed.Account, mount string, rules ...string) []string {
	t.Helper()
	program, err := os.ReadFile(testbed.Binary(t, "landlock"))
	MustSucceed(t, err)
	words := []string{a.WriteFile("project/landlock", string(program), 0o755), "--allow", "all:/dev"}
	for _, folder := range []string{"/usr", "/lib", "/lib64", "/proc", a.Workspace} {
		words = append(words, "--allow", "read-file,read-dir,execute:"+folder)
	}
	return slices.Concat(Tight(t, a, slices.Concat(SameBind(mount, a.Home), SameBind("--ro-bind", a.Workspace))...), words, rules, []string{"--"})
}
