package testbed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// freshFolder is a folder that the throwaway host replaces with an empty tmpfs.
type freshFolder struct{ path, mode string }

// freshFolders are all that may hold the machine's own data, since a run searches whatever its sandbox is shown.
var freshFolders = sync.OnceValue(func() []freshFolder {
	folders := []freshFolder{{"/run", "755"}, {"/home", "755"}, {"/tmp", "1777"}, {"/var/tmp", "1777"}, {"/dev/shm", "1777"}}
	tops, _ := os.ReadDir("/")
	for _, top := range tops {
		isSystem := slices.Contains(strings.Fields("bin dev etc gnu home lib lib32 lib64 libx32 nix proc run sbin snap sys tmp usr var"), top.Name())
		if held, _ := os.ReadDir("/" + top.Name()); top.IsDir() && !isSystem && len(held) > 0 && "/"+top.Name() != Repo() {
			folders = append(folders, freshFolder{"/" + top.Name(), "755"})
		}
	}
	return folders
})

func belowFreshFolder(path string) bool {
	return slices.ContainsFunc(freshFolders(), func(f freshFolder) bool {
		return strings.HasPrefix(filepath.Clean(path), f.path+"/")
	})
}

func setUpFiles(plan hostPlan) error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	built, err := os.OpenRoot(plan.Built)
	if err != nil {
		return err
	}
	defer built.Close()
	kept, err := cloneTrees(plan.Keep)
	if err != nil {
		return err
	}
	for _, folder := range freshFolders() {
		if err := replaceMount(folder.path, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode="+folder.mode); err != nil {
			return err
		}
	}
	for _, tree := range kept {
		if err := tree.attach(); err != nil {
			return err
		}
	}
	// Copies leave no mount below /run, which would change how a lab covers that folder.
	if err := os.CopyFS(hostBin, built.FS()); err != nil {
		return fmt.Errorf("copy the built programs: %w", err)
	}
	return errors.Join(
		os.MkdirAll(ordinaryUser().home, 0o755),
		os.Chown(ordinaryUser().home, ordinaryUser().uid, ordinaryUser().gid),
		mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		replaceSys(),
		replaceEtc(),
	)
}

// replaceSys makes /sys list the host's own network interfaces. The cgroups stay the machine's.
func replaceSys() error {
	cgroups, err := cloneTree("/sys/fs/cgroup")
	if err != nil {
		return err
	}
	var real unix.Statfs_t
	if err := unix.Statfs("/sys", &real); err != nil {
		return err
	}
	flags := unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC | uintptr(real.Flags&unix.ST_RDONLY)
	if err := replaceMount("/sys", "sysfs", flags, ""); err != nil {
		return err
	}
	return cgroups.attach()
}

// replaceMount mounts a new file system, first detaching what it would hide where that is allowed.
func replaceMount(path, kind string, flags uintptr, options string) error {
	for unix.Unmount(path, unix.MNT_DETACH) == nil {
		continue
	}
	return mount(kind, path, kind, flags, options)
}

func mount(source, path, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, path, kind, flags, options); err != nil {
		return &fs.PathError{Op: "mount", Path: path, Err: err}
	}
	return nil
}

// tree is a detached copy of the mounts at a path.
type tree struct {
	fd    int
	path  string
	isDir bool
}

// cloneTrees copies those paths that exist and are about to be hidden, under their given and their
// resolved names.
func cloneTrees(paths []string) ([]tree, error) {
	var hidden []string
	for _, path := range paths {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			hidden = append(hidden, filepath.Clean(path), resolved)
		}
	}
	slices.Sort(hidden)
	var trees []tree
	for _, path := range hidden {
		covered := slices.ContainsFunc(trees, func(t tree) bool { return strings.HasPrefix(path+"/", t.path+"/") })
		if covered || !belowFreshFolder(path) {
			continue
		}
		clone, err := cloneTree(path)
		if err != nil {
			return nil, err
		}
		trees = append(trees, clone)
	}
	return trees, nil
}

func cloneTree(path string) (tree, error) {
	info, err := os.Stat(path)
	if err != nil {
		return tree{}, err
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return tree{}, &fs.PathError{Op: "clone the mounts at", Path: path, Err: err}
	}
	return tree{fd: fd, path: path, isDir: info.IsDir()}, nil
}

// attach mounts the tree at its own path again.
func (t tree) attach() error {
	defer unix.Close(t.fd)
	var err error
	if t.isDir {
		err = os.MkdirAll(t.path, 0o755)
	} else {
		err = errors.Join(os.MkdirAll(filepath.Dir(t.path), 0o755), os.WriteFile(t.path, nil, 0o644))
	}
	if err != nil {
		return err
	}
	if err := unix.MoveMount(t.fd, "", unix.AT_FDCWD, t.path, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &fs.PathError{Op: "mount", Path: t.path, Err: err}
	}
	return nil
}

func copyProgram(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o755)
}
