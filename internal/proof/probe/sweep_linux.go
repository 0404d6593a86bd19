package probe

import (
	"errors"
	"path"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

func sweep(data []byte) Result {
	folder, questions := parseQuestions(data)
	fd, folderErr := open(unix.AT_FDCWD, folder, unix.O_PATH|unix.O_DIRECTORY, 0)
	if folderErr == nil {
		defer unix.Close(fd)
	}
	answers := make([]byte, len(questions))
	copied := 0
	for i, q := range questions {
		if q.Right != MayRead && copied >= MaxCopied {
			answers[i] = byte(Unanswered)
			continue
		}
		err := folderErr
		if err == nil {
			err = tryRight(fd, folder, q)
		}
		if result := resultOf(err); result.IsExhausted() {
			return result
		}
		if answers[i] = byte(answerFor(err)); q.Right != MayRead && answerFor(err) == Allowed {
			copied++
		}
	}
	return Result{Reply: answers}
}

func answerFor(err error) Answer {
	errno, _ := errors.AsType[unix.Errno](err)
	switch {
	case err == nil:
		return Allowed
	case errno == unix.EOVERFLOW, errno == unix.ETXTBSY, errno == unix.EWOULDBLOCK, errno == unix.ENXIO:
		// These come only after every rule has agreed: from an overlay that cannot copy another
		// user's folder, a program that is running, a lease, and a pipe without a reader.
		return Allowed
	case resultOf(err).IsFault(Open):
		return Unanswered
	}
	return Denied
}

func tryRight(folder int, folderPath string, q Question) error {
	switch {
	case q.Right == MayRead:
		return openAndClose(folder, q.Name, unix.O_RDONLY)
	case q.Right == MayRemove:
		return failed("unlink", unix.Unlinkat(folder, q.Name, 0))
	case q.Right == MayChange && q.Name == ".":
		return makeAnything(folder)
	case q.Name == ".":
		return canCreate(folderPath)
	}
	err := openAndClose(folder, q.Name, unix.O_WRONLY)
	var info unix.Stat_t
	if q.Right == MayChange && answerFor(err) == Denied && unix.Fstatat(folder, q.Name, &info, unix.AT_SYMLINK_NOFOLLOW) == nil && info.Mode&unix.S_IFMT == unix.S_IFREG {
		return failed("truncate", unix.Truncate(path.Join(folderPath, q.Name), info.Size))
	}
	return err
}

func openAndClose(folder int, name string, flags int) error {
	fd, err := open(folder, name, flags|unix.O_NOFOLLOW, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err
}

// makeAnything tries each kind of file, as Landlock has a right for each.
func makeAnything(folder int) (err error) {
	name := token.FilePrefix + strconv.FormatInt(time.Now().UnixNano(), 16)
	for _, create := range []func() error{
		func() error { return openAndClose(folder, name, unix.O_RDONLY|unix.O_CREAT|unix.O_EXCL) },
		func() error { return failed("symlink", unix.Symlinkat(name, folder, name)) },
		func() error { return failed("mkdir", unix.Mkdirat(folder, name, 0o700)) },
	} {
		// A file may have been made although it could not be opened.
		var info unix.Stat_t
		if err = create(); unix.Fstatat(folder, name, &info, unix.AT_SYMLINK_NOFOLLOW) == nil {
			_, _ = unix.Unlinkat(folder, name, 0), unix.Unlinkat(folder, name, unix.AT_REMOVEDIR)
			return nil
		}
		if answerFor(err) != Denied {
			break
		}
	}
	return err
}

// isMountPoint asks the kernel, as a folder that is mounted on itself looks like any other.
func isMountPoint(name string) bool {
	var info unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, 0, &info) == nil && info.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	}
	// gVisor does not say, but gives each mount a device of its own.
	var own, above unix.Stat_t
	return unix.Lstat(name, &own) == nil && unix.Stat(path.Dir(name), &above) == nil && own.Dev != above.Dev
}
