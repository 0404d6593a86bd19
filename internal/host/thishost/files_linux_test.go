package thishost

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/internal/host/mounttable"
)

func TestLookFollowsLinksAsTheKernelDoes(t *testing.T) {
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil || os.MkdirAll(base+"/real/deep", 0o755) != nil {
		t.Fatal("make the folders: ", err)
	}
	for link, target := range map[string]string{
		"absolute": base + "/real", "relative": "real/deep", "up": "relative/../file", "dangling": "real/absent/file", "loop": "loop", "climb": "climb/../climb",
	} {
		if err := os.Symlink(target, base+"/"+link); err != nil {
			t.Fatal(err)
		}
	}
	for path, want := range map[string]string{
		"absolute/deep": "real/deep", "relative/x": "real/deep/x", "relative/../x": "real/x", "relative/..": "real", "up": "real/file",
		"dangling": "real/absent/file", "loop": "loop", "climb": "climb",
	} {
		if got := Files().Look(base + "/" + path); got.Path != base+"/"+want {
			t.Errorf("%s leads to %s, want %s", path, got.Path, want)
		}
	}
	if got := Files().Look(base + "/dangling"); got.Exists() || got.Missing != base+"/real/absent" || !got.Writable {
		t.Errorf("a dangling link gives %+v", got)
	}
}

func TestAliasesComeFromOtherMountsOfTheSameFiles(t *testing.T) {
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(`1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 8:1 / /mnt/distro ro - ext4 /dev/sda1 rw
3 1 8:1 /data/home /home rw - ext4 /dev/sda1 rw
4 1 0:20 / /data/home/covered rw - tmpfs tmpfs rw
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string][]string{
		"/home/dev/key":          {"/data/home/dev/key", "/mnt/distro/data/home/dev/key"},
		"/home/covered/key":      {"/mnt/distro/data/home/covered/key"},
		"/data/homely":           {"/mnt/distro/data/homely"},
		"/data/home/covered/key": nil,
	} {
		if got := mounttable.Aliases(mounts, path); !slices.Equal(got, want) {
			t.Errorf("%s has the aliases %q, want %q", path, got, want)
		}
	}
}
