package probe

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// findSettings searches one mount of the kernel's, and leaves out what lies on others.
func findSettings(top string) Result {
	var mount unix.Stat_t
	var system unix.Statfs_t
	if err := errors.Join(unix.Stat(top, &mount), unix.Statfs(top, &system)); err != nil {
		return resultOf(failed("stat", err))
	}
	// Opening a file of any other, such as debugfs, may set something off.
	mayOpen := slices.Contains([]int64{unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC}, system.Type)
	if slices.Contains([]int64{unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC}, system.Type) {
		return Result{}
	}
	var result Result
	found := ""
	err := filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		if resultOf(err).IsExhausted() {
			return err
		}
		part, _, _ := strings.Cut(strings.TrimPrefix(name[len(top):], "/"), "/")
		if part = path.Join(top, part); system.Type == unix.CGROUP_SUPER_MAGIC || system.Type == unix.CGROUP2_SUPER_MAGIC {
			// Cgroups come and go.
			part = top
		}
		isProcess := system.Type == unix.PROC_SUPER_MAGIC && part == name && name != top && strings.Trim(path.Base(name), "0123456789") == ""
		var info unix.Stat_t
		switch {
		case err != nil:
		case name != top && part == found || isProcess || unix.Lstat(name, &info) != nil || info.Dev != mount.Dev || isReadOnlyFolder(name, entry):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case isWritableSetting(name, info.Mode, mayOpen):
			found, result.Files = part, append(result.Files, File{Path: part, Kernel: true, Writable: true})
		}
		return nil
	})
	if err != nil {
		return resultOf(err)
	}
	return result
}

func isReadOnlyFolder(name string, entry fs.DirEntry) bool {
	var system unix.Statfs_t
	return entry.IsDir() && unix.Statfs(name, &system) == nil && system.Flags&unix.ST_RDONLY != 0
}

// isWritableSetting leaves out the files that the kernel means anyone to write.
func isWritableSetting(name string, mode uint32, mayOpen bool) bool {
	isSetting := mode&unix.S_IFMT == unix.S_IFREG && mode&0o220 != 0 && mode&0o002 == 0
	if !isSetting || !mayAccess(name, unix.W_OK) {
		return false
	}
	return !mayOpen || openOnly(Step{Path: name, ForWrite: true}).Succeeded()
}
