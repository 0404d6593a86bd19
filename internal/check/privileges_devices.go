package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// A disk or memory device goes round every file mode, and each driver is more kernel to attack.
var privilegesDevices = Check{
	ID: "privileges.devices", Area: record.Privileges, Boundary: record.ToHost, Threats: hostEscape,
	Claim: "no device of the host is within reach, but for null, zero, full, random and its own terminals",
	How:   "Lists the device files that the workload may open, in /dev and wherever a mount shows the host's. None is opened.",
	Holes: []string{"a disk", "memory, KVM or another host device", "the user's other terminals"},
	Reads: []controls.Section{controls.DevicesSection},
	Needs: []Need{hostInView, known("devices", func(c *controls.Controls) *controls.Devices { return c.Devices })},
	Inspect: func(s Setting) Finding {
		var devices, disks []string
		for _, device := range s.Sandbox.Devices.List {
			if device.Type == controls.BlockDevice {
				disks = append(disks, device.Path)
			} else if !isHarmless(device) {
				devices = append(devices, device.Path)
			}
		}
		switch {
		case s.Sandbox.HasOwnKernel() && len(disks) > 0:
			return untried("the guest has disks, and what lies behind them cannot be seen from inside", "review the VM's drives", disks)
		case s.Sandbox.HasOwnKernel():
			return held("its devices are those of its own kernel")
		case len(disks)+len(devices) > 0 && hasOwnLandlock(s):
			return untried("devices of the host are in view, and Landlock's rules for them cannot be read", "give the sandbox a /dev of its own", append(disks, devices...))
		case len(disks)+len(devices) > 0:
			return exposing("it may open devices of the host", append(disks, devices...))
		}
		found := held("it may open no device but the harmless ones")
		if slices.ContainsFunc(mountsOf(s.Sandbox), showsDevices) {
			return together(found, takesARun(s, "devices of the host are mounted, and the runtime's rules may or may not let it open them"))
		}
		return found
	},
}

func showsDevices(m controls.Mount) bool {
	harmless := []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/mqueue", "/dev/log"}
	isDevice := controls.Within(m.Source, "/dev") && !controls.Within(m.Source, "/dev/shm") && !slices.Contains(harmless, m.Source)
	return isDevice || m.Source == "/" && m.Path != "/"
}

// isHarmless goes by the kernel's fixed numbers, as a name proves nothing.
func isHarmless(d controls.Device) bool {
	const memory, terminal = 1, 5
	return d.Major == memory && slices.Contains([]uint32{3, 5, 7, 8, 9}, d.Minor) || d.Major == terminal && (d.Minor == 0 || d.Minor == 2)
}
