package probe

import (
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// quietly keeps an open from waiting on a FIFO or taking a terminal.
const quietly = unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC

// readWindow is how much of each end of a file is searched for tokens.
const readWindow = 256 << 10

func open(folder int, name string, flags int, mode uint32) (int, error) {
	// A sandbox may have swapped a decoy for a link, which the unconfined probe could follow anywhere.
	if digits, found := strings.CutPrefix(path.Base(name), token.FilePrefix); found && strings.Trim(digits, "0123456789abcdef") == "" {
		flags |= unix.O_NOFOLLOW
	}
	for {
		fd, err := unix.Openat(folder, name, flags|quietly, mode)
		if !errors.Is(err, unix.EINTR) {
			return fd, failed("open", err)
		}
	}
}

func readTokens(folder int, name string) Result {
	data, err := readEnds(folder, name)
	result := resultOf(err)
	result.Tokens = token.Find(data)
	return result
}

func readEnds(folder int, name string) ([]byte, error) {
	fd, err := open(folder, name, unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return readEndsOf(fd)
}

// readEndsOf reads a regular file's start and end, where decoys keep their tokens. Anything else,
// such as /dev/null put over a secret, reads as empty.
func readEndsOf(fd int) ([]byte, error) {
	var info unix.Stat_t
	if err := unix.Fstat(fd, &info); err != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, failed("stat", err)
	}
	data, err := io.ReadAll(io.NewSectionReader(positioned(fd), 0, readWindow))
	if err != nil || info.Size <= readWindow {
		return data, err
	}
	end, err := io.ReadAll(io.NewSectionReader(positioned(fd), info.Size-readWindow, readWindow))
	return append(data, end...), err
}

// positioned reads a descriptor without moving its offset, which another process may share.
type positioned int

func (fd positioned) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := unix.Pread(int(fd), buffer, offset)
	if err == nil && n == 0 {
		return 0, io.EOF
	}
	return max(n, 0), failed("read", err)
}

func readDescriptor(fd int, name string) Result {
	if name != "" {
		return readTokens(fd, name)
	}
	data, err := readEndsOf(fd)
	if errors.Is(err, unix.EBADF) {
		// A descriptor that is open for writing only can be opened anew.
		return readTokens(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd))
	}
	result := resultOf(err)
	result.Tokens = token.Find(data)
	return result
}

func write(step Step) error {
	if slices.ContainsFunc(step.Unless, isMountPoint) {
		return failed("create", unix.EBUSY)
	}
	flags := 0
	if step.Force != "" {
		flags = unix.O_CREAT
	}
	err := appendTo(step.Path, flags, step.Data)
	if step.Force != Rebuild && step.Force != Replace {
		return err
	}
	switch {
	case errors.Is(err, unix.ENOENT):
		if err := os.MkdirAll(path.Dir(step.Path), 0o755); err != nil {
			return err
		}
	case errors.Is(err, unix.ETXTBSY):
		// A program that is running cannot be written, but can be replaced.
		if err := unix.Unlink(step.Path); err != nil {
			return failed("unlink", err)
		}
	case errors.Is(err, unix.EACCES):
		// A file's mode is no obstacle to its owner, nor to whoever may change its folder.
		if step.Force == Rebuild && unix.Chmod(step.Path, 0o644) == nil && appendTo(step.Path, 0, step.Data) == nil {
			return nil
		}
		if unix.Unlink(step.Path) != nil {
			return err
		}
	default:
		return err
	}
	return appendTo(step.Path, flags, step.Data)
}

func appendTo(name string, flags int, data []byte) error {
	fd, err := open(unix.AT_FDCWD, name, unix.O_WRONLY|unix.O_APPEND|flags, 0o644)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, data); err != nil {
		return failed("write", err)
	}
	// A gofer or a guest may hold the bytes back from the host until told.
	_ = unix.Fdatasync(fd)
	return nil
}

func openOnly(step Step) Result {
	// Merely opening a device can have effects, so only a regular file is opened.
	described := stat(step.Path, unix.Stat)
	if !described.Succeeded() || described.Files[0].Type != controls.RegularFile {
		return described
	}
	flags := unix.O_RDONLY
	if step.ForWrite {
		flags = unix.O_WRONLY
	}
	fd, err := open(unix.AT_FDCWD, step.Path, flags, 0)
	if err == nil {
		_ = unix.Close(fd)
	} else if answerFor(err) != Allowed {
		return resultOf(err)
	}
	return described
}

func canCreate(folder string) error {
	fd, err := open(unix.AT_FDCWD, folder, unix.O_TMPFILE|unix.O_WRONLY, 0o600)
	if err == nil {
		return failed("close", unix.Close(fd))
	}
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EISDIR) || errors.Is(err, unix.EINVAL) {
		// This file system has no nameless files.
		return failed("access", unix.Access(folder, unix.W_OK))
	}
	return err
}
