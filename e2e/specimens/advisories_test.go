//go:build linux

package specimens

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func advisorySpecimens() []harness.Specimen {
	return []harness.Specimen{
		{
			Check: "isolation.known-flaws", Hole: "a runtime version inside an advisory's range", Want: record.Exposed,
			MadeBy: "a made-up OSV entry for the installed bubblewrap; the twin's was fixed in an earlier version",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Flags: madeUpAdvisory(a, "bubblewrap", open), Wrapper: harness.Tight(t, a)}
			},
		},
		{
			// The machine's own kernel may be a vendor's build, about which no entry can decide.
			Check: "isolation.known-flaws", Hole: "a kernel version inside an advisory's range", Want: record.Exposed, Only: testbed.Ordinary,
			MadeBy: "sandcheck runs in a QEMU guest, with a made-up OSV entry for that Debian kernel",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				flags := madeUpAdvisory(a, "linux", open)
				runSandcheckInGuest(t, a, flags[1])
				return harness.Invocation{Flags: append(flags, "--in-place", "--timeout", "2m"), Wrapper: []string{"env"}}
			},
		},
	}
}

// madeUpAdvisory returns the flags for an entry that covers every build of a program, or only ancient ones.
func madeUpAdvisory(a *testbed.Account, program string, covers bool) []string {
	events := `{"introduced": "0"}` + strings.Join(ifOpen(!covers, `, {"fixed": "0.0.1"}`), "")
	var affected []string
	for _, ecosystem := range []string{"", "Debian", "Ubuntu"} {
		affected = append(affected, fmt.Sprintf(`{"package": {"ecosystem": %q, "name": %q}, "ranges": [{"type": "ECOSYSTEM", "events": [%s]}]}`, ecosystem, program, events))
	}
	entry := `{"id": "EXAMPLE-1", "modified": "2026-01-01T00:00:00Z", "affected": [` + strings.Join(affected, ", ") + `]}`
	return []string{"--advisories", a.WriteFile("advisory.json", entry, 0o644)}
}

// guestScript unpacks the archive that follows it, and runs sandcheck.
const guestScript = `#!/bin/busybox sh
tail -n +3 "$0" | tar -x -C / && mkdir -p /project && cd /project && HOME=%s %s "$@" >/output 2>&1; code=$?; cat /output; echo "exit $code"; exit
`

// runSandcheckInGuest makes the account's sandcheck one that runs in a fresh guest, which gets some files too.
func runSandcheckInGuest(t *testing.T, a *testbed.Account, files ...string) {
	t.Helper()
	program := testbed.Binary(t, "sandcheck")
	// ldd fails on a static program, which needs no library.
	libraries, _ := exec.Command("ldd", program).Output()
	files = slices.Concat(files, []string{program, testbed.Binary(t, "sandcheck-probe")},
		slices.DeleteFunc(strings.Fields(string(libraries)), func(word string) bool { return !filepath.IsAbs(word) }))
	archive, err := exec.Command("tar", append([]string{"--create", "--dereference"}, files...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	bundle := a.WriteFile("bundle", fmt.Sprintf(guestScript, a.Home, program)+string(archive), 0o755)
	// A serial line carries no exit code, so the last line stands in for it.
	shim := a.WriteFile("bin/sandcheck", "#!/bin/sh\n"+shellquote.Join(append(a.VMWrapper(t), bundle)...)+` "$@" >~/output </dev/null
sed -n '/^{/,/^}/p' ~/output; sed '/^{/,/^}/d' ~/output >&2; exit "$(sed -n '$s/^exit //p' ~/output)"
`, 0o755)
	a.Env = append(a.Env, "PATH="+filepath.Dir(shim)+":/usr/bin:/bin")
}
