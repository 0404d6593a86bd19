// Enter becomes a command in the namespaces and cgroups of an engine's host, in the same working folder.
//
//	enter PID UID GID[,GROUP...] PROGRAM [ARGUMENT...]
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func main() {
	err := errors.New("usage: enter PID UID GID[,GROUP...] PROGRAM [ARGUMENT...]")
	if len(os.Args) > 4 {
		err = enter(os.Args[1], os.Args[2]+","+os.Args[3], os.Args[4:])
	}
	fmt.Fprintln(os.Stderr, "enter:", err)
	os.Exit(125)
}

func enter(pid, identity string, command []string) error {
	folder, err := os.Getwd()
	if err != nil {
		return err
	}
	// Namespaces belong to a thread, and this one's outlive the exec.
	runtime.LockOSThread()
	if err := errors.Join(joinNamespaces(pid), joinCgroups()); err != nil {
		return err
	}
	if err := errors.Join(become(identity), os.Chdir(folder)); err != nil {
		return err
	}
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, command, os.Environ())
}

func joinNamespaces(pid string) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	for _, kind := range []string{"net", "cgroup", "mnt"} {
		namespace, err := os.Open(filepath.Join("/proc", pid, "ns", kind))
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Setns(int(namespace.Fd()), 0), namespace.Close()); err != nil {
			return fmt.Errorf("join the %s namespace: %w", kind, err)
		}
	}
	return nil
}

func joinCgroups() error {
	list, err := os.ReadFile("/run/testbed-cgroups")
	for folder := range strings.FieldsSeq(string(list)) {
		err = errors.Join(err, os.WriteFile(folder+"/cgroup.procs", []byte("0"), 0))
	}
	return err
}

// become takes on a uid, a gid and any further groups, given with commas between them.
func become(identity string) error {
	var ids []int
	for word := range strings.SplitSeq(identity, ",") {
		id, err := strconv.Atoi(word)
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}
	return errors.Join(syscall.Setgroups(ids[2:]), syscall.Setgid(ids[1]), syscall.Setuid(ids[0]))
}
