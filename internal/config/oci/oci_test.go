package oci

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed/readertest"
)

// config puts the keys of the process on line 2, those for Linux on line 3, and others on line 4.
func config(process, linux, others string) string {
	return `{"ociVersion": "1.0.2", "root": {"path": "rootfs", "readonly": true},` + "\n" + `"process": {` + process + "},\n" + `"linux": {` + linux + "},\n" + others + "}"
}

const (
	user      = `"user": {"uid": 1000}, `
	bareRoot  = `"capabilities": {}, `
	newNet    = `"namespaces": [{"type": "network"}]`
	mountProc = `"mounts": [{"destination": "/proc", "type": "proc"}]`
	disk      = `"devices": [{"path": "/dev/sda", "type": "b", "major": 8, "minor": 0, "fileMode": 384}], `
)

// withMknod has rules for devices after one that denies all.
func withMknod(rules string) string {
	return config(`"capabilities": {"bounding": ["CAP_MKNOD"]}`, `"resources": {"devices": [{"allow": false, "access": "rwm"}, `+rules+`]}`, "")
}

func TestRead(t *testing.T) {
	readertest.Run(t, Read, map[string]readertest.Case{
		"nothing is asked for": {Text: config("", "", ""), Want: []string{"/ own ro @1", "private []", "network host @3", "host uid 0", "gap capabilities @2", "filters 0"}},
		"a new network":        {Text: config("", newNet, ""), Want: []string{"private [net]", "network none @3"}},
		"a hook":               {Text: config("", newNet, `"hooks": {"prestart": [{"path": "/h"}]}`), Want: []string{"gap network @4"}, Absent: []string{"network"}},
		"joined namespaces": {
			Text: config("", `"namespaces": [{"type": "network", "path": "/run/netns/a"}, {"type": "pid", "path": "/proc/1/ns/pid"}]`, ""),
			Want: []string{"private []", "gap namespaces @3", "gap network @3"},
		},
		"a mapped user": {
			Text: config(user, `"namespaces": [{"type": "user"}], "uidMappings": [{"containerID": 1, "hostID": 100000, "size": 65536}]`, ""), Want: []string{"host uid 100999"},
		},
		"root gets its bounding set": {Text: config(`"capabilities": {"bounding": ["CAP_KILL"]}`, "", ""), Want: []string{"capabilities [CAP_KILL]"}},
		"unless it cannot gain":      {Text: config(`"noNewPrivileges": true, "capabilities": {"bounding": ["CAP_KILL"]}`, "", ""), Want: []string{"capabilities []"}},
		"a user keeps what is ambient": {
			Text: config(user+`"capabilities": {"permitted": ["CAP_KILL", "CAP_CHOWN"], "inheritable": ["CAP_KILL"], "ambient": ["CAP_KILL"]}`, "", ""),
			Want: []string{"capabilities [CAP_KILL]"},
		},
		"a profile that only logs": {
			Text: config("", `"seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["bpf"], "action": "SCMP_ACT_LOG"}]}`, ""), Want: []string{"filters 0"},
		},
		"a filter": {Text: config("", `"seccomp": {"defaultAction": "SCMP_ACT_ERRNO"}`, ""), Want: []string{"filters 1"}},
		"mounts": {
			Text: config("", `"readonlyPaths": ["/a/x"], "maskedPaths": ["/a/y"]`, `"mounts": [
				{"destination": "/a", "type": "none", "source": "../data", "options": ["rbind", "ro", "rw"]},
				{"destination": "b", "type": "bind", "source": "/etc", "options": ["rw", "ro"]},
				{"destination": "/c/d", "type": "bind", "source": "/root"}, {"destination": "/c", "type": "tmpfs", "source": "/root"}]`),
			Want: []string{"/a from /home/u/data rw @5", "/a/x from /home/u/data/x ro @3", "/a/y own ro @3", "/b from /etc ro @6", "/c own rw @7"}, Absent: []string{"/c/d"},
		},
		"the host's root": {Text: `{"process": {}, "root": {"path": "/"}}`, Want: []string{"/ rw @1", "gap devices @1"}},
		"an open /proc": {
			Text: config(bareRoot, `"maskedPaths": ["/proc/timer_list"], "readonlyPaths": ["/proc/sys"]`, mountProc),
			Want: []string{
				"kernel /proc/sysrq-trigger readable true writable true", "kernel /proc/sys/kernel/core_pattern readable true writable false",
				"kernel /proc/kcore readable false writable true",
			},
			Absent: []string{"kernel /proc/timer_list"},
		},
		"a user cannot open it":   {Text: config(user, "", mountProc), Want: []string{"kernel /proc/sysrq-trigger readable false writable false"}},
		"a disk":                  {Text: config(bareRoot, disk, ""), Want: []string{"device /dev/sda"}},
		"a disk of root's":        {Text: config(user, disk, ""), Absent: []string{"device"}},
		"a denied disk":           {Text: config(bareRoot, disk+`"resources": {"devices": [{"allow": true}, {"allow": false, "access": "rwm"}]}`, ""), Absent: []string{"device"}},
		"disks that it may make":  {Text: withMknod(`{"allow": true, "type": "b", "major": 8, "access": "rwm"}`), Want: []string{"gap devices @3"}},
		"one that it may write":   {Text: withMknod(`{"allow": true, "major": 8, "minor": 1, "access": "w"}`), Want: []string{"gap devices @3"}},
		"memory that it may make": {Text: withMknod(`{"allow": true, "type": "c", "major": 1}`), Want: []string{"gap devices @3"}},
		"disks that it may make and not open": {
			Text:   withMknod(`{"allow": true, "type": "b", "access": "m"}, {"allow": true, "type": "c", "major": 1, "minor": 3}, {"allow": true, "type": "b", "major": 8}, {"allow": false, "major": 8}`),
			Absent: []string{"gap devices"},
		},
		"limits": {
			Text: config(user+`"rlimits": [{"type": "RLIMIT_NPROC", "hard": 9}, {"type": "RLIMIT_AS", "hard": 18446744073709551615}]`,
				`"resources": {"memory": {"limit": -1}, "pids": {"limit": 5}, "cpu": {"quota": 50000}, "unified": {"memory.max": "2M", "pids.max": "max"}}`, ""),
			Want: []string{"limit memory.max 2097152", "limit cpu.max 500", "limit RLIMIT_NPROC 9"}, Absent: []string{"limit pids.max", "limit RLIMIT_AS"},
		},
		"root forks past its limit": {Text: config(bareRoot+`"rlimits": [{"type": "RLIMIT_NPROC", "hard": 9}]`, "", ""), Absent: []string{"limit"}},
		"variables":                 {Text: config(`"env": ["B=1", "A_TOKEN=a=b", "EMPTY="]`, "", ""), Want: []string{"variables [A_TOKEN B]"}},
	})
}

func TestFaultsNameTheirLine(t *testing.T) {
	readertest.Refuses(t, Read, map[string]string{
		`{"architecture": "amd64", "rootfs": {"diff_ids": []}}`: "file: this is an image's config.json",
		`{"ociVersion": "1.0.2"}`:                               "file: a bundle needs",
		`{"ociVersion": "1.0.2", "windows": {}}`:                "file: this container is not for Linux",
		config(`"noNewPrivileges": "true"`, "", ""):             "file:2: process.noNewPrivileges",
		config(`"nonewprivileges": true`, "", ""):               "file:2: process.nonewprivileges counts for runc but not for crun",
		config(user+user, "", ""):                               "file:2: process.user is given twice",
		config("", `"namespaces": [{"type": "net"}]`, ""):       `file:3: the namespace "net" is unknown`,
	})
}
