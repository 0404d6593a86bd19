package observe

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// settingTypes are the file systems through which the kernel is steered.
var settingTypes = []string{
	"proc", "sysfs", "cgroup", "cgroup2", "debugfs", "tracefs", "securityfs", "selinuxfs", "configfs", "binfmt_misc", "efivarfs", "pstore", "fusectl", "bpf",
}

// askAboutSettings searches every writable mount of the kernel's, as the well-known files are only a floor.
func (s *Sandbox) askAboutSettings(asked *questions, c *controls.Controls) {
	if c.Mounts == nil || s.Unconfined || c.HasOwnKernel() {
		return
	}
	for _, place := range s.settingPlaces(c) {
		asked.add(probe.Step{Op: probe.FindSettings, Path: place}, func(r probe.Result) {
			if r.IsFault(probe.Read) {
				c.KernelFiles = nil
			}
			for _, file := range r.Files {
				isListed := func(listed controls.KernelFile) bool { return listed.Path == file.Path }
				if c.KernelFiles != nil && !slices.ContainsFunc(c.KernelFiles.List, isListed) {
					c.KernelFiles.List = append(c.KernelFiles.List, controls.KernelFile{Path: file.Path, Writable: true})
				}
			}
		})
	}
}

func (s *Sandbox) settingPlaces(c *controls.Controls) []string {
	var places []string
	for _, mount := range c.Mounts.List {
		if slices.Contains(settingTypes, mount.Type) || controls.Within(mount.Source, "/proc") || controls.Within(mount.Source, "/sys") {
			places = append(places, mount.Path)
		}
	}
	// The list leaves out a mount that shows only what its parent does.
	for _, mount := range s.HostMounts {
		if slices.Contains(settingTypes, mount.FSType) {
			places = append(places, c.Mounts.Showing(mount.Mountpoint)...)
		}
	}
	slices.Sort(places)
	return slices.DeleteFunc(slices.Compact(places), func(place string) bool {
		mount, _ := c.Mounts.At(place)
		host := c.Mounts.HostPath(place)
		isProc := mount.Type == "proc" || controls.Within(host, "/proc")
		// What any other user can write under /proc belongs to a namespace of the sandbox's.
		return mount.ReadOnly || isProc && !isHostsRoot(c) || isNamespaced(place) || isNamespaced(host)
	})
}

func isHostsRoot(c *controls.Controls) bool {
	return c.Identity != nil && c.Identity.HostUID != nil && *c.Identity.HostUID == 0
}

func isNamespaced(setting string) bool {
	return controls.Within(setting, "/proc/sys/net") || controls.Within(setting, "/proc/sys/user")
}
