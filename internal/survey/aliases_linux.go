package survey

import (
	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
)

// aliasesAmong returns the other paths at which some visible mounts show the file at a path.
func aliasesAmong(mounts []*mountinfo.Info, path string) []string {
	holder := func(path string) (deepest *mountinfo.Info) {
		for _, m := range mounts {
			if controls.Within(path, m.Mountpoint) && (deepest == nil || len(m.Mountpoint) > len(deepest.Mountpoint)) {
				deepest = m
			}
		}
		return deepest
	}
	own := holder(path)
	if own == nil {
		return nil
	}
	var aliases []string
	onDevice := controls.Rebase(path, own.Mountpoint, own.Root)
	for _, m := range mounts {
		if m == own || m.Major != own.Major || m.Minor != own.Minor || !controls.Within(onDevice, m.Root) {
			continue
		}
		if alias := controls.Rebase(onDevice, m.Root, m.Mountpoint); holder(alias) == m {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}
