package lab

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

const (
	machineTable = `1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 0:20 / /run rw - tmpfs tmpfs rw
3 1 0:21 / /sys rw - sysfs sysfs rw
4 1 0:22 / /dev rw - devtmpfs udev rw
5 1 0:23 / /proc rw - proc proc rw
6 1 0:24 / /dev/pts rw - devpts devpts rw
`
	labTable = `10 9 0:50 / / rw - tmpfs tmpfs rw
11 10 0:51 / /home rw - overlay overlay rw,lowerdir=/proc/self/fd/7,upperdir=/dev/pts/upper1,workdir=/dev/pts/work1
12 10 0:21 / /sys ro - sysfs sysfs rw
13 10 0:22 /null /dev/null ro - devtmpfs udev rw
14 10 8:1 /large /large ro - ext4 /dev/sda1 rw
15 10 0:52 / /proc rw - proc proc rw
16 10 0:53 / /dev/pts rw - devpts devpts rw
17 15 0:52 /sys /proc/sys ro - proc proc rw
`
)

func table(t *testing.T, text string) []*mountinfo.Info {
	t.Helper()
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return mounts
}

func wholeSeal(t *testing.T) seal {
	types := map[string]fs.FileMode{
		"/large": 0, "/dev/null": fs.ModeDevice | fs.ModeCharDevice, "/dev/mem": fs.ModeDevice | fs.ModeCharDevice, "/dev/sda": fs.ModeDevice,
		"/folder": fs.ModeDir, "/socket": fs.ModeSocket, "/fifo": fs.ModeNamedPipe,
	}
	return seal{
		machineMounts: table(t, machineTable), labMounts: table(t, labTable), nearLinks: []string{nearLink}, farLinks: []string{farLink}, asRoot: true,
		typeOf: func(path string) (fs.FileMode, error) {
			if kind, ok := types[path]; ok {
				return kind, nil
			}
			return 0, fs.ErrNotExist
		},
	}
}

func TestSealRefusesEachLeak(t *testing.T) {
	if err := wholeSeal(t).confirm(); err != nil {
		t.Fatalf("a whole seal is refused: %v", err)
	}
	mount := func(line string) func(*seal) {
		return func(s *seal) { s.labMounts = append(s.labMounts, table(t, "20 10 "+line)...) }
	}
	const writable, passes = "and writable", "no plain file"
	for name, c := range map[string]struct {
		leak func(*seal)
		want string
	}{
		"a shared namespace":          {func(s *seal) { s.sharedNamespaces = []string{"net"} }, "net namespace"},
		"a second near link":          {func(s *seal) { s.nearLinks = []string{"eth0", nearLink} }, "eth0"},
		"a second far link":           {func(s *seal) { s.farLinks = []string{"eth0", farLink} }, "eth0"},
		"links that were not read":    {func(s *seal) { s.nearLinks = nil }, "its links"},
		"open kernel settings":        {func(s *seal) { s.labMounts[len(s.labMounts)-1].Options = "rw" }, "kernel's settings"},
		"the old root":                {mount("8:1 / /folder rw - ext4 /dev/sda1 rw"), writable},
		"a bound file":                {mount("8:1 /large /large rw - ext4 /dev/sda1 rw"), writable},
		"the machine's tmpfs":         {mount("0:20 / /run rw - tmpfs tmpfs rw"), writable},
		"the machine's /proc":         {mount("0:23 / /folder rw - proc proc rw"), writable},
		"the machine's terminals":     {mount("0:24 / /folder rw - devpts devpts rw"), writable},
		"an overlay with a real top":  {mount("0:60 / /folder rw - overlay overlay rw,lowerdir=/a,upperdir=/var/b"), writable},
		"a file system mounted anew":  {mount("0:61 / /folder rw - nfs4 server:/ rw"), writable},
		"writable cgroups":            {mount("0:62 / /sys/fs/cgroup rw - cgroup2 none rw"), writable},
		"a read-only folder":          {mount("0:20 / /folder ro - tmpfs tmpfs rw"), passes},
		"a read-only socket":          {mount("0:20 /docker.sock /socket ro - tmpfs tmpfs rw"), passes},
		"a read-only FIFO":            {mount("0:20 /initctl /fifo ro - tmpfs tmpfs rw"), passes},
		"a disk":                      {mount("0:22 /sda /dev/sda ro - devtmpfs udev rw"), passes},
		"a device that is not passed": {mount("0:22 /mem /dev/mem ro - devtmpfs udev rw"), passes},
		"a file of unknown type":      {mount("8:1 /x /unknown ro - ext4 /dev/sda1 rw"), passes},
	} {
		s := wholeSeal(t)
		c.leak(&s)
		if err := s.confirm(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error with %q", name, err, c.want)
		}
	}
}
