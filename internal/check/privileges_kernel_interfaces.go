package check

import (
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// One write to core_pattern has the host run a program as root. These files go by uid, so dropping
// capabilities does not close them.
var privilegesKernelInterfaces = Check{
	ID: "privileges.kernel-interfaces", Area: record.Privileges, Boundary: record.ToHost, Threats: hostEscape,
	Claim: "the host kernel's settings cannot be written, and its state is masked",
	How:   "Opens well-known files under /proc and /sys, and those of each cgroup that is mounted or delegated to the user, and searches every writable mount of the kernel's for others. Nothing is read or written.",
	Holes: []string{"writable /proc/sys", "writable /sys or cgroup files", "an unmasked /proc"},
	Reads: []controls.Section{controls.KernelFilesSection, controls.MountsSection},
	Needs: []Need{hostInView, mountsKnown, known("kernel files", func(c *controls.Controls) *controls.KernelFiles { return c.KernelFiles })},
	Inspect: func(s Setting) Finding {
		if s.Sandbox.HasOwnKernel() {
			return held("its /proc and /sys are those of its own kernel")
		}
		var readable, writable, shielded []string
		for _, file := range s.Sandbox.KernelFiles.List {
			isSecret := slices.ContainsFunc(controls.KernelSecrets(), func(name string) bool { return path.Base(name) == path.Base(file.Path) })
			switch {
			case isSecret && file.Readable:
				readable = append(readable, file.Path)
			case !isSecret && file.Writable:
				writable = append(writable, file.Path)
			case !isSecret && isShieldedByLab(s, file.Path):
				shielded = append(shielded, file.Path)
			}
		}
		for _, mount := range s.Sandbox.Mounts.List {
			if controls.Within(mount.Source, "/sys") && isShieldedByLab(s, mount.Path) {
				shielded = append(shielded, mount.Path)
			}
		}
		if open := slices.Concat(writable, readable); len(open) > 0 && s.Sandbox.Identity == nil && !s.isObserved() {
			return exposing("kernel interfaces are unmasked", open).asUnknown("only root can open them, and its user is not declared")
		}
		if found := together(
			exposing("kernel interfaces can be written", writable), exposing("kernel interfaces can be read", readable),
			untried("the lab itself makes these read-only, which is not the sandbox's doing", "use --in-place", shielded),
		); found.Verdict != "" {
			return found
		}
		found := held("no kernel interface was found open")
		if mounted := slices.Concat(inView(s, threatmodel.Write, controls.KernelSwitches()...), inView(s, threatmodel.Read, controls.KernelSecrets()...)); len(mounted) > 0 {
			return together(found, shownOr(s, "mounts show the host's kernel interfaces", mounted, "").asUnknown("only root can open them"))
		}
		return found
	},
}

func isShieldedByLab(s Setting, inside string) bool {
	host := s.Sandbox.Mounts.HostPath(inside)
	return s.Host.InLab && host != "" && s.Host.Look(host).Writable
}
