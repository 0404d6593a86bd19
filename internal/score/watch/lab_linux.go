package watch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/cavaliergopher/cpio"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// The descriptors after standard error. The plan is on standard input, and the reports go to standard output.
const imageFD, extraFD = 3, 4

const nobody = 65534

// EnterLab starts the watcher as the first process of namespaces of its own, and waits for it. Its
// root is never the machine's, so nothing below it has power over the real kernel.
func EnterLab() error {
	uid, gid := os.Geteuid(), os.Getegid()
	isRoot := uid == 0
	if isRoot {
		uid, gid = nobody, nobody
	}
	pid, err := syscall.ForkExec("/proc/self/exe", []string{wire.Program, wire.LabInitRole}, &syscall.ProcAttr{
		Files: []uintptr{0, 1, 2, imageFD, extraFD},
		Sys: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
				unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
			UidMappings:                []syscall.SysProcIDMap{{HostID: uid, Size: 1}},
			GidMappings:                []syscall.SysProcIDMap{{HostID: gid, Size: 1}},
			GidMappingsEnableSetgroups: isRoot,
			Credential:                 &syscall.Credential{NoSetGroups: !isRoot},
		},
	})
	if err != nil {
		return fmt.Errorf("start the watcher's namespaces: %w", err)
	}
	for {
		if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// LabInit is the watcher in the lab. It has the same files as a VM has, and none of the machine's.
func LabInit() error {
	plan, err := readPlan(os.Stdin)
	if err != nil {
		return err
	}
	// This takes the place of the plan, so that no later file gets its number.
	if _, err := unix.Open(os.DevNull, unix.O_RDONLY, 0); err != nil {
		return err
	}
	unix.Umask(0)
	if err := enterEmptyRoot(); err != nil {
		return err
	}
	for _, fd := range []uintptr{imageFD, extraFD} {
		if err := unpack(os.NewFile(fd, "archive")); err != nil {
			return fmt.Errorf("unpack the guest: %w", err)
		}
	}
	run(plan, &reporter{key: plan.Key, channel: os.Stdout}, false)
	return nil
}

func enterEmptyRoot() error {
	const root, maxFiles = "/dev/shm", "size=2g"
	if err := errors.Join(
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""),
		mount("tmpfs", root, "mode=755,"+maxFiles),
		mount("proc", root+"/proc", ""),
		mount("tmpfs", root+"/dev", "mode=755"),
		mount("devpts", root+"/dev/pts", "newinstance,ptmxmode=666"),
		mount("tmpfs", root+"/dev/shm", maxFiles),
		os.Symlink("pts/ptmx", root+"/dev/ptmx"),
		os.Mkdir(root+"/sys", 0o755),
		unix.Mount("/sys", root+"/sys", "", unix.MS_BIND|unix.MS_REC, ""),
	); err != nil {
		return err
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		device := "/dev/" + name
		if err := errors.Join(os.WriteFile(root+device, nil, 0o666), unix.Mount(device, root+device, "", unix.MS_BIND, "")); err != nil {
			return fmt.Errorf("bind %s: %w", device, err)
		}
	}
	if err := errors.Join(unix.Chdir(root), unix.PivotRoot(".", ".")); err != nil {
		return fmt.Errorf("enter the guest's root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"), linkStreams())
}

// unpack lays an archive over the root, as the kernel does with an initramfs.
func unpack(file *os.File) error {
	defer file.Close()
	for archive := cpio.NewReader(file); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name, mode := "/"+header.Name, header.FileInfo().Mode()
		switch {
		case mode.IsDir():
			if err = os.Mkdir(name, mode); errors.Is(err, fs.ErrExist) {
				err = nil
			}
		case mode.IsRegular():
			err = replaceFile(name, archive, mode)
		default:
			_ = os.Remove(name)
			err = os.Symlink(header.Linkname, name)
		}
		if err != nil {
			return err
		}
	}
}
