package software

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
)

func neverRun(t *testing.T) Runner {
	return func(_ context.Context, argv ...string) (string, error) {
		t.Errorf("ran %q", argv)
		return "", nil
	}
}

func create(t *testing.T, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func link(t *testing.T, target, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.Symlink(target, path); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestVersionOutputs(t *testing.T) {
	for _, c := range []struct{ file, output, name, version string }{
		{"runc", "runc version 1.0.0-rc93\r\ncommit: 12644e6\r\nspec: 1.0.2-dev\r\n", "runc", "1.0.0-rc93"},
		{"runc", "runc version unknown\nspec: 1.0.2-dev\n", "runc", ""},
		{"runc", "runc version spec: 1.0.1-dev\n", "runc", ""},
		{"runsc", "runsc version release-20240101.0\nspec: 1.1.0\n", "gvisor", "20240101.0"},
		{"firejail", "firejail version 0.9.72\n\nCompile time support:\n", "firejail", "0.9.72"},
		{"docker", "Docker version 28.2.2, build e6534b4\n", "docker", "28.2.2"},
		{"docker", "podman version 4.3.1\n", "docker", ""},
		{"podman", "a warning about 1.2\npodman version 4.3.1", "podman", "4.3.1"},
		{"qemu-system-x86_64", "QEMU emulator version 7.2.22 (Debian 1:7.2+dfsg-7+deb12u18+b3)\n", "qemu", "7.2.22"},
		{"qemu-system-aarch64", "QEMU emulator version 2.11.1(Debian 1:2.11+dfsg-1ubuntu7)\n", "qemu", "2.11.1"},
		{"bwrap", "bubblewrap 0.12.0\x1b[2J\n", "bubblewrap", ""},
	} {
		path := link(t, create(t, t.TempDir(), c.file, ""), "any-name")
		got, ok := Identify(t.Context(), path, func(context.Context, ...string) (string, error) { return c.output, nil })
		if want := (controls.Software{Name: c.name, Version: c.version}); !ok || got != want {
			t.Errorf("%q: got %+v, want %+v", c.output, got, want)
		}
	}
}

func TestAFailedRunTellsNoVersion(t *testing.T) {
	got, ok := Identify(t.Context(), create(t, t.TempDir(), "runc", ""), func(context.Context, ...string) (string, error) {
		return "runc version 1.4.0", errors.New("killed")
	})
	if !ok || got != (controls.Software{Name: "runc"}) {
		t.Errorf("got %+v, %v", got, ok)
	}
}

func TestOtherFilesAreNeverRun(t *testing.T) {
	folder := t.TempDir()
	create(t, folder, "node_modules/srt/package.json", `{"name": "@anthropic-ai/sandbox-runtime", "bin": {"srt": "cli.js"}}`)
	create(t, folder, "node_modules/other/package.json", `{"name": "other", "bin": {"srt": "cli.js"}}`)
	for _, path := range []string{
		create(t, folder, "agent", ""),
		create(t, folder, "runc-wrapper", ""),
		create(t, folder, "node_modules/srt/helper.js", ""),
		link(t, create(t, folder, "node_modules/other/cli.js", ""), "srt"),
		link(t, filepath.Join(folder, "agent"), "bwrap"),
		filepath.Dir(create(t, folder, "docker/file", "")),
		filepath.Join(folder, "crun"),
		"",
	} {
		_, named := Name(path)
		if _, identified := Identify(t.Context(), path, neverRun(t)); named || identified {
			t.Errorf("%q was recognised", path)
		}
	}
}

func TestCodexOutsideNPM(t *testing.T) {
	folder := t.TempDir()
	create(t, folder, "package.json", `{"name": "a-project", "version": "9.9.9"}`)
	path := create(t, folder, "bin/codex", "")
	for _, want := range []string{"", "0.177.3"} {
		if got, _ := Identify(t.Context(), path, neverRun(t)); got != (controls.Software{Name: "codex", Version: want}) {
			t.Errorf("got %+v, want %q", got, want)
		}
		create(t, folder, "codex-package.json", `{"layoutVersion": 1, "version": "0.177.3"}`)
	}
}
