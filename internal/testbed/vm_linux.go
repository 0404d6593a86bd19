package testbed

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// VMWrapper returns a wrapper command line that runs a static program in a fresh QEMU guest with no
// network and no disk. Append the program's path and then its arguments.
//
// The program runs as the guest's root, with its input, output and errors on a raw serial line. Send
// input only after its first output, and at most 256 KiB ahead of what it has read. A serial line
// carries neither the end of input nor an exit code: the wrapper exits 0 once the program has ended.
func (a *Account) VMWrapper(t testing.TB) []string {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("the QEMU guest needs amd64 programs")
	}
	Need(t, Cpio)
	kernel := filepath.Join(runtimesFolder(), "vmlinuz")
	if _, err := os.Stat(kernel); err != nil {
		lacking(t, "the guest's kernel is not installed: run scripts/install-runtimes")
	}
	return []string{Binary(t, "vm-wrapper"), Need(t, QEMU), kernel, Need(t, Busybox)}
}
