package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
)

// cgroup is a process's place in one hierarchy.
type cgroup struct {
	// path starts at the root of the reader's cgroup namespace, and may climb out of it with "..".
	path    string
	unified bool
}

// cgroupLimits returns every limit on the process's cgroups and their ancestors.
func cgroupLimits(machine fs.FS, proc string) ([]controls.Limit, error) {
	membership, err := readText(machine, proc+"/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := visibleMounts(machine)
	if err != nil {
		return nil, err
	}
	var list []controls.Limit
	for _, s := range settings() {
		group, ok := cgroupOf(membership, s.controller)
		if !ok || group.unified != s.unified {
			continue
		}
		folders := group.folders(mounts, s.controller)
		if folders == nil {
			own, _ := readText(machine, "proc/self/cgroup")
			if readers, _ := cgroupOf(own, s.controller); readers == group {
				continue
			}
			return nil, fmt.Errorf("no mount shows its %s cgroup %q; mount that hierarchy under /sys/fs/cgroup", s.controller, group.path)
		}
		found, err := s.along(machine, folders)
		if err != nil {
			return nil, err
		}
		list = append(list, found...)
	}
	return list, nil
}

func visibleMounts(machine fs.FS) ([]*mountinfo.Info, error) {
	table, err := machine.Open("proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, nil)
	return mounttable.Visible(mounts), err
}

// cgroupOf finds a controller in a /proc/PID/cgroup file. What no version 1 hierarchy has, the unified one has.
func cgroupOf(membership, controller string) (group cgroup, ok bool) {
	for line := range strings.SplitSeq(membership, "\n") {
		_, rest, _ := strings.Cut(line, ":")
		controllers, name, _ := strings.Cut(rest, ":")
		if lists(controllers, controller) {
			return cgroup{path: name}, true
		}
		if strings.HasPrefix(line, "0::") {
			group, ok = cgroup{path: name, unified: true}, true
		}
	}
	return group, ok
}

func lists(commaSeparated, name string) bool {
	return slices.Contains(strings.Split(commaSeparated, ","), name)
}

// folders returns the cgroup's folder and then its ancestors', through the mount that shows most of them.
func (c cgroup) folders(mounts []*mountinfo.Info, controller string) []string {
	var longest []string
	for _, m := range mounts {
		holdsHierarchy := c.unified && m.FSType == "cgroup2" || !c.unified && m.FSType == "cgroup" && lists(m.VFSOptions, controller)
		if !holdsHierarchy || !controls.Within(c.path, m.Root) {
			continue
		}
		below := path.Join(".", strings.TrimPrefix(c.path, m.Root))
		if !fs.ValidPath(below) { // it climbs out of the mount
			continue
		}
		top := path.Join(".", m.Mountpoint)
		var folders []string
		for ; below != "."; below = path.Dir(below) {
			folders = append(folders, path.Join(top, below))
		}
		if folders = append(folders, top); len(folders) > len(longest) {
			longest = folders
		}
	}
	return longest
}

// along returns the setting's value in each folder that has one.
func (s setting) along(machine fs.FS, folders []string) ([]controls.Limit, error) {
	var list []controls.Limit
	for depth, folder := range folders {
		value, err := s.valueIn(machine, folder)
		if errors.Is(err, fs.ErrNotExist) {
			// A root lacks the file, as does a cgroup without the controller. But the cgroup must be there.
			value = unlimited
			_, err = fs.Stat(machine, folder+"/cgroup.procs")
		}
		if err != nil {
			return nil, err
		}
		if value != unlimited && (depth == 0 || s.bindsChildren(machine, folder)) {
			list = append(list, controls.Limit{Resource: s.resource, Setting: s.name, Value: value})
		}
	}
	return list, nil
}
