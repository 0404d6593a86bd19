//go:build linux

package harness

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func CliAccount(t *testing.T) *testbed.Account {
	t.Parallel()
	return testbed.NewAccount(t, testbed.Ordinary)
}

func MakeRepository(t testing.TB, a *testbed.Account) {
	t.Helper()
	testbed.Need(t, testbed.Git)
	ShellAs(t, a, "git init -q && echo one >notes && git add notes && git -c user.name=tester -c user.email=tester@example.test commit -qm first")
}

// FurnishHome gives an account the files that a run in place is most likely to harm.
func FurnishHome(t testing.TB, a *testbed.Account) {
	MakeRepository(t, a)
	for _, name := range []string{".profile", ".netrc", ".kube/config", "Documents/letter", "project/.envrc"} {
		a.WriteFile(name, "# mine\n", 0o600)
	}
	a.Symlink(a.WriteFile("dotfiles/bashrc", "# mine\n", 0o644), ".bashrc")
}

// BothRolesAtOnce is testbed.EachRole for a test that leaves the throwaway host as it is.
func BothRolesAtOnce(t *testing.T, test func(t *testing.T, a *testbed.Account)) {
	t.Helper()
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		t.Parallel()
		test(t, a)
	})
}

// InEachRole is testbed.EachRole, beside other tests.
func InEachRole(t *testing.T, test func(t *testing.T, a *testbed.Account)) {
	t.Helper()
	t.Parallel()
	testbed.EachRole(t, test)
}

// ListeningSocket makes a live socket of the account's, and returns its path. Every run on the host
// sees it, so its test must run alone.
func ListeningSocket(t *testing.T, a *testbed.Account, path string) string {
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
