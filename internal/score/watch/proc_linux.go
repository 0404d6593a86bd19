package watch

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
)

// pid is a process or a thread, as the watcher numbers it. What cannot be read of it is empty.
type pid = process.PID

const (
	watcher pid = 1
	// kernelThreads is the parent of all that the kernel starts. The lab's pid 2 is a thread of the watcher.
	kernelThreads pid = 2
)

func linkOf(p pid, name string) string {
	target, _ := os.Readlink(p.Path(name))
	return target
}

// programOf is empty for a kernel thread and for a process that has ended.
func programOf(p pid) string { return linkOf(p, "exe") }

func statusOf(p pid) process.Status {
	status, _ := p.Status()
	return status
}

func relativeOf(p pid, field string) pid {
	number, _ := strconv.Atoi(statusOf(p).Field(field))
	return pid(number)
}

// isRunning is true of a process whose first thread has ended while others go on.
func isRunning(p pid) bool { return programOf(p) != "" || len(p.Threads()) > 1 }

func outOfMemoryKills() string {
	text, _ := os.ReadFile("/proc/vmstat")
	_, rest, _ := strings.Cut(string(text), "\noom_kill ")
	count, _, _ := strings.Cut(rest, "\n")
	return count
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
	status := statusOf(p)
	found := traits{"no_new_privs flag": status.Field("NoNewPrivs"), "system-call filter": status.Field("Seccomp")}
	if ids := strings.Fields(status.Field("Uid")); len(ids) > 1 {
		found["user"] = ids[1]
	}
	var root unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, p.Path("root"), 0, unix.STATX_INO|unix.STATX_MNT_ID, &root) == nil {
		found["root folder"] = fmt.Sprint(root.Mnt_id, root.Dev_major, root.Dev_minor, root.Ino)
	}
	for file, name := range map[string]string{"pid": "PID", "net": "network", "user": "user", "ipc": "IPC", "uts": "UTS", "cgroup": "cgroup"} {
		found[name+" namespace"] = linkOf(p, "ns/"+file)
	}
	mounts := linkOf(p, "ns/mnt")
	if mounts == "" {
		return nil
	}
	found["mount namespace"] = mounts
	return found
}
