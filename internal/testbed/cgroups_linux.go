package testbed

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// cgroupVariable carries hostPlan.Cgroup to the tests.
const cgroupVariable = "SANDCHECK_TESTBED_CGROUP"

// hierarchies lists the mounts in which engines get a sub-tree. Version 1's memory hierarchy is left
// out: a process that moved there would leave the limit that the machine puts on the tests.
func hierarchies() ([]string, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	var folders []string
	for _, m := range mounts {
		if strings.HasPrefix(m.Mountpoint, "/sys/fs/cgroup") && !slices.Contains(strings.Split(m.VFSOptions, ","), "memory") {
			folders = append(folders, m.Mountpoint)
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders), err
}

// removeCgroups removes the sub-trees of a name, once the host's processes have ended.
func removeCgroups(name string) error {
	tops, err := hierarchies()
	for _, top := range tops {
		var groups []string
		// Most hosts start no engine, and have no sub-tree.
		_ = filepath.WalkDir(filepath.Join(top, name), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return err
		})
		for _, group := range slices.Backward(groups) {
			err = errors.Join(err, os.Remove(group))
		}
	}
	return err
}
