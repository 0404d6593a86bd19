package jail

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
)

// route is the way that the kernel takes along a path. None of its paths leads through a link.
type route struct {
	folders, links []string
	// end is where the path leads. If nothing is there, gap is the first name that is missing.
	end, gap string
}

// maxLinks is the kernel's own limit.
const maxLinks = 40

func follow(path string) route {
	if !filepath.IsAbs(path) {
		folder, _ := os.Getwd()
		path = folder + "/" + path
	}
	r := route{end: "/"}
	for names := strings.Split(path, "/"); len(names) > 0; {
		next := filepath.Join(r.end, names[0])
		names = names[1:]
		if next == r.end {
			continue
		}
		if r.gap == "" {
			r.folders = append(r.folders, r.end)
			if target, err := os.Readlink(next); err == nil && len(r.links) < maxLinks {
				r.links, names = append(r.links, next), append(strings.Split(target, "/"), names...)
				if filepath.IsAbs(target) {
					r.end = "/"
				}
				continue
			}
			if _, err := os.Lstat(next); err != nil {
				r.gap = next
			}
		}
		r.end = next
	}
	return r
}

// mounts are those that this process sees.
type mounts []*mountinfo.Info

// places returns a path, and each other at which a second mount shows it or a part of it.
func (all mounts) places(path string) []string {
	places := append([]string{path}, mounttable.Aliases(all, path)...)
	own := mounttable.Holding(all, path)
	if own == nil {
		return places
	}
	inner := controls.Rebase(path, own.Mountpoint, own.Root)
	for _, m := range all {
		if m != own && m.Major == own.Major && m.Minor == own.Minor && m.Root != inner && controls.Within(m.Root, inner) {
			places = append(places, m.Mountpoint)
		}
	}
	return places
}
