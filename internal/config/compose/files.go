package compose

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/host/patherr"
)

// The limits of one project, with all the files that it names.
const (
	maxFileBytes = 1 << 20
	maxFiles     = 200
	maxValues    = 50_000
	maxExpansion = 8 << 20
	maxPorts     = 1 << 16
)

// Beside reads a file that source names, from source's folder. It takes only a regular file within
// the limit of size, and never waits.
func Beside(source manifest.Source, name string) (manifest.Source, error) {
	return open(source, source.Resolve(source.Folder, name))
}

// open reads the file at a host path. Its error leaves the path out, which may hold a variable's value.
func open(near manifest.Source, hostPath string) (manifest.Source, error) {
	text, err := readRegular(native(hostPath))
	err = patherr.Cause(err)
	opened := near
	opened.Path, opened.Text, opened.Folder = shown(near, hostPath), text, path.Dir(hostPath)
	return opened, err
}

var errIrregular = errors.New("it is not a regular file")

func readRegular(name string) ([]byte, error) {
	// Merely opening a device can have an effect.
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errIrregular
	}
	if info.Size() > maxFileBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// The kernel's files, which may block or never end, have a size of 0.
	return io.ReadAll(transform.NewReader(io.LimitReader(file, info.Size()), unicode.BOMOverride(transform.Nop)))
}

// native undoes manifest.HostPath.
func native(hostPath string) string {
	if runtime.GOOS == "windows" && len(hostPath) > 2 && hostPath[2] == '/' {
		return hostPath[1:2] + ":" + filepath.FromSlash(hostPath[2:])
	}
	return hostPath
}

// shown names a file in the way that the user named the one near it.
func shown(near manifest.Source, hostPath string) string {
	relative, err := filepath.Rel(native(near.Folder), native(hostPath))
	if err != nil {
		return native(hostPath)
	}
	return filepath.Join(filepath.Dir(near.Path), relative)
}

func isRemote(name string) bool {
	return strings.Contains(name, "://") || strings.HasPrefix(name, "git@") || strings.HasPrefix(name, "github.com/")
}

// sibling returns the first of stem.yaml and stem.yml that is beside a file.
func sibling(source manifest.Source, stem string) (name string, found bool) {
	for _, name := range []string{stem + ".yaml", stem + ".yml"} {
		if _, err := os.Stat(native(path.Join(source.Folder, name))); err == nil {
			return name, true
		}
	}
	return "", false
}

func stem(source manifest.Source) string {
	return strings.TrimSuffix(filepath.Base(source.Path), filepath.Ext(source.Path))
}

// loadOnMain loads a file, and first the one that it overrides, if there is one.
func loadOnMain(source manifest.Source) (*Project, error) {
	mainStem, overrides := strings.CutSuffix(stem(source), ".override")
	if !overrides {
		return Load(source, false)
	}
	name, found := sibling(source, mainStem)
	if !found {
		return Load(source, false)
	}
	main, err := Beside(source, name)
	if err != nil {
		return nil, source.Errorf(0, "read %s, which this file overrides: %w", name, err)
	}
	project, err := Load(main, false, source)
	if err == nil {
		project.Assumptions = append(project.Assumptions, fmt.Sprintf("This file is merged on top of %s, as Compose does when it is given no -f.", name))
	}
	return project, err
}
