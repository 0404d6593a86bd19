package monitor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// tree is a file tree that a workload may change. No link leads out of it.
type tree struct{ root *os.File }

func (t tree) open(path string, flags int, mode uint64) (*os.File, error) {
	how := &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: mode, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	// The kernel gives up on ".." when anything is renamed or mounted meanwhile.
	for tries := 0; ; tries++ {
		fd, err := unix.Openat2(int(t.root.Fd()), path, how)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		} else if tries == 100 || !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func (t tree) stat(path string) (fs.FileInfo, error) {
	handle, err := t.open(path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	return handle.Stat()
}

func (t tree) exists(path string) bool {
	_, err := t.stat(path)
	return err == nil
}

// isReal reports whether a path, or else the nearest folder above it, is the machine's own.
func (t tree) isReal(path string) bool {
	handle, err := t.open(path, unix.O_PATH, 0)
	if err != nil {
		return path == "/" || t.isReal(filepath.Dir(path))
	}
	defer handle.Close()
	inside, err := handle.Stat()
	// A link may lead elsewhere in the tree than on the machine.
	target, _ := os.Readlink(byDescriptor(handle))
	return err != nil || slices.ContainsFunc([]string{path, target}, func(name string) bool {
		outside, err := os.Stat(name)
		return err == nil && os.SameFile(inside, outside)
	})
}

// write fills a file in place, since it may be a mount point. It creates none through a link.
func (t tree) write(path string, content []byte) error {
	var file *os.File
	open := func(flags int, mode uint64) func() error {
		return func() (err error) {
			file, err = t.open(path, unix.O_WRONLY|unix.O_NONBLOCK|flags, mode)
			return err
		}
	}
	err := t.asOwnerOf(path, open(unix.O_TRUNC, 0))
	if errors.Is(err, fs.ErrNotExist) {
		if err = t.makeFolder(filepath.Dir(path)); err == nil {
			err = t.asOwnerOf(filepath.Dir(path), open(unix.O_CREAT|unix.O_EXCL, 0o600))
		}
	}
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// asOwnerOf makes a change that the mode at a path may forbid. A lab's copy of a folder is the user's
// own, with a mode that mirrors their real access.
func (t tree) asOwnerOf(path string, change func() error) error {
	refusal := change()
	if !errors.Is(refusal, unix.EACCES) {
		return refusal
	}
	handle, err := t.open(path, unix.O_PATH, 0)
	if err != nil {
		return refusal
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil || os.Chmod(byDescriptor(handle), info.Mode()|0o700) != nil {
		return refusal
	}
	return errors.Join(change(), os.Chmod(byDescriptor(handle), info.Mode()))
}

func (t tree) makeFolder(path string) error {
	if path == "/" || t.exists(path) {
		return nil
	}
	if err := t.makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	parent, err := t.open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer parent.Close()
	return t.asOwnerOf(filepath.Dir(path), func() error {
		return os.NewSyscallError("make "+path, unix.Mkdirat(int(parent.Fd()), filepath.Base(path), 0o700))
	})
}

func byDescriptor(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

// readStart returns the start of a regular file, or nothing.
func (t tree) readStart(path string, limit int64) string {
	handle, err := t.open(path, unix.O_PATH, 0)
	if err != nil {
		return ""
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.OpenFile(byDescriptor(handle), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(content)
}
