package compose

import (
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestSpecialFilesAreNotRead(t *testing.T) {
	source := files{"c.yaml": service + "    env_file: [pipe, /dev/zero, /proc/self/environ]\n"}.source(t, "c.yaml")
	for _, name := range []string{"pipe", ".env"} {
		if err := syscall.Mkfifo(path.Join(source.Folder, name), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	sandboxes, err := Read(source)
	if err != nil {
		t.Fatal(err)
	}
	got := facts(sandboxes[0], source.Folder)
	if !slices.Contains(got, "variables [] @c.yaml:4") || !slices.Contains(got, "gap environment: an env_file cannot be read: it is not a regular file @c.yaml:4") {
		t.Error(strings.Join(got, "\n"))
	}
}
