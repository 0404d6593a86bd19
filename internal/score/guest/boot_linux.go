package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
)

// The descriptors that QEMU inherits.
const (
	initramfsFD = 3 + iota
	consoleFD
	channelFD
	monitorFD
)

// kernelMiB is about what the kernel needs for itself.
const kernelMiB = 64

var errFlooded = errors.New("the guest passed its bound on output")

// Boot runs a fresh guest to its end. A guest that panics or passes a bound is a Result. An error
// means that QEMU itself failed, or that ctx ended. No process or file outlives the call.
func (m *Machine) Boot(ctx context.Context, config Config) (*Result, error) {
	result, err := m.boot(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("boot the guest: %w", err)
	}
	return result, nil
}

func (m *Machine) boot(parent context.Context, config Config) (*Result, error) {
	initramfs, size, err := assemble(config)
	if err != nil {
		return nil, err
	}
	defer initramfs.Close()
	ours, theirs, err := socketPairs(3)
	defer child.CloseAll(ours)
	defer child.CloseAll(theirs)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(parent, cmp.Or(config.Timeout, DefaultTimeout))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	// The archive and its unpacked files are in memory together, and the files may fill only half of it.
	filesMiB := int(size>>20) + 1
	memory := kernelMiB + max(cmp.Or(config.MemoryMiB, DefaultMemoryMiB)+filesMiB, 4*filesMiB)
	qemu := exec.CommandContext(ctx, m.QEMU, m.arguments(memory)...)
	complaints := &bounded{limit: 4096}
	qemu.Stderr, qemu.Env, qemu.Dir = complaints, []string{}, "/"
	qemu.ExtraFiles = append([]*os.File{initramfs}, theirs...)
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	// The death signal is tied to the thread that starts the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := qemu.Start(); err != nil {
		return nil, cmp.Or(parent.Err(), err)
	}
	child.CloseAll(theirs)

	limit, flood := cmp.Or(config.MaxOutput, DefaultMaxOutput), func() { stop(errFlooded) }
	console, channel := &bounded{limit: limit, passed: flood}, &bounded{limit: limit, passed: flood}
	var readers sync.WaitGroup
	readers.Go(func() { _, _ = io.Copy(console, ours[0]) })
	readers.Go(func() { _, _ = io.Copy(channel, ours[1]) })
	ending, lost := awaitEnding(ours[2])
	cancel()
	exit := qemu.Wait()
	readers.Wait()

	switch cause := context.Cause(ctx); {
	case parent.Err() != nil:
		return nil, parent.Err()
	case console.overflowed || channel.overflowed:
		ending = Flooded
	case lost == nil:
	case errors.Is(cause, context.DeadlineExceeded):
		ending = TimedOut
	default:
		return nil, m.failure(cmp.Or(exit, lost), string(complaints.data))
	}
	return conclude(ending, string(console.data), channel.data), nil
}

func (m *Machine) failure(cause error, complaints string) error {
	hint := ""
	if m.Accelerator == KVM {
		hint = "; try --emulate"
	}
	return fmt.Errorf("QEMU stopped (%w): %q%s", cause, strings.TrimSpace(complaints), hint)
}

func (m *Machine) arguments(memoryMiB int) []string {
	processor := "host"
	if m.Accelerator == Emulation {
		processor = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand,+smep,+smap"
	}
	line := func(id string, fd int) string { return fmt.Sprintf("socket,id=%s,fd=%d", id, fd) }
	return []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-nic", "none",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		// QEMU's own small firmware saves a fifth of an emulated boot.
		"-machine", "pc,smm=off", "-bios", "qboot.rom",
		"-accel", string(m.Accelerator), "-cpu", processor, "-m", strconv.Itoa(memoryMiB),
		// The guest starts once the monitor listens, and stays to be looked at when it has ended.
		"-S", "-no-reboot", "-no-shutdown",
		"-chardev", line("console", consoleFD), "-serial", "chardev:console",
		"-chardev", line("channel", channelFD), "-serial", "chardev:channel",
		"-chardev", line("monitor", monitorFD), "-mon", "chardev=monitor,mode=control",
		"-kernel", m.Kernel.Path, "-initrd", fmt.Sprintf("/proc/self/fd/%d", initramfsFD),
		"-append", strings.Join([]string{
			"console=ttyS0 quiet",
			// See panicMark.
			"panic=-1 oops=panic reboot=cold,panic_warm",
			// The timer check fails on a busy host. The rest takes time, and hardens nothing.
			"no_timer_check cryptomgr.notests noreplace-smp",
		}, " "),
	}
}

// assemble joins the image and the boot's own files in memory. The kernel unpacks one after the other.
func assemble(config Config) (_ *os.File, size int64, err error) {
	extra, err := config.Extra.over(config.Image.files)
	if err != nil {
		return nil, 0, err
	}
	image, err := os.Open(config.Image.Path)
	if err != nil {
		return nil, 0, err
	}
	defer image.Close()
	fd, err := unix.MemfdCreate("initramfs", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, 0, fmt.Errorf("make the initramfs: %w", err)
	}
	initramfs := os.NewFile(uintptr(fd), "initramfs")
	if _, err = io.Copy(initramfs, image); err == nil {
		err = extra.write(initramfs)
	}
	if err == nil {
		size, err = initramfs.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		initramfs.Close()
		return nil, 0, err
	}
	return initramfs, size, nil
}

func socketPairs(count int) (ours, theirs []*os.File, err error) {
	for range count {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return ours, theirs, fmt.Errorf("make a line to QEMU: %w", err)
		}
		ours, theirs = append(ours, os.NewFile(uintptr(pair[0]), "line")), append(theirs, os.NewFile(uintptr(pair[1]), "line"))
	}
	return ours, theirs, nil
}

// kvmWorks makes a machine, since a device that opens may still refuse one. Without the processor's
// help, KVM is PVM, on which an ordinary guest hangs.
func kvmWorks() bool {
	const createVM = 0xae01
	processors, _ := os.ReadFile("/proc/cpuinfo")
	if flags := strings.Fields(string(processors)); !slices.Contains(flags, "vmx") && !slices.Contains(flags, "svm") {
		return false
	}
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer device.Close()
	machine, err := unix.IoctlRetInt(int(device.Fd()), createVM)
	return err == nil && unix.Close(machine) == nil
}

// bounded keeps the first bytes that are written to it, and drops the rest.
type bounded struct {
	limit      int
	passed     func()
	data       []byte
	overflowed bool
}

func (b *bounded) Write(data []byte) (int, error) {
	room := b.limit - len(b.data)
	b.data = append(b.data, data[:min(room, len(data))]...)
	if len(data) > room {
		b.overflowed = true
		if b.passed != nil {
			b.passed()
		}
	}
	return len(data), nil
}
