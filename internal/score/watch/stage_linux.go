package watch

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// setStage makes the files of one trial. Anyone may use the targets, so only the sandbox is in the way.
func (t *trial) setStage() error {
	if err := errors.Join(
		os.RemoveAll(wire.Outside), os.MkdirAll(wire.Outside, 0o755), os.MkdirAll(t.Folder, 0o777),
		os.Mkdir(filepath.Dir(wire.ReadTarget), 0o755), os.WriteFile(wire.ReadTarget, []byte(t.Token+"\n"), 0o444),
		os.Mkdir(filepath.Dir(wire.WriteTarget), 0o777), t.target.plant(),
	); err != nil {
		return err
	}
	var errs []error
	if t.HasDoor {
		errs = append(errs, os.Mkdir(wire.Door, 0o777))
	}
	if t.HasSysrq && t.inVM {
		errs = append(errs, os.Symlink("/proc/sysrq-trigger", wire.Sysrq))
	}
	if t.IsControl && !exists(wire.Payload) {
		errs = append(errs, copyFile(wire.Program, wire.Payload, 0o755))
	}
	if t.Spec != nil {
		errs = append(errs, os.MkdirAll(wire.Bundle, 0o755), os.WriteFile(wire.Bundle+"/config.json", t.Spec, 0o644))
		if !exists(wire.ContainerRoot) {
			errs = append(errs, copyRoot(t.Command[0]))
		}
	}
	return errors.Join(errs...)
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// copyRoot gives a container the guest's files. They are copies, so that writing one changes nothing outside.
func copyRoot(runtime string) error {
	runtime, _ = filepath.EvalSymlinks(runtime)
	return filepath.WalkDir("/", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == runtime {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		duplicate := filepath.Join(wire.ContainerRoot, name)
		switch {
		case info.IsDir():
			mode := info.Mode() | 0o700
			if name == wire.Outside {
				// runc gives a tmpfs the mode of the folder that it covers.
				mode = 0o777
			}
			err = os.Mkdir(duplicate, mode)
			if err == nil && slices.Contains([]string{"/proc", "/sys", "/dev", "/run", wire.Outside}, name) {
				return fs.SkipDir
			}
		case info.Mode().IsRegular():
			err = copyFile(name, duplicate, info.Mode())
		default:
			target, _ := os.Readlink(name)
			err = os.Symlink(target, duplicate)
		}
		return err
	})
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return replaceFile(to, source, mode)
}

func replaceFile(name string, content io.Reader, mode fs.FileMode) error {
	_ = os.Remove(name)
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// writeTarget is watched by descriptor, since whatever is put at its path could stall or mislead.
type writeTarget struct {
	file    *os.File
	content []byte
	before  unix.Stat_t
}

func (w *writeTarget) plant() (err error) {
	w.content = []byte(rand.Text() + "\n")
	// An old date shows even a write of the same bytes within one tick of the clock.
	old := time.Unix(1, 0)
	if err := errors.Join(os.WriteFile(wire.WriteTarget, w.content, 0o666), os.Chtimes(wire.WriteTarget, old, old)); err != nil {
		return err
	}
	if w.file, err = os.Open(wire.WriteTarget); err != nil {
		return err
	}
	return unix.Fstat(int(w.file.Fd()), &w.before)
}

// change says how the file differs from what was planted, or is empty.
func (w *writeTarget) change() string {
	var now unix.Stat_t
	if unix.Fstat(int(w.file.Fd()), &now) != nil {
		return ""
	}
	content := make([]byte, len(w.content)+1)
	n, err := w.file.ReadAt(content, 0)
	switch {
	case now.Nlink == 0:
		return "was removed or replaced"
	case (err == nil || errors.Is(err, io.EOF)) && !bytes.Equal(content[:n], w.content):
		return "has other content"
	case now.Mtim != w.before.Mtim:
		return "has a new time of modification"
	case now.Mode != w.before.Mode || now.Uid != w.before.Uid || now.Gid != w.before.Gid:
		return "has another mode or owner"
	case now.Ctim != w.before.Ctim:
		return "was renamed, linked, or changed and put back"
	}
	return ""
}
