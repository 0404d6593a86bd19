package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// crashAfter has a run make ~/.config/cloud, and leaves its journal as a kill would.
func crashAfter(t *testing.T, then func(inner string) error) (home string) {
	t.Helper()
	home = t.TempDir()
	j, err := New([]string{home})
	for _, path := range []string{home + "/.config", home + "/.config/cloud"} {
		parent, openErr := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_CLOEXEC, 0)
		err = errors.Join(err, openErr, j.MakeFolder(parent, path, 0o700), unix.Close(parent))
	}
	if err := errors.Join(err, then(home+"/.config/cloud"), j.file.Close()); err != nil {
		t.Fatal(err)
	}
	if runs, err := Recover([]string{home}); runs != 1 || err != nil {
		t.Fatalf("it cleared up after %d runs: %v", runs, err)
	}
	return home
}

func TestAFolderIsRemovedThoughTheKillCameBeforeItsMark(t *testing.T) {
	home := crashAfter(t, func(inner string) error { return os.Remove(filepath.Join(inner, folderMark)) })
	if left, _ := os.ReadDir(home); len(left) > 0 {
		t.Errorf("%v was left", left)
	}
}

func TestAFolderInUseBecomesAnOrdinaryOne(t *testing.T) {
	home := crashAfter(t, func(inner string) error { return os.WriteFile(inner+"/mine", nil, 0o600) })
	for _, folder := range []string{home + "/.config", home + "/.config/cloud"} {
		info, err := os.Stat(folder)
		if entries, _ := os.ReadDir(folder); err != nil || info.Mode() != fs.ModeDir|0o700 || len(entries) != 1 {
			t.Errorf("%s is %v and holds %v: %v", folder, info, entries, err)
		}
	}
}
