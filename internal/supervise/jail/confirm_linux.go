package jail

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
)

// confirm looks at each hidden and guarded path as the workload will find it. The lab has already
// confirmed its namespaces, links and mounts.
func (c *Jail) confirm() error {
	l := c.layout
	errs := []error{c.confirmWorkspace(), c.confirmNoPrivilege(), c.lab.ConfirmRoute()}
	for _, path := range slices.Concat(l.hold.LeftOut, l.hold.Masked) {
		errs = append(errs, c.confirmHidden(path))
	}
	for path, g := range l.guards {
		errs = append(errs, c.confirmGuard(path, g))
	}
	return errors.Join(errs...)
}

// sight is what the kernel says of a path in the jail.
type sight struct {
	file   unix.Statx_t
	system unix.Statfs_t
}

func (c *Jail) inside(path string) string { return c.Reaper().Path("root") + path }

func (c *Jail) look(path string) (s sight, err error) {
	fd, err := unix.Open(c.inside(path), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return s, fmt.Errorf("look at %s: %w", path, err)
	}
	defer unix.Close(fd)
	return s, errors.Join(unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS, &s.file), unix.Fstatfs(fd, &s.system))
}

func (c *Jail) confirmWorkspace() error {
	outside, _ := os.Stat(c.Workspace)
	if inside, err := os.Stat(c.inside(c.Workspace)); err != nil || !os.SameFile(inside, outside) {
		return fmt.Errorf("%s is not the real workspace", c.Workspace)
	}
	return nil
}

// confirmNoPrivilege finds the reaper's thread that starts processes.
func (c *Jail) confirmNoPrivilege() error {
	threads, _ := os.ReadDir(c.Reaper().Path("task"))
	for _, thread := range threads {
		text, _ := c.Reaper().Read("task/" + thread.Name() + "/status")
		s := process.Status(text)
		if s.Field("NoNewPrivs") == "1" && s.Field("Seccomp") == "2" && s.Mask("CapBnd")|s.Mask("CapInh")|s.Mask("CapAmb") == 0 {
			return nil
		}
	}
	return errors.New("the workload would have privileges")
}

func (c *Jail) confirmHidden(path string) error {
	s, err := c.look(path)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EACCES) {
		return nil
	} else if err != nil {
		return err
	}
	var original unix.Stat_t
	isOriginal := unix.Lstat(path, &original) == nil && original.Dev == unix.Mkdev(s.file.Dev_major, s.file.Dev_minor)
	isFolder := s.file.Mode&unix.S_IFMT == unix.S_IFDIR
	if isOriginal || s.system.Type != unix.TMPFS_MAGIC || !isFolder && s.file.Size > 0 {
		return fmt.Errorf("%s is not hidden", path)
	}
	entries, _ := os.ReadDir(c.inside(path))
	for _, entry := range entries {
		below := filepath.Join(path, entry.Name())
		if !c.layout.view.LeadsOn(below) {
			return fmt.Errorf("%s is not hidden", below)
		}
		if c.layout.view.Hides(below) {
			if err := c.confirmHidden(below); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Jail) confirmGuard(path string, g guard) error {
	s, err := c.look(path)
	switch {
	case err != nil:
		return err
	case s.file.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0:
		return fmt.Errorf("%s could be replaced", path)
	case g == readOnly && s.system.Flags&unix.ST_RDONLY == 0:
		return fmt.Errorf("%s is writable", path)
	}
	return nil
}

// lostGuard returns a protected or hidden path of the workspace that is no longer a mount point.
func (c *Jail) lostGuard() string {
	table, err := c.Reaper().Mounts()
	if err != nil {
		return ""
	}
	mounted := map[string]bool{}
	for _, m := range table {
		mounted[m.Mountpoint] = true
	}
	for path, g := range c.layout.guards {
		if g != pinned && c.layout.inWorkspace(path) && !c.layout.sockets[path] && !mounted[path] {
			return path
		}
	}
	return ""
}
