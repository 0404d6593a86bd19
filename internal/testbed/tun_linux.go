package testbed

import (
	"errors"
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

const tunDevice = "/dev/net/tun"

// NeedTun gives the throwaway host a /dev/net/tun that every user may open, as distributions have it. Where the
// machine's own is not so, it needs root.
func NeedTun(t testing.TB) {
	t.Helper()
	NeedHost(t)
	info, err := os.Stat(tunDevice)
	if err != nil {
		t.Skip("this machine has no " + tunDevice)
	}
	if info.Mode()&0o006 == 0o006 {
		return
	}
	needRoot(t)
	if err := makeOwnTun(); err != nil {
		t.Fatal("make the host's own", tunDevice, err)
	}
}

var makeOwnTun = sync.OnceValue(func() error {
	var device unix.Stat_t
	if err := errors.Join(unix.Stat(tunDevice, &device), unix.Mount("tmpfs", "/dev/net", "tmpfs", 0, "mode=755")); err != nil {
		return err
	}
	if err := unix.Mknod(tunDevice, unix.S_IFCHR, int(device.Rdev)); err != nil {
		return err
	}
	return os.Chmod(tunDevice, 0o666)
})
