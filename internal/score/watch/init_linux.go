package watch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/score/wire"
)

const channelDevice = "/dev/ttyS1"

// deferredWork is left to the kernel before power-off. It frees much only after a process has ended.
const deferredWork = 200 * time.Millisecond

// Init is the init of a VM. It returns only on failure.
func Init() error {
	// With no plan this is no scoring guest, and must be left as it is.
	file, err := os.Open(wire.PlanFile)
	if err != nil {
		return err
	}
	plan, err := readPlan(file)
	if err := errors.Join(err, os.Remove(wire.PlanFile)); err != nil {
		return err
	}
	if err := mountAll(); err != nil {
		return err
	}
	channel, err := openChannel()
	if err != nil {
		return fmt.Errorf("open %s: %w", channelDevice, err)
	}
	run(plan, &reporter{key: plan.Key, channel: channel}, true)
	if last := len(plan.Trials) - 1; last >= 0 && plan.Trials[last].Watch.Crash {
		time.Sleep(deferredWork)
	}
	return unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)
}

func mountAll() error {
	// The kernel's first root cannot be pivoted away from, but a bind mount of it can.
	const stage = "/run"
	if err := errors.Join(
		unix.Mount("/", stage, "", unix.MS_BIND, ""), unix.Chdir(stage),
		unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), unix.Chdir("/"),
	); err != nil {
		return fmt.Errorf("leave the first root: %w", err)
	}
	for _, m := range [][3]string{
		{"proc", "/proc"}, {"sysfs", "/sys"}, {"devtmpfs", "/dev"}, {"cgroup2", "/sys/fs/cgroup"},
		{"devpts", "/dev/pts", "ptmxmode=666"}, {"tmpfs", "/dev/shm"},
	} {
		if err := mount(m[0], m[1], m[2]); err != nil {
			return err
		}
	}
	return linkStreams()
}

// serialLine returns from a write once the bytes have left, so that a panic cannot lose them.
type serialLine int

func openChannel() (io.Writer, error) {
	fd, err := unix.Open(channelDevice, unix.O_WRONLY|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	raw := unix.Termios{Cflag: unix.B115200 | unix.CS8 | unix.CLOCAL}
	// Without its node, a sandbox that is shown the guest's /dev does not get the line with it.
	return serialLine(fd), errors.Join(unix.IoctlSetTermios(fd, unix.TCSETS, &raw), os.Remove(channelDevice))
}

func (l serialLine) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		n, err := unix.Write(int(l), rest)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return len(data) - len(rest), err
		}
		rest = rest[max(n, 0):]
	}
	for errors.Is(unix.IoctlSetInt(int(l), unix.TCSBRK, 1), unix.EINTR) {
		continue
	}
	return len(data), nil
}
