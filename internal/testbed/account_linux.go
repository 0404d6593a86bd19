package testbed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/environ"
)

// Role says whether an account is privileged.
type Role string

const (
	// Root is real root, with its capabilities. Its tests are skipped unless root runs them.
	Root Role = "root"
	// Ordinary is a user with no capabilities.
	Ordinary Role = "ordinary"
)

// Account is a user with folders of their own on the throwaway host. Accounts of one role share a
// uid. Its methods fail the test that made it, and that test's end kills its processes.
type Account struct {
	Role     Role
	UID, GID int
	// Groups holds the supplementary groups: one for Ordinary when root runs the tests, else none.
	Groups     []int
	Home       string
	Workspace  string // Home/project
	RuntimeDir string // XDG_RUNTIME_DIR
	// Env is the whole environment of later commands. A test may add to it; the last value wins.
	Env []string

	t    testing.TB
	user user
	mark int64 // see Processes; 0 if its commands carry none
	// enter, if set, gives the command line that takes a command to another host as the account.
	enter func() []string
}

// serial numbers all that must be unique on the host.
var serial atomic.Int64

// EachRole runs a subtest for each role, one after the other unless it calls t.Parallel.
func EachRole(t *testing.T, test func(t *testing.T, a *Account)) {
	t.Helper()
	for _, role := range []Role{Root, Ordinary} {
		t.Run(string(role), func(t *testing.T) { test(t, NewAccount(t, role)) })
	}
}

// NewAccount makes an account whose home holds only an empty workspace.
func NewAccount(t testing.TB, r Role) *Account {
	t.Helper()
	return newAccount(t, r, "/home")
}

func newAccount(t testing.TB, r Role, homes string) *Account {
	t.Helper()
	NeedHost(t)
	u := ordinaryUser()
	if r == Root {
		needRoot(t)
		u = rootUser()
	}
	n := serial.Add(1)
	home := fmt.Sprintf("%s/%s-%04d", homes, u.name, n)
	a := &Account{
		Role: r, UID: u.uid, GID: u.gid, Groups: u.groups,
		Home: home, Workspace: home + "/project", RuntimeDir: fmt.Sprintf("/run/user/%d-%04d", u.uid, n),
		t: t, user: u,
	}
	a.Env = []string{"HOME=" + a.Home, "PATH=" + hostPath(), "XDG_RUNTIME_DIR=" + a.RuntimeDir, "USER=" + u.name}
	a.Mkdir(a.Workspace)
	a.check(os.MkdirAll(filepath.Dir(a.RuntimeDir), 0o755))
	a.check(os.Chmod(a.Mkdir(a.RuntimeDir), 0o700))

	t.Cleanup(a.retire)

	// Marking costs each command one more exec, which would distort a benchmark.
	if _, timed := t.(*testing.B); !timed {
		Need(t, Prlimit)
		a.mark = firstMark + n
		t.Cleanup(a.killProcesses)
	}
	// The folders stay until the host ends: removing them could descend into a mount left by a test.
	return a
}

// retire closes the account's folders to later ordinary accounts, which have the same uid.
func (a *Account) retire() {
	for _, folder := range []string{a.Home, a.RuntimeDir} {
		if os.Geteuid() == 0 && os.Lchown(folder, 0, 0) == nil {
			_ = os.Chmod(folder, 0o700)
		}
	}
}

func needRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
}

// Command prepares a command that runs as the account, in its workspace. A bare name is looked up on
// the account's PATH. To set process attributes, add to SysProcAttr: it holds the identity.
func (a *Account) Command(name string, args ...string) *exec.Cmd {
	cmd := commandOn(a.getenv("PATH"), name, args...)
	if a.mark != 0 && cmd.Err == nil {
		cmd = commandOn(runtimePath(), string(Prlimit), slices.Concat([]string{a.markOption(), "--", cmd.Path}, args)...)
	}
	if a.enter != nil && cmd.Err == nil {
		line := slices.Concat(a.enter(), cmd.Args)
		cmd = exec.Command(line[0], line[1:]...)
	}
	cmd.Dir, cmd.Env = a.Workspace, slices.Clone(a.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if os.Geteuid() == 0 && a.enter == nil {
		credential := &syscall.Credential{Uid: uint32(a.UID), Gid: uint32(a.GID)}
		for _, group := range a.Groups {
			credential.Groups = append(credential.Groups, uint32(group))
		}
		cmd.SysProcAttr.Credential = credential
	}
	// A leaked child that holds the output open becomes an error, not a hang.
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

func commandOn(searchPath, name string, args ...string) *exec.Cmd {
	if strings.Contains(name, "/") {
		return exec.Command(name, args...)
	}
	path, found := lookPath(searchPath, name)
	if !found {
		return &exec.Cmd{Path: name, Err: &exec.Error{Name: name, Err: exec.ErrNotFound}}
	}
	return exec.Command(path, args...)
}

func (a *Account) getenv(name string) string {
	return environ.Get(a.Env, name)
}

// WriteFile writes a file of the account's and returns its absolute path. As with Mkdir and Symlink,
// a relative path starts at Home, and missing parents are made.
func (a *Account) WriteFile(path, content string, mode os.FileMode) string {
	a.t.Helper()
	path = a.abs(path)
	a.Mkdir(filepath.Dir(path))
	// A child forked by a parallel test would hold the file open, and running it would be ETXTBSY.
	syscall.ForkLock.RLock()
	err := os.WriteFile(path, []byte(content), mode)
	syscall.ForkLock.RUnlock()
	a.check(err)
	a.check(errors.Join(os.Chown(path, a.UID, a.GID), os.Chmod(path, mode)))
	return path
}

// Mkdir makes a folder of the account's and returns its absolute path.
func (a *Account) Mkdir(path string) string {
	a.t.Helper()
	path = a.abs(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		a.check(err)
		return path
	}
	a.Mkdir(filepath.Dir(path))
	a.check(errors.Join(os.MkdirAll(path, 0o755), os.Chown(path, a.UID, a.GID)))
	return path
}

// Symlink makes a link of the account's and returns its absolute path. The target is stored as given.
func (a *Account) Symlink(target, path string) string {
	a.t.Helper()
	path = a.abs(path)
	a.Mkdir(filepath.Dir(path))
	a.check(os.Symlink(target, path))
	a.check(os.Lchown(path, a.UID, a.GID))
	return path
}

// scratch makes a folder of the account's outside its home, for a wrapper's own files.
func (a *Account) scratch() string {
	a.t.Helper()
	return a.Mkdir(fmt.Sprintf("%s/scratch-%d", hostFolder, serial.Add(1)))
}

func (a *Account) abs(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(a.Home, path)
}

func (a *Account) check(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}
