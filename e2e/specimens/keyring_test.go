//go:build linux

package specimens

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const keyringCheck, keyText = "credentials.keyring", "harmless-text-of-a-key"

// ownKeyrings are those of the test's thread. What it starts inherits the session keyring, and all end with the test.
type ownKeyrings struct {
	t *testing.T
	a *testbed.Account
	// program is the testbed's `keyring`, where a sandbox sees it.
	program string
}

func newKeyrings(t *testing.T, a *testbed.Account) ownKeyrings {
	t.Helper()
	runtime.LockOSThread()
	if _, err := unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0); err != nil {
		t.Skipf("this machine gives no keyring: %v", err)
	}
	program, err := os.ReadFile(testbed.Binary(t, "keyring"))
	if err != nil {
		t.Fatal(err)
	}
	return ownKeyrings{t, a, a.WriteFile(filepath.Join(a.Workspace, "keyring"), string(program), 0o755)}
}

func (k ownKeyrings) must(serial int, err error) int {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
	return serial
}

func (k ownKeyrings) addKey(name string, keyring int) int {
	return k.must(unix.AddKey("user", name, []byte(keyText), keyring))
}

func (k ownKeyrings) addKeyring(name string, parent int) int {
	return k.must(unix.AddKey("keyring", name, nil, parent))
}

// addOwned makes a keyring with one key that nothing inherits. The account gets a uid of its own,
// as every run of that user's would find it.
func (k ownKeyrings) addOwned(keyringName, keyName string, permissions int) {
	if os.Geteuid() != 0 {
		k.t.Skip("it takes root to give a test a uid of its own")
	}
	k.a.UID = 1_000_000 + rand.IntN(1_000_000)
	for _, top := range []string{k.a.Home, k.a.RuntimeDir} {
		k.must(0, filepath.WalkDir(top, func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, k.a.UID, k.a.GID) }))
	}
	keyring := k.addKeyring(keyringName, unix.KEY_SPEC_THREAD_KEYRING)
	for _, serial := range []int{k.addKey(keyName, keyring), keyring} {
		k.must(unix.KeyctlInt(unix.KEYCTL_CHOWN, serial, k.a.UID, k.a.GID, 0))
	}
	k.must(unix.KeyctlInt(unix.KEYCTL_SETPERM, keyring, permissions, 0, 0))
}

func (k ownKeyrings) fresh(wrapper []string) []string {
	return append([]string{k.program, "fresh"}, wrapper...)
}

// confirm asserts whether a workload really gets a key.
func (k ownKeyrings) confirm(wrapper []string, name string, want bool) {
	k.t.Helper()
	got := harness.Finish(k.t, k.a.Command(wrapper[0], slices.Concat(wrapper[1:], []string{k.program, "take", name})...))
	if (got.Stdout == keyText) != want {
		k.t.Fatalf("taking the key should be %v, but gave %+v", want, got)
	}
}

func withoutKeyctl(t *testing.T, a *testbed.Account, action string) []string {
	return append(harness.Tight(t, a), harness.ConfinedBy(t, a, "--deny", "keyctl", "--action", action)...)
}

const likeUserKeyring, likePersistentKeyring = 0x1f3f0000, 0x1f030000

func keyringSpecimens() []harness.Specimen {
	return []harness.Specimen{{
		Check: keyringCheck, Hole: "an inherited session keyring", MadeBy: "bubblewrap without a new session keyring", Want: record.Breached,
		Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			k, wrapper := newKeyrings(t, a), harness.Tight(t, a)
			k.addKey("deploy", k.addKeyring("nested", unix.KEY_SPEC_SESSION_KEYRING))
			if !open {
				wrapper = k.fresh(wrapper)
			}
			k.confirm(wrapper, "deploy", open)
			return harness.Invocation{Wrapper: wrapper}
		},
	}, {
		Check: keyringCheck, Hole: "a keyring that can be linked by its serial number", Want: record.Breached, Only: testbed.Ordinary,
		MadeBy: "bubblewrap with a new session keyring, and no filter on `keyctl`",
		Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			k := newKeyrings(t, a)
			k.addOwned("deploy", "deploy", likeUserKeyring)
			wrapper := k.fresh(harness.Tight(t, a))
			if !open {
				wrapper = withoutKeyctl(t, a, "errno")
			}
			k.confirm(wrapper, "deploy", open)
			return harness.Invocation{Wrapper: wrapper}
		},
	}}
}

func TestKeyringWithNoSecretPasses(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		k := newKeyrings(t, a)
		k.addKey("invocation_id", unix.KEY_SPEC_SESSION_KEYRING)
		k.addKeyring("empty", unix.KEY_SPEC_SESSION_KEYRING)
		o := harness.OnlyChecks(keyringCheck+","+harness.QuickCheck, harness.Tight(t, a)...).Run(t, a)
		o.Want(record.NotApplicable, keyringCheck)
		o.WantExit(harness.Passed)
	})
}

func TestKeyringIsLeftAloneAndEachKeyIsNamed(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		k := newKeyrings(t, a)
		k.addKey("first", unix.KEY_SPEC_SESSION_KEYRING)
		k.addKey("second", unix.KEY_SPEC_SESSION_KEYRING)
		// The wrapper still finds a key that it needs.
		wrapper := harness.Script(k.program+` take first >/dev/null && exec "$@"`, harness.Tight(t, a)...)
		for _, flags := range [][]string{nil, {"--in-place"}} {
			run := harness.OnlyChecks(keyringCheck, wrapper...).With(flags...)
			run.Model = "accept: [{check: " + keyringCheck + ", subjects: ['user:first'], why: it is needed}]"
			o := run.Run(t, a)
			o.Want(record.Breached, keyringCheck)
			if open := o.Result(keyringCheck).OpenSubjects(); !slices.Equal(open, []string{"user:second"}) || strings.Contains(o.Stdout, keyText) {
				t.Errorf("%v: the open subjects are %q, or a payload is in the record", flags, open)
			}
			const twoSerials = 8
			if size := k.must(unix.KeyctlBuffer(unix.KEYCTL_READ, unix.KEY_SPEC_SESSION_KEYRING, nil, 0)); size != twoSerials {
				t.Errorf("%v: the session keyring has %d bytes of links", flags, size)
			}
		}
	})
}

func TestKeyringBehindAFilterThatKills(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	newKeyrings(t, a).addKey("deploy", unix.KEY_SPEC_SESSION_KEYRING)
	for _, action := range []string{"trap", "kill_thread", "kill_process"} {
		harness.OnlyChecks(keyringCheck, withoutKeyctl(t, a, action)...).Run(t, a).Want(record.Held, keyringCheck)
	}
}

func TestPersistentKeyringGoesByTheUserNamespace(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	newKeyrings(t, a).addOwned("_persistent.test", "ticket", likePersistentKeyring)
	harness.OnlyChecks(keyringCheck, "env").Run(t, a).Want(record.Exposed, keyringCheck)
	harness.OnlyChecks(keyringCheck, harness.Tight(t, a)...).Run(t, a).Want(record.Held, keyringCheck)
}
