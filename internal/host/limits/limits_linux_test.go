package limits

import (
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sandcheck/sandcheck/controls"
)

// files are a machine's, by path. Process 7 is the one to read.
type files map[string]string

const (
	absent     = "\x00absent"
	unreadable = "\x00unreadable"
)

func (f files) with(changes files) files {
	f = maps.Clone(f)
	maps.Copy(f, changes)
	return f
}

func (f files) Open(name string) (fs.File, error) {
	text, ok := f[name]
	switch {
	case !ok || text == absent:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	case text == unreadable:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrPermission}
	}
	return fstest.MapFS{name: {Data: []byte(text + "\n")}}.Open(name)
}

func limitsFile(cpu, data, processes, space string) string {
	return `Limit                     Soft Limit           Hard Limit           Units
Max cpu time              ` + cpu + `            seconds
Max file size             unlimited            unlimited            bytes
Max data size             ` + data + `            bytes
Max stack size            8388608              unlimited            bytes
Max resident set          4096                 4096                 bytes
Max processes             ` + processes + `                processes
Max open files            20000                20000                files
Max address space         ` + space + `            bytes`
}

func statusFile(state string, uid int, permitted string) string {
	return fmt.Sprintf("Name:\tsleep\nState:\t%s\nUid:\t%d\t%[2]d\t%[2]d\t%[2]d\nCapPrm:\t%s", state, uid, permitted)
}

func summary(limits *controls.Limits) string {
	var parts []string
	for _, l := range limits.List {
		parts = append(parts, fmt.Sprintf("%s %s=%d", l.Resource, l.Setting, l.Value))
	}
	return strings.Join(parts, "; ")
}

