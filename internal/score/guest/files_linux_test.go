package guest

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func writeFile(t *testing.T, path, content string, mode os.FileMode) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), mode))
	return path
}

func TestAScriptBringsItsInterpreterAndNoOtherFile(t *testing.T) {
	folder := t.TempDir()
	private := writeFile(t, folder+"/private", "#!/bin/sh\n# not for the guest", 0o755)
	must(t, syscall.Mkfifo(folder+"/pipe", 0o755))
	shell, err := filepath.EvalSymlinks("/bin/sh")
	must(t, err)
	for content, refusal := range map[string]string{
		"#!/bin/sh\n":                        "",
		"#! /usr/bin/env -S A=b sh -e\n":     "",
		"#!" + private + "\n":                "is not an amd64 program",
		"#!" + folder + "/pipe\n":            "is not an amd64 program",
		"#!/usr/bin/env ../.." + private:     "is not an amd64 program",
		"#!/usr/bin/env no-such-interpreter": "install it",
		"\x7fELF and then nothing":           "headers are damaged",
	} {
		var f Files
		err := f.AddNeeds(writeFile(t, folder+"/payload", content, 0o644))
		if _, has := f.entries[shell]; refusal == "" && (err != nil || !has) {
			t.Errorf("%q: %v, and the shell is there: %t", content, err, has)
		}
		if _, has := f.entries[private]; has || refusal != "" && (err == nil || !strings.Contains(err.Error(), refusal)) {
			t.Errorf("%q: %v, want %q; the private file is there: %t", content, err, refusal, has)
		}
	}
	if err := new(Files).Add(folder + "/pipe"); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a pipe gave %v", err)
	}
}

func TestFilesGoThroughTheImagesLinks(t *testing.T) {
	var base, extra Files
	base.Link("/bin", "usr/bin")
	base.Folder("/usr/bin", 0o711)
	extra.Write("/bin/own/tool", nil, 0o755)
	image, err := base.over(nil)
	must(t, err)
	added, err := extra.over(image)
	must(t, err)
	if _, has := added["/usr/bin/own/tool"]; !has || !added["/usr/bin/own"].mode.IsDir() || len(added) != 2 {
		t.Errorf("got %v", added)
	}
}

func TestAnImageIsCachedByItsContent(t *testing.T) {
	cache, source := t.TempDir(), writeFile(t, t.TempDir()+"/file", "one", 0o644)
	build := func() (*Image, os.FileInfo) {
		var f Files
		must(t, f.Add(source))
		image, err := f.Image(cache)
		must(t, err)
		info, err := os.Stat(image.Path)
		must(t, err)
		return image, info
	}
	first, stored := build()
	if again, info := build(); again.SHA256 != first.SHA256 || !os.SameFile(stored, info) {
		t.Error("the same files were packed anew")
	}
	must(t, os.Truncate(first.Path, 9))
	if _, info := build(); info.Size() != stored.Size() {
		t.Error("an image that was cut off was used")
	}
	must(t, os.Chtimes(first.Path, time.Time{}, time.Now().Add(-2*unusedFor)))
	writeFile(t, source, "two", 0o644)
	if changed, _ := build(); changed.SHA256 == first.SHA256 {
		t.Error("a changed file gave the same digest")
	}
	if _, err := os.Stat(first.Path); err == nil {
		t.Error("an image that was long unused was kept")
	}
}

func TestTheDistributionsKernelIsFoundOrItsPackageNamed(t *testing.T) {
	root := t.TempDir()
	if _, err := installedKernel(root); err == nil || !strings.Contains(err.Error(), "install linux-image-cloud-amd64") {
		t.Errorf("with no kernel: %v", err)
	}
	install := func(release string, age time.Duration) {
		image := make([]byte, 1<<17)
		copy(image[0x202:], "HdrS")
		image[0x20f] = 0x10
		copy(image[0x1200:], release+" (builder)\x00")
		path := writeFile(t, root+"/boot/vmlinuz-"+release, string(image), 0o644)
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	}
	want := func(release string) {
		t.Helper()
		if kernel, err := installedKernel(root); err != nil || kernel.Release != release {
			t.Errorf("got %+v, %v; want %s", kernel, err, release)
		}
	}
	install("4.19.0", 0)
	if _, err := installedKernel(root); err == nil || !strings.Contains(err.Error(), "5.2 or later") {
		t.Errorf("with an old kernel: %v", err)
	}
	install("6.1.0-10", time.Hour)
	install("6.1.0-9", 2*time.Hour)
	want("6.1.0-10")
	writeFile(t, root+"/proc/sys/kernel/osrelease", "6.1.0-9\n", 0o644)
	want("6.1.0-9")
}
