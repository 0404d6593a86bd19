package mounttable

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
)

func parse(t *testing.T, lines ...string) []*mountinfo.Info {
	t.Helper()
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(strings.Join(lines, "\n")), nil)
	if err != nil {
		t.Fatal(err)
	}
	return mounts
}

func TestVisibleLeavesOutCoveredMounts(t *testing.T) {
	// Each mount is its id, its parent's and its place.
	for name, c := range map[string]struct {
		mounts []string
		want   []int
	}{
		"nested":                      {[]string{"1 0 /", "2 1 /a", "3 2 /a/b"}, []int{1, 2, 3}},
		"stacked":                     {[]string{"1 0 /", "2 1 /a", "3 2 /a"}, []int{1, 3}},
		"below a covered one":         {[]string{"1 0 /", "2 1 /a", "3 2 /a/b", "4 2 /a"}, []int{1, 4}},
		"covered from higher up":      {[]string{"1 0 /", "2 1 /a/b", "3 2 /a/b/c", "4 1 /a"}, []int{1, 4}},
		"a name that only looks like": {[]string{"1 0 /", "2 1 /ab", "3 1 /a"}, []int{1, 2, 3}},
		"a covered root":              {[]string{"1 1 /", "2 1 /a", "3 1 /", "4 3 /b"}, []int{3, 4}},
		"children listed first":       {[]string{"3 2 /a/b", "2 1 /a", "1 0 /"}, []int{1, 2, 3}},
		"a made-up loop":              {[]string{"1 0 /", "2 1 /a", "1 2 /a/b"}, []int{1, 2, 1}},
	} {
		var lines []string
		for _, mount := range c.mounts {
			lines = append(lines, strings.Replace(mount, " /", " 0:1 / /", 1)+" rw - tmpfs tmpfs rw")
		}
		var got []int
		for _, m := range Visible(parse(t, lines...)) {
			got = append(got, m.ID)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %v are visible, want %v", name, got, c.want)
		}
	}
}

func TestDescribeFindsSources(t *testing.T) {
	host := parse(t,
		"1 0 8:1 / / rw - ext4 /dev/sda1 rw",
		"2 1 0:30 /@home /home rw - btrfs /dev/sda2 rw",
		"3 1 8:1 /srv/data /data rw - ext4 /dev/sda1 rw",
	)
	got := Describe(parse(t,
		"10 9 0:50 /newroot / ro,nosuid - tmpfs tmpfs rw",
		"11 10 8:1 /usr /usr ro,nodev - ext4 /dev/sda1 rw",
		`12 10 0:30 /@home/u/my\040project /work rw - btrfs /dev/sda2 rw`,
		"13 10 8:1 /srv/data /data rw - ext4 /dev/sda1 rw",
		"14 10 8:1 /srv/data/a /elsewhere rw,noexec - ext4 /dev/sda1 ro",
		"15 10 8:1 /etc/key//deleted /key rw - ext4 /dev/sda1 rw",
		"16 10 0:51 / /remote rw - fuse.sshfs host: rw",
	), host)
	want := []controls.Mount{
		{Path: "/", Type: "tmpfs", ReadOnly: true, NoSUID: true},
		{Path: "/data", Source: "/data"},
		{Path: "/elsewhere", Source: "/srv/data/a", ReadOnly: true, NoExec: true},
		{Path: "/key", Source: "/etc/key"},
		{Path: "/remote", Type: "fuse.sshfs", Opaque: true},
		{Path: "/usr", Source: "/usr", ReadOnly: true, NoDev: true},
		{Path: "/work", Source: "/home/u/my project"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// A host may show only a part of a disk, such as one btrfs subvolume, and a sandbox be given more.
func TestAHostDiskWithNoKnownPathIsOpaque(t *testing.T) {
	host := parse(t, "1 0 0:30 /@ / rw - btrfs /dev/sda2 rw")
	got := Describe(parse(t, "10 9 0:30 / /disk rw - btrfs /dev/sda2 rw"), host)
	if diff := cmp.Diff([]controls.Mount{{Path: "/disk", Type: "btrfs", Opaque: true}}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSimplifyKeepsOnlyWhatChangesTheView(t *testing.T) {
	var got []string
	for _, mount := range Simplify([]controls.Mount{
		{Path: "/", Source: "/", ReadOnly: true, NoDev: true},
		{Path: "/boot", Source: "/boot", ReadOnly: true},
		{Path: "/dev", Source: "/dev", ReadOnly: true},
		{Path: "/home", Type: "tmpfs"},
		{Path: "/home/u", Source: "/home/u", ReadOnly: true},
		{Path: "/mnt", Source: "/srv", ReadOnly: true},
		{Path: "/mnt/a", Source: "/srv/a", ReadOnly: true},
		{Path: "/var", Source: "/var"},
		{Path: "/var/lib", Source: "/var/lib", ReadOnly: true},
	}) {
		got = append(got, mount.Path)
	}
	if want := []string{"/", "/dev", "/home", "/home/u", "/mnt", "/var", "/var/lib"}; !slices.Equal(got, want) {
		t.Errorf("kept %q, want %q", got, want)
	}
}

func TestADeviceNumberThatWasHandedOnNamesNoSource(t *testing.T) {
	const root, scratch = "1 0 8:1 / / rw - ext4 /dev/sda1 rw", "2 1 0:40 / /scratch rw - tmpfs tmpfs rw"
	earlier := parse(t, root, scratch, "3 1 0:41 / /containers/ended/shm rw - tmpfs shm rw", "4 1 8:2 / /media/disk rw - ext4 /dev/sda2 rw")
	now := parse(t, root, scratch, "3 1 0:41 / /containers/this/shm rw - tmpfs shm rw")
	got := Describe(parse(t,
		"10 9 0:50 / / rw - tmpfs tmpfs rw",
		"11 10 0:41 / /dev/shm rw - tmpfs shm rw",
		"12 10 8:2 / /disk rw - ext4 /dev/sda2 rw",
		"13 10 0:40 / /tmp rw - tmpfs tmpfs rw",
	), Remaining(earlier, now))
	want := []controls.Mount{{Path: "/", Type: "tmpfs"}, {Path: "/dev/shm", Type: "tmpfs"}, {Path: "/disk", Source: "/media/disk"}, {Path: "/tmp", Source: "/scratch"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
