package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// A guest's files live in its memory.
const (
	maxSize    = 1 << 30
	maxEntries = 100_000
	maxLinks   = 40
)

// Files is a tree to pack into a guest. The zero value is empty. All belongs to the guest's root,
// missing parents get the mode 0755, and a later entry replaces an earlier one at the same path.
type Files struct {
	entries map[string]entry
	// scanned holds the programs whose needs are already there.
	scanned map[string]bool
	size    int64
}

// entry is a folder, a link, or a file with either data or a source on the host.
type entry struct {
	mode   fs.FileMode
	target string
	data   []byte
	source string
	size   int64
}

func (f *Files) put(name string, e entry) {
	if f.entries == nil {
		f.entries = map[string]entry{}
	}
	name = path.Clean("/" + name)
	f.size += e.size - f.entries[name].size
	f.entries[name] = e
}

// Write adds a file with the given content.
func (f *Files) Write(name string, data []byte, mode fs.FileMode) {
	f.put(name, entry{mode: mode.Perm(), data: data, size: int64(len(data))})
}

// Folder adds a folder. The mode may have fs.ModeSticky.
func (f *Files) Folder(name string, mode fs.FileMode) {
	f.put(name, entry{mode: fs.ModeDir | mode&(fs.ModePerm|fs.ModeSticky)})
}

// Link adds a symbolic link.
func (f *Files) Link(name, target string) {
	f.put(name, entry{mode: fs.ModeSymlink | 0o777, target: target})
}

// Copy adds a regular file of the host under another name, without what it needs to run.
func (f *Files) Copy(name, source string, mode fs.FileMode) error {
	info, err := RegularFile(source, maxSize)
	if err != nil {
		return packError(source, err)
	}
	f.put(name, entry{mode: mode.Perm(), source: source, size: info.Size()})
	return packError(source, f.checkLimits())
}

// Add adds a file or a whole folder of the host at the same absolute path, with the links on the way
// to it, and with the needs of each program. Everyone in the guest may read it. Sockets, devices and
// pipes in a folder are left out, and its links are kept but not followed.
func (f *Files) Add(source string) error {
	real, err := f.addLinksTo(source)
	if err != nil {
		return packError(source, err)
	}
	return packError(source, filepath.WalkDir(real, func(name string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch kind := found.Type(); {
		case kind.IsDir():
			f.Folder(name, 0o755)
		case kind&fs.ModeSymlink != 0:
			target, err := os.Readlink(name)
			if err != nil {
				return err
			}
			f.Link(name, target)
		case kind.IsRegular() || name == real:
			mode, err := f.addFile(name)
			if err != nil {
				return err
			}
			// A folder may well hold a program that cannot run here either.
			if mode&0o111 != 0 {
				if err := f.addNeeds(name, nil); err != nil && name == real {
					return err
				}
			}
		}
		return f.checkLimits()
	}))
}

// AddNeeds adds what a program of the host needs to start, but not the program: its ELF interpreter
// and libraries, or its script interpreter and what that needs. It runs nothing, and adds nothing but
// programs and libraries, so the program may be hostile. Any other file has no needs.
func (f *Files) AddNeeds(program string) error {
	if _, err := RegularFile(program, maxSize); err != nil {
		return packError(program, err)
	}
	if err := f.addNeeds(program, nil); err != nil {
		return packError(program, err)
	}
	return packError(program, f.checkLimits())
}

func (f *Files) addFile(real string) (fs.FileMode, error) {
	info, err := RegularFile(real, maxSize)
	if err != nil {
		return 0, err
	}
	mode := fs.FileMode(0o644)
	if info.Mode()&0o111 != 0 {
		mode = 0o755
	}
	f.put(real, entry{mode: mode, source: real, size: info.Size()})
	return mode, nil
}

// addLinksTo adds each link of the host that leads to a path, and returns the path without links.
func (f *Files) addLinksTo(source string) (string, error) {
	source, err := filepath.Abs(source)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(source); err != nil {
		return "", err
	}
	return follow(source, func(name string) (string, bool) {
		target, err := os.Readlink(name)
		if err == nil {
			f.Link(name, target)
		}
		return target, err == nil
	})
}

// follow resolves an absolute path in the tree whose links readLink gives.
func follow(name string, readLink func(string) (target string, isLink bool)) (string, error) {
	real, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(real, rest[0])
		rest = rest[1:]
		target, isLink := readLink(next)
		if !isLink {
			real = next
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("the links at %s go round in a circle", next)
		}
		if path.IsAbs(target) {
			real = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return real, nil
}

func (f *Files) checkLimits() error {
	if f.size > maxSize || len(f.entries) > maxEntries {
		return fmt.Errorf("a guest holds at most %d MiB in %d files; name less", maxSize>>20, maxEntries)
	}
	return nil
}

// RegularFile comes before each open, which would wait for ever on a pipe.
func RegularFile(name string, limit int64) (fs.FileInfo, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > limit:
		return nil, fmt.Errorf("it is larger than %d MiB", limit>>20)
	}
	return info, nil
}

func packError(source string, err error) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == source {
		err = failed.Err
	}
	return fmt.Errorf("pack %s into the guest: %w", source, err)
}
