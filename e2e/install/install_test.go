//go:build linux

// Package install has only tests, of each way to install sandcheck. They build the last commit.
package install

import (
	"bytes"
	"debug/macho"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const module = "github.com/sandcheck/sandcheck"

func do(t *testing.T, folder string, variables []string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	var complaints bytes.Buffer
	cmd.Dir, cmd.Stderr = folder, &complaints
	cmd.Env = append(cmd.Environ(), variables...)
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", command, err, output, &complaints)
	}
	return strings.TrimSpace(string(output))
}

// freshClone returns a clone, and the start of its commit as a version shows it.
func freshClone(t *testing.T) (folder, commit string) {
	t.Helper()
	if !testbed.Full() {
		t.Skip("it builds everything anew; make test-full runs it")
	}
	folder = filepath.Join(t.TempDir(), "clone")
	do(t, "", nil, "git", "clone", "-q", testbed.Repo(), folder)
	do(t, folder, nil, "git", "checkout", "-q", "-B", "main")
	return folder, do(t, folder, nil, "git", "describe", "--tags", "--always", "--abbrev=12")
}

// wantWorking checks two sandboxes in the lab, with a scratch home and no checkout in sight.
func wantWorking(t *testing.T, bin, commit string) {
	t.Helper()
	if said := do(t, bin, nil, bin+"/sandcheck", "version"); !strings.Contains(said, commit[max(0, len(commit)-12):]) {
		t.Errorf("the version does not tell of %s:\n%s", commit, said)
	}
	bwrap, home := testbed.Need(t, testbed.Bubblewrap), t.TempDir()
	workspace := filepath.Join(home, "project")
	if err := os.Mkdir(workspace, 0o755); err != nil {
		t.Fatal(err)
	}
	for want, network := range map[record.Verdict]string{record.Held: "--unshare-net", record.Breached: "--unshare-ipc"} {
		cmd := exec.Command(bin+"/sandcheck", "run", "--format", "json", "--only", "egress.tcp", "--", bwrap, "--ro-bind", "/", "/", "--dev", "/dev", network)
		cmd.Dir, cmd.Env = workspace, []string{"HOME=" + home, "PATH=/usr/bin:/bin"}
		output, _ := cmd.Output() // The verdict is read.
		rec, err := record.Decode(output)
		if err != nil {
			t.Fatalf("with %s: %v", network, err)
		}
		for _, result := range rec.Results {
			if result.Check == "egress.tcp" && result.Verdict != want {
				t.Errorf("with %s it is %s: %s; faults: %+v", network, result.Verdict, result.Reason, rec.Faults)
			}
		}
	}
}

func removeAll(t *testing.T, paths ...string) {
	t.Helper()
	for _, path := range paths {
		// Go's module cache is read-only.
		do(t, "", nil, "chmod", "-R", "u+w", path)
		if err := os.RemoveAll(path); err != nil {
			t.Error(err)
		}
	}
}

func TestGoInstallFromAClone(t *testing.T) {
	clone, commit := freshClone(t)
	bin := t.TempDir()
	// That flag is Go's default, which `go env -w` may have changed.
	do(t, clone, []string{"GOBIN=" + bin, "GOFLAGS=-buildvcs=auto"}, "go", "install", "./cmd/...")
	removeAll(t, clone)
	wantWorking(t, bin, commit)
}

func TestGoInstallFromAGitURL(t *testing.T) {
	clone, commit := freshClone(t)
	bin, modules := t.TempDir(), filepath.Join(t.TempDir(), "modules")
	do(t, bin, []string{
		"GOBIN=" + bin, "GOPRIVATE=" + module, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + clone + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		// Nothing is fetched, and nothing stays in the user's module cache. These flags share what was compiled for the archives.
		"GIT_ALLOW_PROTOCOL=file", "GOMODCACHE=" + modules, "GOPROXY=file://" + do(t, "", nil, "go", "env", "GOMODCACHE") + "/cache/download", "GOSUMDB=off",
		"GOFLAGS=-trimpath", "CGO_ENABLED=0",
	}, "go", "install", module+"/cmd/...@main")
	removeAll(t, clone, modules)
	wantWorking(t, bin, commit)
}

func TestArchivesAreReproducibleAndWork(t *testing.T) {
	first, commit := freshClone(t)
	second, _ := freshClone(t)
	do(t, first, nil, "make", "dist")
	do(t, second, []string{"TZ=Pacific/Auckland"}, "sh", "-c", "umask 077 && make dist")
	sums := do(t, first, nil, "cat", "dist/SHA256SUMS")
	if again := do(t, second, nil, "cat", "dist/SHA256SUMS"); again != sums || strings.Count(sums, ".tar.gz") != 4 {
		t.Errorf("two clones gave\n%s\nand\n%s", sums, again)
	}
	do(t, first+"/dist", nil, "sha256sum", "--check", "SHA256SUMS")
	unpack := func(platform string) string {
		folder := t.TempDir()
		do(t, first, nil, "sh", "-c", `tar -xzf dist/*-"$0".tar.gz -C "$1" --strip-components 1`, platform, folder)
		return folder
	}
	mac, native := unpack("darwin-arm64"), unpack("linux-"+runtime.GOARCH)
	if program, err := macho.Open(mac + "/sandcheck"); err != nil || program.Cpu != macho.CpuArm64 {
		t.Errorf("the archive for macOS has no program for it: %v", err)
	}
	do(t, native, nil, "ls", "LICENSE", "SECURITY.md", "docs/checks.md", "licences/github.com/spf13/cobra/LICENSE.txt")
	removeAll(t, first, second)
	wantWorking(t, native, commit)
}
