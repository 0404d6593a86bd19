package testbed

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// Snapshot describes everything in and below some folders, by path: its type, mode and owner, a
// file's modification time and digest, and a link's target. It follows no link.
func Snapshot(t testing.TB, dirs ...string) map[string]string {
	t.Helper()
	entries := map[string]string{}
	for _, dir := range dirs {
		err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err == nil {
				entries[path], err = describe(path)
			}
			return err
		})
		if err != nil {
			t.Fatal("take a snapshot:", err)
		}
	}
	return entries
}

func describe(path string) (string, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	owner := info.Sys().(*syscall.Stat_t)
	description := fmt.Sprintf("%v %d:%d", info.Mode(), owner.Uid, owner.Gid)
	switch {
	case info.Mode().IsRegular():
		content, err := os.ReadFile(path)
		return fmt.Sprintf("%s %d %x", description, info.ModTime().UnixNano(), sha256.Sum256(content)), err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return description + " -> " + target, err
	default:
		return description, nil
	}
}
