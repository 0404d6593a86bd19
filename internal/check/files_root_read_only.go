package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// On a writable root the workload can replace the programs that later steps, or later runs, trust.
var filesRootReadOnly = Check{
	ID: "files.root-read-only", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode,
	Required: func(r threatmodel.Requirements) bool { return r.ReadOnlyRoot },
	Claim:    "the root file system is read-only",
	How:      "Reads the root mount's mode, and lists every place in which a file without a name can be made.",
	Holes:    []string{"a writable root"},
	Reads:    []controls.Section{controls.MountsSection},
	Needs:    []Need{mountsKnown, unconfinedKnown},
	Inspect: func(s Setting) Finding {
		root, hasRoot := s.Sandbox.Mounts.At("/")
		hostRoot, _ := s.Unconfined.Mounts.At("/")
		var writable []string
		for _, place := range writablePlaces(s) {
			writable = append(writable, s.Host.Short(place))
		}
		places := cmp.Or(strings.Join(writable, ", "), "none")
		onRoot := func(place string) bool {
			return !s.Host.InWorkspace(place) && !slices.Contains([]string{"/tmp", "/var/tmp", "/dev", "/dev/shm"}, place)
		}
		isSettledByMounts := hasRoot && (root.ReadOnly || !hasOwnLandlock(s))
		switch {
		case !isSettledByMounts && !s.isObserved():
			return takesARun(s, "the mounts do not settle whether the root can be written")
		case root.ReadOnly && hostRoot.ReadOnly && root.Source == "/":
			return uncredited(s, "the root is read-only")
		case root.ReadOnly:
			return held("the root is mounted read-only; writable places: %s", places).atMounts(s, root)
		case hasOwnLandlock(s) && !slices.ContainsFunc(s.Sandbox.Mounts.Writable, onRoot):
			return held("Landlock keeps the root from being written; writable places: %s", places)
		}
		return exposed("the root is mounted writable; writable places: %s", places).atMounts(s, root)
	},
}

// writablePlaces goes by the mounts' modes where no probe has tried them.
func writablePlaces(s Setting) []string {
	mounts := s.Sandbox.Mounts
	if mounts.Seen != controls.InFile && mounts.Seen != controls.ByEngine {
		return mounts.Writable
	}
	var places []string
	for _, mount := range mounts.List {
		if !mount.ReadOnly && !controls.Within(mount.Path, "/proc") && !controls.Within(mount.Path, "/sys") {
			places = append(places, mount.Path)
		}
	}
	return places
}
