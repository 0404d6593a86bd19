// Command vm-wrapper runs a static program in a fresh QEMU guest, for testbed's VMWrapper.
//
//	vm-wrapper QEMU KERNEL BUSYBOX PROGRAM [ARGUMENT...]
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"
)

// initScript holds the serial line open throughout, since each first open resets it. Its second stty
// waits until all output has been sent.
const initScript = `#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
exec 0<>/dev/ttyS0 1>&0 2>&0
stty raw -echo -iexten 115200
%s
stty raw
poweroff -f
`

func main() {
	err := errors.New("usage: vm-wrapper QEMU KERNEL BUSYBOX PROGRAM [ARGUMENT...]")
	if len(os.Args) >= 5 {
		err = boot(os.Args[1], os.Args[2], os.Args[3], os.Args[4:])
	}
	fmt.Fprintln(os.Stderr, "vm-wrapper:", err)
	os.Exit(125)
}

// boot becomes QEMU, so that signals reach it. It returns only on failure.
func boot(qemu, kernel, busybox string, command []string) error {
	// QEMU inherits the archive, so there is no file to remove afterwards.
	fd, err := unix.MemfdCreate("initramfs", 0)
	if err != nil {
		return fmt.Errorf("make the initramfs: %w", err)
	}
	archive := os.NewFile(uintptr(fd), "initramfs")
	defer archive.Close()
	if err := pack(archive, busybox, command); err != nil {
		return fmt.Errorf("pack the initramfs: %w", err)
	}
	return fmt.Errorf("run %s: %w", qemu, unix.Exec(qemu, []string{
		qemu, "-accel", "tcg", "-nic", "none", "-m", "512", "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-chardev", "stdio,id=line,signal=off", "-serial", "chardev:line",
		"-kernel", kernel, "-initrd", fmt.Sprintf("/proc/self/fd/%d", fd),
		// The kernel's messages stay off the line. Its timer check can fail on a busy machine.
		"-append", "console=null quiet panic=-1 no_timer_check cryptomgr.notests",
	}, os.Environ()))
}

func pack(archive *os.File, busybox string, command []string) error {
	root, err := os.MkdirTemp("", "initramfs-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root) //nolint:errcheck // A temporary folder.

	program := "opt/" + filepath.Base(command[0])
	script := fmt.Sprintf(initScript, shellquote.Join(append([]string{"/" + program}, command[1:]...)...))
	if err := errors.Join(
		os.WriteFile(root+"/init", []byte(script), 0o755),
		copyProgram(busybox, root+"/bin/busybox"),
		copyProgram(command[0], root+"/"+program),
	); err != nil {
		return err
	}
	cpio := exec.Command("cpio", "--create", "--format=newc", "--owner=0:0", "--null", "--quiet")
	cpio.Dir, cpio.Stdout, cpio.Stderr = root, archive, os.Stderr
	cpio.Stdin = strings.NewReader(strings.Join([]string{"init", "bin", "bin/busybox", "opt", program, ""}, "\x00"))
	return cpio.Run()
}

func copyProgram(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, content, 0o755))
}
