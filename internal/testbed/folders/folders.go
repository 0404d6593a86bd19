// Package folders gives a test that needs no throwaway host a user's folders of its own.
package folders

import (
	"os"
	"path/filepath"
	"testing"
)

// User is a set of empty folders, with no links in their paths.
type User struct {
	Home, Workspace, Temporary string
	t                          *testing.T
}

// New also sets TMPDIR, where the product clears up after crashed runs, so its test cannot be parallel.
func New(t *testing.T) User {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	Must(t, err)
	u := User{Home: top + "/home", Workspace: top + "/home/project", Temporary: top + "/tmp", t: t}
	Must(t, os.MkdirAll(u.Workspace, 0o755))
	Must(t, os.Mkdir(u.Temporary, 0o755))
	t.Setenv("TMPDIR", u.Temporary)
	return u
}

// Write makes a file below the home folder, and returns its path.
func (u User) Write(name, content string, mode os.FileMode) string {
	u.t.Helper()
	path := filepath.Join(u.Home, name)
	Must(u.t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(u.t, os.WriteFile(path, []byte(content), mode))
	Must(u.t, os.Chmod(path, mode))
	return path
}

// Read returns the content of a file at any path.
func (u User) Read(path string) string {
	u.t.Helper()
	content, err := os.ReadFile(path)
	Must(u.t, err)
	return string(content)
}

// List returns all that lies in the folders.
func (u User) List() (paths []string) {
	u.t.Helper()
	Must(u.t, filepath.WalkDir(filepath.Dir(u.Home), func(path string, _ os.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