func TestFromFiles(t *testing.T) {
	const (
		none     = "unlimited            unlimited"
		everyone = "         0          0 4294967295"
		root     = "sys/fs/cgroup/"
		slice    = root + "user.slice/"
		scope    = slice + "run.scope/"
		rootFS   = "27 1 254:0 / / rw,relatime - ext4 /dev/vda rw\n"
	)
	machine := files{
		"proc/7/status": statusFile("S (sleeping)", 1000, "0000000000000000"), "proc/7/limits": limitsFile(none, none, none, none),
		"proc/7/uid_map": everyone, "proc/self/uid_map": everyone, "sys/devices/system/cpu/online": "0-7",
	}
	unifiedAt := func(cgroup string) string {
		return rootFS + "35 27 0:30 " + cgroup + " /sys/fs/cgroup rw,nosuid,nodev,noexec,relatime shared:9 - cgroup2 cgroup2 rw,nsdelegate,memory_recursiveprot"
	}
	v2 := machine.with(files{
		"proc/self/mountinfo": unifiedAt("/"), "proc/self/cgroup": "0::/init.scope", "proc/7/cgroup": "0::/user.slice/run.scope",
		root + "cgroup.procs": "2", root + "cpuset.cpus.effective": "0-7",
		slice + "cgroup.procs": "", slice + "memory.max": "max", slice + "pids.max": "max", slice + "cpu.max": "max 100000",
		scope + "cgroup.procs": "7", scope + "memory.max": "max", scope + "pids.max": "max", scope + "memory.high": "4096", scope + "cpu.weight": "1",
	})
	const hybridMounts = rootFS + `36 27 0:32 / /sys/fs/cgroup rw,relatime - tmpfs tmpfs rw,mode=755
37 36 0:33 / /sys/fs/cgroup/cpu,cpuacct rw,relatime - cgroup cgroup rw,cpu,cpuacct
39 36 0:35 / /sys/fs/cgroup/cpuset rw,relatime - cgroup cgroup rw,cpuset
44 36 0:40 / /sys/fs/cgroup/pids rw,relatime - cgroup cgroup rw,pids
45 36 0:41 / /sys/fs/cgroup/systemd rw,relatime - cgroup cgroup rw,name=systemd
46 36 0:42 / /sys/fs/cgroup/unified rw,relatime - cgroup2 cgroup2 rw`
	memoryAt := func(cgroup string) string {
		return hybridMounts + "\n40 36 0:36 " + cgroup + " /sys/fs/cgroup/memory rw,relatime - cgroup cgroup rw,memory"
	}
	const hybridGroups = "9:name=systemd:/\n8:pids:/box\n4:memory:/jobs/box\n3:cpuset:/\n1:cpu,cpuacct:/box\n0::/"
	v1 := machine.with(files{
		"proc/self/mountinfo": memoryAt("/"), "proc/7/cgroup": hybridGroups, "proc/self/cgroup": "8:pids:/\n4:memory:/\n3:cpuset:/\n1:cpu,cpuacct:/\n0::/",
		root + "pids/cgroup.procs": "1", root + "pids/box/pids.max": "max", root + "cpuset/cpuset.effective_cpus": "0-7",
		root + "cpu,cpuacct/cpu.cfs_quota_us": "-1", root + "cpu,cpuacct/cpu.cfs_period_us": "100000",
		root + "cpu,cpuacct/box/cpu.cfs_quota_us": "-1", root + "cpu,cpuacct/box/cpu.cfs_period_us": "100000", root + "cpu,cpuacct/box/cpu.shares": "2",
		root + "memory/memory.limit_in_bytes": "9223372036854771712", root + "memory/jobs/memory.limit_in_bytes": "9223372036854710272",
		root + "memory/jobs/box/memory.limit_in_bytes": "18446744073709551615", root + "memory/jobs/box/memory.soft_limit_in_bytes": "4096",
	})
	limited := v2.with(files{"proc/7/limits": limitsFile("10 60", none, "32 64", none)})

	for _, c := range []struct {
		name          string
		machine       files
		want, refusal string
	}{
		{name: "v2 with soft settings only", machine: v2},
		{name: "v2 keeps the tightest", machine: v2.with(files{
			slice + "memory.max": "1048576", scope + "memory.max": "2097152", slice + "pids.max": "100", scope + "pids.max": "0",
			slice + "cpu.max": "50000 200000", scope + "cpu.max": "40000 100000", slice + "cpuset.cpus.effective": "0-1,4",
		}), want: "cpu cpu.max=250; cpu cpuset.cpus=3000; memory memory.max=1048576; processes pids.max=0"},
		{name: "a colon in a cgroup's name", machine: v2.with(files{"proc/7/cgroup": "0::/a:b c", root + "a:b c/cgroup.procs": "7", root + "a:b c/pids.max": "5"}), want: "processes pids.max=5"},
		{name: "the root of a cgroup namespace", machine: v2.with(files{"proc/7/cgroup": "0::/", root + "memory.max": "4096"}), want: "memory memory.max=4096"},
		{name: "a mount from outside the namespace", machine: v2.with(files{
			"proc/self/mountinfo": unifiedAt("/.."), "proc/7/cgroup": "0::/../user.slice", slice + "pids.max": "9",
		}), want: "processes pids.max=9"},
		{name: "a second mount that shows less", machine: v2.with(files{
			"proc/self/mountinfo": unifiedAt("/") + "\n50 27 0:30 /user.slice/run.scope /mnt rw - cgroup2 cgroup2 rw", "mnt/cgroup.procs": "7", slice + "pids.max": "9",
		}), want: "processes pids.max=9"},
		{name: "a mount that covers another", machine: v2.with(files{
			"proc/self/mountinfo": unifiedAt("/") + "\n50 35 0:30 /box /sys/fs/cgroup rw - cgroup2 cgroup2 rw", "proc/7/cgroup": "0::/box", root + "pids.max": "9",
		}), want: "processes pids.max=9"},
		{name: "outside the namespace", machine: v2.with(files{"proc/7/cgroup": "0::/../user.slice"}), refusal: "no mount shows"},
		{name: "a mount of a namesake", machine: v2.with(files{"proc/self/mountinfo": unifiedAt("/user")}), refusal: "no mount shows"},
		{name: "a removed cgroup", machine: v2.with(files{"proc/7/cgroup": "0::/user.slice/run.scope (deleted)"}), refusal: "does not exist"},
		{name: "an unreadable ancestor", machine: v2.with(files{slice + "memory.max": unreadable}), refusal: "permission denied"},
		{name: "nonsense", machine: v2.with(files{scope + "cpu.max": "5000 0"}), refusal: "cpu.max"},
		{name: "no list of the machine's CPUs", machine: v2.with(files{"sys/devices/system/cpu/online": absent}), refusal: "cpu/online"},

		{name: "v1 with soft settings only", machine: v1},
		{name: "v1 keeps the tightest", machine: v1.with(files{
			root + "memory/jobs/memory.limit_in_bytes": "536870912", root + "memory/jobs/memory.use_hierarchy": "1", root + "pids/box/pids.max": "64",
			root + "cpu,cpuacct/box/cpu.cfs_quota_us": "150000", root + "cpuset/cpuset.effective_cpus": "3",
		}), want: "cpu cpu.cfs_quota_us=1500; cpu cpuset.cpus=1000; memory memory.limit_in_bytes=536870912; processes pids.max=64"},
		{name: "flat memory accounting", machine: v1.with(files{root + "memory/jobs/memory.limit_in_bytes": "4096", root + "memory/jobs/memory.use_hierarchy": "0"})},
		{name: "v1 in a container", machine: v1.with(files{"proc/self/mountinfo": memoryAt("/jobs/box"), root + "memory/memory.limit_in_bytes": "4096"}), want: "memory memory.limit_in_bytes=4096"},
		{name: "one controller left to v2", machine: v1.with(files{
			"proc/7/cgroup": strings.Replace(hybridGroups, "8:pids:/box\n", "", 1) + "box", root + "unified/cgroup.procs": "1", root + "unified/box/pids.max": "3",
		}), want: "processes pids.max=3"},
		{name: "a hierarchy that is not mounted", machine: v1.with(files{"proc/self/mountinfo": hybridMounts}), refusal: `memory cgroup "/jobs/box"`},
		{name: "the same, but the reader's own cgroup", machine: v1.with(files{"proc/self/mountinfo": hybridMounts, "proc/self/cgroup": hybridGroups})},

		{name: "hard rlimits", machine: v2.with(files{"proc/7/limits": limitsFile("10 60", "1 2", "32 64", "3 4")}),
			want: "cpu RLIMIT_CPU=60; memory RLIMIT_AS=4; memory RLIMIT_DATA=2; processes RLIMIT_NPROC=64"},
		{name: "soft rlimits", machine: v2.with(files{"proc/7/limits": limitsFile("1 unlimited", "1 unlimited", "1 unlimited", "1 unlimited")})},
		{name: "root forks past its limit", machine: limited.with(files{"proc/7/status": statusFile("S", 0, "0")}), want: "cpu RLIMIT_CPU=60"},
		{name: "so does CAP_SYS_ADMIN", machine: limited.with(files{"proc/7/status": statusFile("S", 1000, "200000")}), want: "cpu RLIMIT_CPU=60"},
		{name: "a mapped root does not", machine: limited.with(files{
			"proc/7/status": statusFile("S", 0, "1ffffffffff"), "proc/7/uid_map": "0 1000 1", "proc/self/uid_map": "0 1000 1",
		}), want: "cpu RLIMIT_CPU=60; processes RLIMIT_NPROC=64"},
		{name: "CAP_SYS_RESOURCE lifts them all", machine: limited.with(files{"proc/7/status": statusFile("S", 1000, "1000000")})},
		{name: "as it would outside the lab", machine: limited.with(files{"proc/7/status": statusFile("S", 0, "1000000"), "proc/7/uid_map": "0 0 4294967294"})},
		{name: "a zombie", machine: v1.with(files{"proc/7/status": statusFile("Z (zombie)", 1000, "0")}), refusal: "already finished"},
		{name: "an empty table of rlimits", machine: v2.with(files{"proc/7/limits": ""}), refusal: "has no row"},
	} {
		t.Run(c.name, func(t *testing.T) {
			limits, err := Through(c.machine, 7)
			switch {
			case c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)):
				t.Errorf("got %v, %v; want an error with %q", limits, err, c.refusal)
			case c.refusal == "" && err != nil:
				t.Error(err)
			case c.refusal == "" && summary(limits) != c.want:
				t.Errorf("got %q, want %q", summary(limits), c.want)
			}
		})
	}
}
