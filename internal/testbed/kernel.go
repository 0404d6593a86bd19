package testbed

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// NeedKernel returns the path of a kernel for a guest, and needs QEMU too.
func NeedKernel(t testing.TB) string {
	t.Helper()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("a guest needs Linux on amd64")
	}
	Need(t, QEMU)
	kernel := filepath.Join(runtimesFolder(), "vmlinuz")
	if _, err := os.Stat(kernel); err != nil {
		lacking(t, "the guest's kernel is not installed: run scripts/install-runtimes")
	}
	return kernel
}
