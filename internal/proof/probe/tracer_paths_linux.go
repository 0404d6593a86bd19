package probe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
)

// enterPathCall returns what notes a call's paths, or nil if it uses none.
func (t *tracer) enterPathCall(th *thread, c call) func(int, Errno) {
	c = modernized(c)
	a := c.arguments
	// at is the path in an argument, relative to the descriptor in the one before.
	at := func(i int) string { return t.pathAt(th, int(int32(a[i-1])), a[i]) }
	var notes []func(Errno)
	add := func(action Action, name string, follows bool) {
		notes = append(notes, t.pathNote(Touch{Action: action, Writes: action != Executed && action != Opened}, name, follows))
	}
	switch c.number {
	case unix.SYS_OPENAT:
		return t.enterOpen(th, at(1), a[2])
	case unix.SYS_OPENAT2:
		if how := th.read(a[2], 8); len(how) == 8 {
			return t.enterOpen(th, at(1), binary.NativeEndian.Uint64(how))
		}
	case unix.SYS_EXECVE:
		add(Executed, t.pathAt(th, unix.AT_FDCWD, a[0]), true)
	case unix.SYS_EXECVEAT:
		add(Executed, at(1), true)
	case unix.SYS_MKDIRAT, unix.SYS_MKNODAT:
		add(Created, at(1), false)
	case unix.SYS_SYMLINKAT:
		link := at(2)
		add(Created, link, false)
		notes = append(notes, func(errno Errno) {
			if errno == "" && path.IsAbs(link) {
				t.touch(Touch{Action: Linked, Path: resolve(link, true)})
			}
		})
	case unix.SYS_NEWFSTATAT, unix.SYS_STATX, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2:
		notes = append(notes, func(errno Errno) {
			if errno != "" {
				t.pathNote(Touch{Action: Missed}, at(1), true)(errno)
			}
		})
	case unix.SYS_LINKAT:
		add(Opened, at(1), a[4]&unix.AT_SYMLINK_FOLLOW != 0)
		add(Created, at(3), false)
	case unix.SYS_RENAMEAT2:
		add(Renamed, at(1), false)
		add(Renamed, at(3), false)
	case unix.SYS_UNLINKAT:
		add(Removed, at(1), false)
	case unix.SYS_TRUNCATE:
		add(Altered, t.pathAt(th, unix.AT_FDCWD, a[0]), true)
	case unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2:
		add(Altered, at(1), true)
	case unix.SYS_FCHOWNAT:
		add(Altered, at(1), a[4]&unix.AT_SYMLINK_NOFOLLOW == 0)
	}
	if notes == nil {
		return nil
	}
	return func(_ int, errno Errno) {
		for _, note := range notes {
			note(errno)
		}
	}
}

func (t *tracer) enterOpen(th *thread, name string, flags uint64) func(int, Errno) {
	touch := Touch{Action: Opened, Writes: flags&unix.O_ACCMODE != unix.O_RDONLY || flags&unix.O_TRUNC != 0}
	touch.AlsoReads = touch.Writes && flags&unix.O_ACCMODE != unix.O_WRONLY
	if flags&unix.O_CREAT != 0 && unix.Access(name, unix.F_OK) != nil {
		touch.Action, touch.Writes = Created, true
	}
	note := t.pathNote(touch, name, flags&unix.O_NOFOLLOW == 0)
	return func(fd int, errno Errno) {
		if note(errno); errno != "" || !isPerProcess(name) {
			return
		}
		// Only the thread's own descriptor tells where such a path led.
		if touch.Path = t.descriptor(th, fd); path.IsAbs(touch.Path) && !isPerProcess(touch.Path) {
			t.touch(touch)
		}
	}
}

// pathNote resolves a path before the call can change its links, and returns what notes it.
func (t *tracer) pathNote(touch Touch, name string, follows bool) func(Errno) {
	if !path.IsAbs(name) {
		return func(Errno) {}
	}
	resolved := resolve(name, follows)
	return func(errno Errno) {
		touch.Errno = errno
		for _, touch.Path = range []string{path.Clean(name), resolved} {
			t.touch(touch)
		}
	}
}

// pathAt returns a path in a thread's memory. It is absolute unless its folder is unknown.
func (t *tracer) pathAt(th *thread, folder int, address uint64) string {
	const chunk = 64
	var text []byte
	for len(text) < unix.PathMax {
		more := th.read(address+uint64(len(text)), chunk)
		part, _, whole := bytes.Cut(more, []byte{0})
		if text = append(text, part...); whole {
			break
		} else if len(more) < chunk {
			if address != 0 && t.self != "" && t.link(th, "cwd") == "" && th.isStopped() {
				t.miss("a process kept its memory from being read")
			}
			return ""
		}
	}
	if bytes.HasPrefix(text, []byte("/")) {
		return string(text)
	}
	return against(t.descriptor(th, folder), string(text))
}

// against joins without cleaning, as ".." after a link is not the folder before it.
func against(folder, name string) string {
	if path.IsAbs(name) || !path.IsAbs(folder) {
		return name
	}
	return folder + "/" + name
}

// isPerProcess reports whether a path would lead elsewhere for the probe than for the traced process.
func isPerProcess(name string) bool {
	name = path.Clean(name)
	return controls.Within(name, "/proc") || controls.Within(name, "/dev/fd") || strings.HasPrefix(name, "/dev/std")
}

// resolve follows the links in a path as far as it exists, so that a denied try has a place too.
func resolve(name string, followsLast bool) string {
	const maxLinks = 40
	done, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		done, rest = path.Join(done, rest[0]), rest[1:]
		if len(rest) == 0 && !followsLast || links == maxLinks || isPerProcess(done) {
			continue
		}
		if target, err := os.Readlink(done); err == nil {
			if done = path.Dir(done); path.IsAbs(target) {
				done = "/"
			}
			links, rest = links+1, append(strings.Split(target, "/"), rest...)
		} else if !errors.Is(err, unix.EINVAL) {
			return path.Join(done, strings.Join(rest, "/"))
		}
	}
	return done
}

// isStopped is false for a thread that has been killed, of which nothing more can be read.
func (th *thread) isStopped() bool {
	_, err := unix.PtraceGetEventMsg(th.id)
	return !errors.Is(err, unix.ESRCH)
}
