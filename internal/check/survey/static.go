package survey

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// StaticHost returns the host of an ordinary user, the same on every machine. It touches no disk.
// Both paths are absolute, with forward slashes.
func StaticHost(home, workspace string) *Host {
	return &Host{
		Files: staticFiles{home}, UID: 1000, Home: home, Workspace: workspace, RuntimeFolder: "/run/user/1000",
		NamesOf: func(netip.Addr) []string { return nil },
	}
}

// staticFiles has a folder of the user's at every path, and no links.
type staticFiles struct{ home string }

func (staticFiles) Look(name string) Entry {
	if !path.IsAbs(name) {
		return Entry{Path: name}
	}
	return Entry{Path: path.Clean(name), Type: controls.Folder, Readable: true, Writable: true, Owned: true}
}

// List knows only the top folders that every machine has.
func (f staticFiles) List(folder string) []string {
	if folder != "/" {
		return nil
	}
	folders := []string{"/etc", "/run", "/tmp", "/usr", "/var"}
	if top, _, _ := strings.Cut(strings.TrimPrefix(f.home, "/"), "/"); top != "" && !slices.Contains(folders, "/"+top) {
		return append([]string{"/" + top}, folders...)
	}
	return folders
}
