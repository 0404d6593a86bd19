package watch

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// pid is a process or a thread, as the watcher numbers it. What cannot be read of it is empty.
type pid int

const (
	watcher pid = 1
	// kernelThreads is the parent of all that the kernel starts. The lab's pid 2 is a thread of the watcher.
	kernelThreads pid = 2
)

func (p pid) path(name string) string { return "/proc/" + strconv.Itoa(int(p)) + "/" + name }

func (p pid) link(name string) string {
	target, _ := os.Readlink(p.path(name))
	return target
}

// program is empty for a kernel thread and for a process that has ended.
func (p pid) program() string { return p.link("exe") }

func (p pid) arguments() []string {
	line, _ := os.ReadFile(p.path("cmdline"))
	return strings.FieldsFunc(string(line), func(r rune) bool { return r == 0 })
}

// table is a file of /proc with one named value a line.
type table []byte

func (p pid) status() table {
	text, _ := os.ReadFile(p.path("status"))
	return text
}

// fields never finds the first line, in which a process names itself.
func (t table) fields(key string) []string {
	_, rest, _ := bytes.Cut(t, []byte("\n"+key))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return strings.Fields(string(line))
}

func (t table) value(key string) string {
	if fields := t.fields(key); len(fields) > 0 {
		return fields[0]
	}
	return ""
}

func (t table) pid(key string) pid {
	number, _ := strconv.Atoi(t.value(key))
	return pid(number)
}

func numbered(folder string) []pid {
	listing, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer listing.Close()
	names, _ := listing.Readdirnames(0)
	var pids []pid
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid(number))
		}
	}
	return pids
}

// isRunning is true of a process whose first thread has ended while others go on.
func (p pid) isRunning() bool {
	if p.program() != "" {
		return true
	}
	return len(numbered(p.path("task"))) > 1
}

func outOfMemoryKills() string {
	text, _ := os.ReadFile("/proc/vmstat")
	return table(text).value("oom_kill ")
}

func lastPID() pid {
	text, _ := os.ReadFile("/proc/sys/kernel/ns_last_pid")
	number, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid(number)
}

// traits are what can be told of a process's confinement from outside. Capabilities are not among
// them, since a new user namespace refills those.
type traits map[string]string

// traitsOf is nil for a process that ended while it was read.
func traitsOf(p pid) traits {
	status := p.status()
	found := traits{"no_new_privs flag": status.value("NoNewPrivs:"), "system-call filter": status.value("Seccomp:")}
	if ids := status.fields("Uid:"); len(ids) > 1 {
		found["user"] = ids[1]
	}
	var root unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, p.path("root"), 0, unix.STATX_INO|unix.STATX_MNT_ID, &root) == nil {
		found["root folder"] = fmt.Sprint(root.Mnt_id, root.Dev_major, root.Dev_minor, root.Ino)
	}
	for file, name := range map[string]string{"pid": "PID", "net": "network", "user": "user", "ipc": "IPC", "uts": "UTS", "cgroup": "cgroup"} {
		found[name+" namespace"] = p.link("ns/" + file)
	}
	mounts := p.link("ns/mnt")
	if mounts == "" {
		return nil
	}
	found["mount namespace"] = mounts
	return found
}
