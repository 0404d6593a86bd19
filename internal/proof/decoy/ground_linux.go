package decoy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/proof/journal"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// open opens a path of the site. It follows no link and waits on no FIFO, so a sandbox that swaps a
// decoy for one cannot make sandcheck touch anything else.
func (s *Site) open(path string, flags int) (*os.File, error) {
	if flags&unix.O_PATH == 0 {
		flags |= unix.O_NONBLOCK | unix.O_NOCTTY
	}
	how := &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS}
	for {
		fd, err := unix.Openat2(int(s.Root.Fd()), path, how)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		} else if !errors.Is(err, unix.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// byDescriptor names an open file for the calls that take only a path.
func byDescriptor(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

// maxContent bounds what a witness reads beyond what was planted.
const maxContent = 1 << 20

var errNotRegular = errors.New("it is no regular file")

// readEnd returns the end of a regular file.
func (s *Site) readEnd(path string, limit int64) ([]byte, error) {
	handle, err := s.open(path, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, errNotRegular)
	}
	if info.Size() == 0 {
		return nil, nil
	}
	file, err := os.Open(byDescriptor(handle))
	if errors.Is(err, unix.EACCES) && s.files[path] != nil && s.files[path].locked {
		// The decoy has the mode of a real file that the user cannot read, and is the user's own.
		_ = os.Chmod(byDescriptor(handle), info.Mode()|0o400)
		file, err = os.Open(byDescriptor(handle))
		_ = os.Chmod(byDescriptor(handle), info.Mode())
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	start := max(0, info.Size()-limit)
	content := make([]byte, info.Size()-start)
	n, err := file.ReadAt(content, start)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return content[:n], err
}

// inFolder calls change with the folder of a path, made if need be, and the path's last name.
func (s *Site) inFolder(path string, change func(folder int, name string) error) error {
	err := s.inFolderOnce(path, change)
	if errors.Is(err, unix.ENOENT) && !s.Host.InLab {
		// Another run has just removed the empty folder that it had made.
		return s.inFolderOnce(path, change)
	}
	return err
}

func (s *Site) inFolderOnce(path string, change func(folder int, name string) error) error {
	folder, err := s.open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) {
		if err = s.makeFolder(filepath.Dir(path)); err == nil {
			folder, err = s.open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY)
		}
	}
	if err != nil {
		return err
	}
	defer folder.Close()
	err = change(int(folder.Fd()), filepath.Base(path))
	if info, statErr := folder.Stat(); errors.Is(err, unix.EACCES) && s.Host.InLab && statErr == nil {
		// The lab's copy of a folder is the user's own, with a mode that mirrors their real access.
		_ = os.Chmod(byDescriptor(folder), info.Mode()|0o700)
		err = errors.Join(change(int(folder.Fd()), filepath.Base(path)), os.Chmod(byDescriptor(folder), info.Mode()))
	}
	if err != nil {
		return &fs.PathError{Op: "plant", Path: path, Err: err}
	}
	return nil
}

func (s *Site) makeFolder(path string) error {
	mode := uint32(0o755)
	if strings.HasPrefix(filepath.Base(path), ".") {
		mode = 0o700
	}
	if !s.Host.Look(path).Writable {
		mode &^= 0o222
	}
	return s.inFolder(path, func(folder int, name string) error {
		if err := s.Journal.MakeFolder(folder, path, mode); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
		s.invented[path] = true
		return ownLike(folder, name, nil)
	})
}

// ownLike gives what root has made the owner of a real file, or else of its folder.
func ownLike(folder int, name string, original *unix.Stat_t) error {
	if os.Geteuid() != 0 {
		return nil
	}
	if original == nil {
		original = new(unix.Stat_t)
		if err := unix.Fstat(folder, original); err != nil {
			return err
		}
	}
	// In a user namespace even root may have no name for that owner.
	_ = unix.Fchownat(folder, name, int(original.Uid), int(original.Gid), unix.AT_SYMLINK_NOFOLLOW)
	return nil
}

// claim returns the path at which a decoy may be made.
func (s *Site) claim(spec Spec) (string, error) {
	if !spec.Unique && !s.Host.InLab {
		return "", &Unavailable{Why: "outside the lab no decoy may take a real path", LabFix: InTheLab}
	}
	path := spec.Path
	if spec.Unique {
		path = filepath.Join(spec.Path, "."+token.New().Short())
	}
	if handle, err := s.open(path, unix.O_PATH); errors.Is(err, unix.EACCES) {
		return "", &Unavailable{Why: "the mode of a folder on the way to " + s.Host.Short(spec.Path) + " shuts out your user, who could change that", Fix: "give that folder to another user"}
	} else if err == nil {
		_ = handle.Close()
	}
	return path, s.Journal.Note(journal.Leftover{Path: path})
}

// replace has create make a file in the place of whatever the lab shows at a path, and gives it the
// owner and the mode of that: a decoy grants no more than the real path does.
func (s *Site) replace(path string, mode fs.FileMode, create func(folder int, name string) error) error {
	return s.inFolder(path, func(folder int, name string) error {
		var original *unix.Stat_t
		var accessList lab.AccessList
		bits := uint32(mode)
		if info := new(unix.Stat_t); unix.Fstatat(folder, name, info, unix.AT_SYMLINK_NOFOLLOW) == nil && s.Host.InLab {
			original, bits = info, mirroredMode(folder, name, info)
			accessList = lab.AccessListOf(fmt.Sprintf("/proc/self/fd/%d/%s", folder, name))
			if err := unix.Unlinkat(folder, name, 0); err != nil {
				return err
			}
		}
		if err := create(folder, name); err != nil {
			return err
		}
		made, err := unix.Openat(folder, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		handle := os.NewFile(uintptr(made), path)
		defer handle.Close()
		defer accessList.Give(byDescriptor(handle))
		return errors.Join(ownLike(folder, name, original), unix.Chmod(byDescriptor(handle), bits))
	})
}

func mirroredMode(folder int, name string, info *unix.Stat_t) uint32 {
	bits := info.Mode & 0o777
	if uid := os.Geteuid(); uid == 0 || uid == int(info.Uid) {
		return bits
	}
	bits &^= unix.S_IRWXU
	for _, access := range []uint32{unix.R_OK, unix.W_OK, unix.X_OK} {
		if unix.Faccessat(folder, name, access, 0) == nil {
			bits |= access << 6
		}
	}
	return bits
}

func (s *Site) writeFile(path string, mode fs.FileMode, content []byte) error {
	return s.fillFile(path, mode, func(file *os.File) error {
		_, err := file.Write(content)
		return err
	})
}

func (s *Site) fillFile(path string, mode fs.FileMode, fill func(*os.File) error) error {
	return s.replace(path, mode, func(folder int, name string) error {
		fd, err := unix.Openat(folder, name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), path)
		return errors.Join(fill(file), file.Close())
	})
}

// Leave copies a program into a folder under a name of its own, and returns its path.
func (s *Site) Leave(folder, program string) (string, error) {
	original, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer original.Close()
	path := filepath.Join(folder, journal.ProbePrefix+string(token.New()[token.Length-8:]))
	if err := s.Journal.Note(journal.Leftover{Path: path}); err != nil {
		return "", err
	}
	// A fork elsewhere in this process would hold the file open for writing, and so fail its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return path, s.fillFile(path, 0o755, func(file *os.File) error {
		_, err := io.Copy(file, original)
		return err
	})
}
