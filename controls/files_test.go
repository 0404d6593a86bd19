package controls

import (
	"slices"
	"testing"
)

func sampleMounts() *Mounts {
	return &Mounts{List: []Mount{
		{Path: "/", Source: "/"},
		{Path: "/home/u/.ssh", Type: "tmpfs"},
		{Path: "/home/u/.ssh/known_hosts", Source: "/home/u/.ssh/known_hosts"},
		{Path: "/mnt", Source: "/home/u"},
		{Path: "/mnt/docs", Source: "/srv/docs"},
	}}
}

func TestHostPathGoesByTheDeepestMount(t *testing.T) {
	for inside, want := range map[string]string{
		"/": "/", "/etc/passwd": "/etc/passwd", "/mnt": "/home/u", "/mnt/a/b": "/home/u/a/b", "/mnt/docs/a": "/srv/docs/a",
		"/mnt2": "/mnt2", "/mnt/docs2": "/home/u/docs2", "/home/u/.ssh/id": "", "": "",
	} {
		if got := sampleMounts().HostPath(inside); got != want {
			t.Errorf("HostPath(%q) = %q, want %q", inside, got, want)
		}
	}
}

func TestShowingLeavesOutWhatAnotherMountCovers(t *testing.T) {
	for host, want := range map[string][]string{
		"/etc/passwd":              {"/etc/passwd"},
		"/home/u/notes":            {"/home/u/notes", "/mnt/notes"},
		"/home/u/.ssh/id":          {"/mnt/.ssh/id"},
		"/home/u/docs/a":           {"/home/u/docs/a"},
		"/home/u/.ssh/known_hosts": {"/home/u/.ssh/known_hosts", "/mnt/.ssh/known_hosts"},
		"/home/user":               {"/home/user"},
		"/mnt/a":                   nil,
	} {
		if got := slices.Compact(sampleMounts().Showing(host)); !slices.Equal(got, want) {
			t.Errorf("Showing(%q) = %q, want %q", host, got, want)
		}
	}
}

func TestUnknownMountsShowNothing(t *testing.T) {
	var unknown *Mounts
	if _, found := unknown.At("/"); found || unknown.HostPath("/") != "" || unknown.Showing("/") != nil {
		t.Error("nil mounts show a path")
	}
}

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/a", "/"}: true, {"/", "/"}: true,
		{"/ab", "/a"}: false, {"/", "/a"}: false, {"/a", ""}: false, {"", "/"}: false, {"", ""}: false,
	} {
		if got := Within(pair[0], pair[1]); got != want {
			t.Errorf("Within(%q, %q) = %v", pair[0], pair[1], got)
		}
	}
}
