package oci

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/controls"
)

func (b *bundle) readDevices() {
	devices := &controls.Devices{Origin: b.at("/linux/devices")}
	b.Controls.Devices = devices
	for _, asked := range b.spec.Linux.Devices {
		if asked.Type == "p" {
			continue
		}
		device := controls.Device{Path: asked.Path, Type: controls.CharDevice, Major: number(asked.Major), Minor: number(asked.Minor)}
		if asked.Type == "b" {
			device.Type = controls.BlockDevice
		}
		if device.Writable = b.mayOpen(asked, "w", 0o2); device.Writable || b.mayOpen(asked, "r", 0o4) {
			devices.List = append(devices.List, device)
		}
	}
	harmless := []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/shm", "/dev/mqueue"}
	for _, mount := range b.Controls.Mounts.List {
		if mount.Type == "devtmpfs" || mount.Source == "/" || controls.Within(mount.Source, "/dev") && !slices.Contains(harmless, mount.Source) {
			b.noteUnknown(b.source.At(mount.Line), "devices of the host are mounted, and the file does not say which may be opened", controls.DevicesSection)
		}
	}
	if b.mayUse("CAP_MKNOD") && b.cgroupAllowsHostDevice() {
		b.noteUnknown(b.at("/linux/resources/devices"), "it can make device files, and no rule keeps it from the host's disks and other devices", controls.DevicesSection)
	}
}

// cgroupAllowsHostDevice tries the numbers of each rule, with -1 for one that no rule names.
func (b *bundle) cgroupAllowsHostDevice() bool {
	rules := []specs.LinuxDeviceCgroup{{}}
	if resources := b.spec.Linux.Resources; resources != nil {
		rules = append(rules, resources.Devices...)
	}
	unnamed := new(int64(-1))
	return slices.ContainsFunc(rules, func(rule specs.LinuxDeviceCgroup) bool {
		major, minor := *cmp.Or(rule.Major, unnamed), *cmp.Or(rule.Minor, unnamed)
		allows := func(kind string) bool {
			device := specs.LinuxDevice{Type: kind, Major: major, Minor: minor}
			return b.cgroupAllows(device, "r") || b.cgroupAllows(device, "w")
		}
		return allows("b") || allows("c") && !isUsual(major, minor)
	})
}

// isUsual reports whether engines allow a character device in every container.
func isUsual(major, minor int64) bool {
	const memory, terminal, pseudoTerminal = 1, 5, 136
	return major == memory && slices.Contains([]int64{3, 5, 7, 8, 9}, minor) || major == terminal && minor >= 0 && minor <= 2 || major == pseudoTerminal
}

func number(n int64) uint32 { return uint32(min(max(n, 0), math.MaxUint32)) }

// mayOpen applies the device's mode and the cgroup's rules. Bit is the mode's bit for others.
func (b *bundle) mayOpen(device specs.LinuxDevice, access string, bit uint32) bool {
	user := b.spec.Process.User
	owner, group := *cmp.Or(device.UID, new(uint32)), *cmp.Or(device.GID, new(uint32))
	if owner == user.UID {
		bit <<= 6
	} else if group == user.GID || slices.Contains(user.AdditionalGids, group) {
		bit <<= 3
	}
	byMode := device.FileMode == nil || uint32(*device.FileMode)&bit != 0 || b.mayUse("CAP_DAC_OVERRIDE")
	// In a user namespace the runtime binds the host's own file, whose mode may be wider.
	return (byMode || b.Controls.Namespaces.IsPrivate(controls.UserNamespace)) && b.cgroupAllows(device, access)
}

// cgroupAllows goes by the last rule that matches. With none, nothing in the file forbids it.
func (b *bundle) cgroupAllows(device specs.LinuxDevice, access string) bool {
	if b.spec.Linux.Resources == nil {
		return true
	}
	kind := strings.Replace(device.Type, "u", "c", 1)
	matches := func(rule *int64, n int64) bool { return rule == nil || *rule < 0 || *rule == n }
	for _, rule := range slices.Backward(b.spec.Linux.Resources.Devices) {
		if (rule.Type == "" || rule.Type == "a" || rule.Type == kind) && matches(rule.Major, device.Major) && matches(rule.Minor, device.Minor) &&
			(rule.Access == "" || strings.Contains(rule.Access, access)) {
			return rule.Allow
		}
	}
	return true
}
