package thishost

import (
	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
)

// aliasesAmong returns the other paths at which some visible mounts show the file at a path.
func aliasesAmong(mounts []*mountinfo.Info, path string) []string {
	own := mounttable.Holding(mounts, path)
	if own == nil {
		return nil
	}
	var aliases []string
	onDevice := controls.Rebase(path, own.Mountpoint, own.Root)
	for _, m := range mounts {
		if m == own || m.Major != own.Major || m.Minor != own.Minor || !controls.Within(onDevice, m.Root) {
			continue
		}
		if alias := controls.Rebase(onDevice, m.Root, m.Mountpoint); mounttable.Holding(mounts, alias) == m {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}
