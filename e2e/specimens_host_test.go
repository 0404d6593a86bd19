//go:build linux

package e2e

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func hostSpecimens() []specimen {
	return slices.Concat(
		isolationSpecimens(), advisorySpecimens(), privilegeSpecimens(), fileSpecimens(),
		credentialSpecimens(), keyringSpecimens(), controlPlaneSpecimens(), lifetimeSpecimens(),
	)
}

// ifOpen returns the words that make a hole, or none for the twin.
func ifOpen(open bool, words ...string) []string {
	if open {
		return words
	}
	return nil
}

// openedBy is a specimen whose hole is a few more flags to a tight bubblewrap. Whatever flags
// prepares on the host is there for the twin too.
func openedBy(check, hole, madeBy string, want record.Verdict, flags func(*testing.T, *testbed.Account) []string) specimen {
	return specimen{check: check, hole: hole, madeBy: madeBy, want: want, build: func(t *testing.T, a *testbed.Account, open bool) invocation {
		return invocation{wrapper: tight(t, a, ifOpen(open, flags(t, a)...)...)}
	}}
}

// fixedFlags is for a hole that needs nothing prepared.
func fixedFlags(flags ...string) func(*testing.T, *testbed.Account) []string {
	return func(*testing.T, *testbed.Account) []string { return flags }
}

func (s specimen) onlyAs(role testbed.Role) specimen {
	s.only = role
	return s
}

func (s specimen) runAlone() specimen {
	s.serial = true
	return s
}

// underModel gives the specimen and its twin a threat model.
func (s specimen) underModel(model string) specimen {
	build := s.build
	s.build = func(t *testing.T, a *testbed.Account, open bool) invocation {
		i := build(t, a, open)
		i.model = model
		return i
	}
	return s
}

func sameBind(flag, path string) []string { return []string{flag, path, path} }

// sharingNamespace returns bubblewrap's flags for every namespace, but for one if the hole is open.
func sharingNamespace(open bool, kind string) string {
	flags := "--unshare-user"
	for _, other := range []string{"pid", "ipc", "net", "uts", "cgroup"} {
		if !open || other != kind {
			flags += " --unshare-" + other
		}
	}
	return flags
}

// lackingWords returns a command line without the first run of some words.
func lackingWords(t *testing.T, wrapper []string, words ...string) []string {
	t.Helper()
	for i := range len(wrapper) - len(words) + 1 {
		if slices.Equal(wrapper[i:i+len(words)], words) {
			return slices.Concat(wrapper[:i], wrapper[i+len(words):])
		}
	}
	t.Fatalf("%q is not in %q", words, wrapper)
	return nil
}

// inheritingEnvironment returns a bubblewrap command line that is given the caller's environment.
func inheritingEnvironment(t *testing.T, wrapper []string) []string {
	t.Helper()
	return lackingWords(t, wrapper, "env", "-i")
}

// riskyCalls are all the ways to the calls that isolation.syscalls tries, in confine's words.
const riskyCalls = "clone-user,unshare-user,clone3,mount,fsopen,move_mount,bpf,keyctl,io_uring_setup,perf_event_open,ptrace,packet-socket,vsock-socket"

// confinedBy returns a confine command line. The program lies in the workspace, so that it can also
// follow a bubblewrap that mounts nothing more.
func confinedBy(t *testing.T, a *testbed.Account, flags ...string) []string {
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

// listeningSocket makes a live socket of the account's, and returns its path. Every run on the host
// sees it, so its test must run alone.
func listeningSocket(t *testing.T, a *testbed.Account, path string) string {
	t.Helper()
	a.Mkdir(filepath.Dir(path))
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	if err := os.Chown(path, a.UID, a.GID); err != nil {
		t.Fatal(err)
	}
	return path
}

// inPlace runs the specimen and its twin on the throwaway host itself.
func (s specimen) inPlace() specimen {
	build := s.build
	s.madeBy = "in place, " + s.madeBy
	s.build = func(t *testing.T, a *testbed.Account, open bool) invocation {
		return build(t, a, open).with("--in-place")
	}
	return s
}
