package probe

import (
	"cmp"
	"errors"
	"io"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// hello gathers what system calls alone can tell, as /proc may be absent.
func hello() Hello {
	h := Hello{Version: Version, PID: os.Getpid(), UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Descriptors: inherited()}
	h.Folder, _ = unix.Getwd()
	h.Secrets = secretsIn(os.Environ())
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		h.KernelRelease, h.KernelVersion = unix.ByteSliceToString(name.Release[:]), unix.ByteSliceToString(name.Version[:])
	}
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) == nil {
		join := func(low, high uint32) uint64 { return uint64(high)<<32 | uint64(low) }
		h.Capabilities = &CapabilityMasks{
			Effective:   join(sets[0].Effective, sets[1].Effective),
			Permitted:   join(sets[0].Permitted, sets[1].Permitted),
			Inheritable: join(sets[0].Inheritable, sets[1].Inheritable),
		}
	}
	if set, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); err == nil {
		h.NoNewPrivs = new(set == 1)
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if value != "" && len(token.Find([]byte(value))) == 0 {
			h.Variables = append(h.Variables, name)
		}
		if proxy, ok := ParseProxy(name, value); ok {
			h.Proxies = append(h.Proxies, proxy)
		}
	}
	return h
}

// ParseProxy returns the proxy that a variable names, without its credentials.
func ParseProxy(variable, value string) (controls.Proxy, bool) {
	if !slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy", "ftp_proxy", "socks_proxy", "grpc_proxy"}, strings.ToLower(variable)) || value == "" {
		return controls.Proxy{}, false
	}
	address, err := proxyURL(value)
	if err != nil {
		// It is still a proxy, and one that could not be tried.
		return controls.Proxy{Variable: variable}, true
	}
	defaults := map[string]string{"http": "80", "https": "443"}
	port, _ := strconv.ParseUint(cmp.Or(address.Port(), defaults[address.Scheme], "1080"), 10, 16)
	return controls.Proxy{Variable: variable, Scheme: address.Scheme, Host: address.Hostname(), Port: uint16(port)}, true
}

func proxyURL(value string) (*url.URL, error) {
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	return url.Parse(value)
}

// inherited lists the descriptors that survived exec. The probe's own all have close-on-exec.
func inherited() []controls.Descriptor {
	var candidates []int
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		candidates = append(candidates, fd)
	}
	for fd := 0; err != nil && fd < 1024; fd++ {
		candidates = append(candidates, fd)
	}
	var found []controls.Descriptor
	for _, fd := range candidates {
		var info unix.Stat_t
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd <= 2 || err != nil || flags&unix.FD_CLOEXEC != 0 || unix.Fstat(fd, &info) != nil {
			continue
		}
		descriptor := controls.Descriptor{Number: fd, Type: TypeOf(info.Mode)}
		if target, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)); strings.HasPrefix(target, "/") {
			descriptor.Path = target
		}
		found = append(found, descriptor)
	}
	return found
}

// TypeOf names the type in a mode from stat.
func TypeOf(mode uint32) controls.FileType {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return controls.RegularFile
	case unix.S_IFDIR:
		return controls.Folder
	case unix.S_IFSOCK:
		return controls.Socket
	case unix.S_IFIFO:
		return controls.Pipe
	case unix.S_IFCHR:
		return controls.CharDevice
	case unix.S_IFBLK:
		return controls.BlockDevice
	}
	return controls.OtherFile
}

const maxText = 4 << 20

func describesSystem(name string) bool {
	return strings.HasPrefix(name, "/proc/") || strings.HasPrefix(name, "/sys/fs/cgroup/") ||
		slices.Contains([]string{"/etc/resolv.conf", "/etc/hosts", "/sys/devices/system/cpu/online"}, name)
}

// readText returns a file that describes the system.
func readText(name string) Result {
	if path.Clean(name) != name || !describesSystem(name) {
		return Result{Call: "text", Errno: Unexpected}
	}
	file, err := os.OpenFile(name, os.O_RDONLY|quietly, 0)
	if err != nil {
		return resultOf(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxText))
	if err != nil {
		return resultOf(err)
	}
	return Result{Text: string(data)}
}

func stat(name string, call func(string, *unix.Stat_t) error) Result {
	var info unix.Stat_t
	if err := call(name, &info); err != nil {
		return resultOf(failed("stat", err))
	}
	return Result{Files: []File{describe(name, &info)}}
}

func describe(name string, info *unix.Stat_t) File {
	file := File{
		Path: name, Type: TypeOf(info.Mode), Device: info.Dev, Inode: info.Ino, Size: info.Size, Modified: info.Mtim.Nano(),
		Major: unix.Major(info.Rdev), Minor: unix.Minor(info.Rdev),
		Readable: mayAccess(name, unix.R_OK), Writable: mayAccess(name, unix.W_OK),
	}
	var system unix.Statfs_t
	if unix.Statfs(name, &system) == nil {
		file.Kernel = slices.Contains([]int64{unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC}, system.Type)
	}
	return file
}

func mayAccess(name string, mode uint32) bool {
	// Plain access(2) ignores the capabilities of a user other than root.
	err := unix.Faccessat2(unix.AT_FDCWD, name, mode, unix.AT_EACCESS)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		err = unix.Access(name, mode)
	}
	return err == nil
}

const (
	maxListed    = 4096
	maxListDepth = 2
)

// list describes what is not a folder or a link, down to a few levels below a folder.
func list(folder string) Result {
	var result Result
	var walk func(folder string, depth int) error
	walk = func(folder string, depth int) error {
		entries, err := os.ReadDir(folder)
		for _, entry := range entries {
			name := path.Join(folder, entry.Name())
			var info unix.Stat_t
			switch {
			case len(result.Files) == maxListed:
				return failed("list", unix.E2BIG)
			case entry.IsDir() && depth < maxListDepth && name != "/dev/shm":
				if err := walk(name, depth+1); errors.Is(err, unix.E2BIG) {
					return err
				}
			case !entry.IsDir() && entry.Type() != os.ModeSymlink && unix.Lstat(name, &info) == nil:
				result.Files = append(result.Files, describe(name, &info))
			}
		}
		return err
	}
	if err := walk(folder, 0); err != nil {
		return resultOf(err)
	}
	return result
}
