// Package software finds the names and versions of the programs that a sandbox rests on.
package software

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
)

// Runner runs a program, wherever that is safe, and returns its standard output.
type Runner func(ctx context.Context, argv ...string) (stdout string, err error)

// program is a sandbox tool that is known by the name of its file.
type program struct {
	name string
	// banner is what comes before the version in the answer to --version.
	banner string
	// debs are the packages of Debian and Ubuntu that may hold it.
	debs []string
	// npm is the package of a tool that is never run.
	npm string
}

func programNamed(file string) (program, bool) {
	switch file {
	case "bwrap":
		return program{name: "bubblewrap", banner: "bubblewrap ", debs: []string{"bubblewrap"}}, true
	case "runc", "crun", "firejail", "podman":
		return program{name: file, banner: file + " version ", debs: []string{file}}, true
	case "runsc":
		return program{name: "gvisor", banner: "runsc version ", debs: []string{"runsc"}}, true
	case "docker":
		return program{name: "docker", banner: "Docker version ", debs: []string{"docker.io", "docker-cli"}}, true
	case "srt":
		return program{name: "srt", npm: "@anthropic-ai/sandbox-runtime"}, true
	case "codex":
		return program{name: "codex", npm: codexPackage}, true
	}
	if strings.HasPrefix(file, "qemu-system-") {
		debs := []string{"qemu-system-x86", "qemu-system-arm", "qemu-system-ppc", "qemu-system-s390x", "qemu-system-riscv", "qemu-system-mips", "qemu-system-sparc", "qemu-system-misc"}
		return program{name: "qemu", banner: "QEMU emulator version ", debs: debs}, true
	}
	return program{}, false
}

// recognise resolves the links in a path and names the program at its end.
func recognise(executable string) (p program, path string, ok bool) {
	path, err := filepath.Abs(executable)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return program{}, "", false
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return program{}, "", false
	}
	if p, ok := programNamed(filepath.Base(path)); ok {
		return p, path, true
	}
	// npm's links lead to scripts with names such as cli.js.
	if filepath.Ext(path) == ".js" {
		for _, command := range []string{"srt", "codex"} {
			p, _ := programNamed(command)
			if m, found := findManifest(path, p.npm); found && m.provides(command, path) {
				return p, path, true
			}
		}
	}
	return program{}, "", false
}

// Name returns the name of the sandbox tool at a path, and runs nothing.
func Name(executable string) (string, bool) {
	p, _, ok := recognise(executable)
	return p.name, ok
}

// Identify names the sandbox tool at a path, with its version if it tells one. It reports false for
// any other file, which it never runs. The path is not looked up in PATH.
func Identify(ctx context.Context, executable string, run Runner) (controls.Software, bool) {
	p, path, ok := recognise(executable)
	if !ok {
		return controls.Software{}, false
	}
	if p.npm != "" {
		return controls.Software{Name: p.name, Version: npmVersion(path, p.npm)}, true
	}
	// Codex's own bwrap answers "bubblewrap built for Codex", so there is nothing to ask it.
	if _, bundled := findManifest(path, codexPackage); bundled {
		return controls.Software{Name: p.name}, true
	}
	s := controls.Software{Name: p.name, Distribution: distributionOf(os.DirFS("/"), path, p.debs)}
	if stdout, err := run(ctx, path, "--version"); err == nil {
		s.Version = versionAfter(p.banner, stdout)
	}
	return s, true
}

// versionAfter returns the version that follows banner at the start of a line, or "".
func versionAfter(banner, output string) string {
	for line := range strings.Lines(output) {
		rest, ok := strings.CutPrefix(line, banner)
		if !ok {
			continue
		}
		// gVisor's own builds are named release-20240101.0.
		if m := versionForm().FindStringSubmatch(strings.TrimPrefix(rest, "release-")); m != nil {
			return m[1]
		}
	}
	return ""
}

var versionForm = pattern(`^v?(\d+\.\d[\w.+~-]{0,80})(?:[\s,(]|$)`)

func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
