//go:build linux

package harness

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/landlock-lsm/go-landlock/landlock/syscall"
)

func NeedLandlockScopes(t *testing.T) {
	t.Helper()
	if version, _ := syscall.LandlockGetABIVersion(); version < 6 {
		t.Skip("this kernel's Landlock has no scopes")
	}
}

// Lacks returns the parts that are not in a text, however its lines were wrapped.
func Lacks(text string, parts ...string) []string {
	text = strings.Join(strings.Fields(text), " ")
	return slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return strings.Contains(text, part) })
}

func HasIPv6() bool {
	_, err := os.Stat("/proc/net/if_inet6")
	return err == nil
}

func NeedIPv6(t testing.TB) {
	t.Helper()
	if !HasIPv6() {
		t.Skip("this kernel has no IPv6")
	}
}

func SomeDisk(t *testing.T) string {
	t.Helper()
	entries, _ := os.ReadDir("/dev")
	i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return e.Type() == fs.ModeDevice })
	if i < 0 {
		t.Skip("this machine shows no block device")
	}
	return "/dev/" + entries[i].Name()
}
