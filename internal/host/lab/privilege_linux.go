package lab

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// passOnNoPrivilege makes the calling thread's children start with no capability and no way to gain
// one, root's too. The thread keeps its permitted set, which is what stops them from tracing it.
func passOnNoPrivilege() error {
	if os.Geteuid() == 0 {
		// In a namespace of its own, uid 0 could mount a /proc in which it owns the kernel's settings.
		if err := os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0); err != nil {
			return err
		}
		if err := makeReadOnly("/proc/sys", unix.AT_RECURSIVE); err != nil {
			return err
		}
	}
	if err := passOnNoCapabilities(0); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	// All of these are little-endian, as the filter takes for granted.
	architecture, known := map[string]uint32{
		"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64, "loong64": unix.AUDIT_ARCH_LOONGARCH64,
	}[runtime.GOARCH]
	if !known {
		return errors.New("filter system calls: there is no filter for " + runtime.GOARCH)
	}
	filter := holdFilter(architecture)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return fmt.Errorf("filter system calls: %w", errno)
	}
	return nil
}

// holdFilter closes the ways that namespaces leave open: the user's keyrings, a virtual machine's
// host, and a mount namespace that starts without the anchor. It refuses as an older kernel would.
func holdFilter(architecture uint32) []unix.SockFilter {
	const (
		// Offsets in struct seccomp_data.
		numberAt, architectureAt, argumentsAt = 0, 4, 16
		firstX32Call                          = 1 << 30

		unshareFlags = unix.CLONE_NEWNS | unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS |
			unix.CLONE_NEWCGROUP | unix.CLONE_NEWTIME | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SYSVSEM | unix.CLONE_THREAD | unix.CLONE_SIGHAND | unix.CLONE_VM
		openTreeFlags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_EMPTY_PATH | unix.AT_NO_AUTOMOUNT | unix.AT_RECURSIVE | unix.AT_SYMLINK_NOFOLLOW
	)
	type code = []unix.SockFilter
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	refuse := func(errno unix.Errno) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	when := func(test uint16, value uint32, then ...unix.SockFilter) code {
		return append(code{{Code: unix.BPF_JMP | test, K: value, Jf: uint8(len(then))}}, then...)
	}
	byArgument := func(call, argument uint32, test uint16, value uint32, errno unix.Errno) code {
		return when(unix.BPF_JEQ, call, slices.Concat(code{load(argumentsAt + 8*argument)}, when(test, value, refuse(errno)), code{allow})...)
	}
	native := slices.Concat(
		code{load(numberAt)},
		when(unix.BPF_JGE, firstX32Call, refuse(unix.ENOSYS)),
		byArgument(unix.SYS_SOCKET, 0, unix.BPF_JEQ, unix.AF_VSOCK, unix.EAFNOSUPPORT),
		byArgument(unix.SYS_UNSHARE, 0, unix.BPF_JSET, ^uint32(unshareFlags), unix.EINVAL),
		byArgument(unix.SYS_OPEN_TREE, 2, unix.BPF_JSET, ^uint32(openTreeFlags), unix.EINVAL),
		byArgument(unix.SYS_FSMOUNT, 1, unix.BPF_JSET, ^uint32(unix.FSMOUNT_CLOEXEC), unix.EINVAL),
	)
	// A filter cannot see clone3's flags, nor the sockets that a ring makes.
	for _, call := range []uint32{unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_OPEN_TREE_ATTR} {
		native = append(native, when(unix.BPF_JEQ, call, refuse(unix.ENOSYS))...)
	}
	return slices.Concat(code{load(architectureAt)}, when(unix.BPF_JEQ, architecture, append(native, allow)...), code{refuse(unix.ENOSYS)})
}
