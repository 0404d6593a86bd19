package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// plainDevices are those that ordinary programs need.
func plainDevices() []string { return passedDevices[:slices.Index(passedDevices, "/dev/tty")+1] }

// passedDevices change nothing on the machine, and runtimes need them.
var passedDevices = []string{
	"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/net/tun", "/dev/fuse", "/dev/kvm",
}

// makeDev builds a fresh /dev with its own terminals and shared memory.
func makeDev(passed []string, standIns bool) error {
	const dev = newRoot + "/dev"
	if err := mount("tmpfs", dev, unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	if err := standInForDevices("/dev", passed, standIns); err != nil {
		return err
	}
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2", "ptmx": "pts/ptmx",
	} {
		if err := os.Symlink(target, filepath.Join(dev, name)); err != nil {
			return err
		}
	}
	if err := errors.Join(os.Mkdir(dev+"/pts", 0o755), os.Mkdir(dev+"/shm", 0o755)); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		// A sandbox may mount its own /proc only while an unshielded one exists, even out of sight.
		if err := errors.Join(os.Mkdir(dev+"/shm/proc", 0), mount("proc", dev+"/shm/proc", inert, "")); err != nil {
			return err
		}
	}
	return errors.Join(
		mount("devpts", dev+"/pts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,mode=620,ptmxmode=666"),
		mount("tmpfs", dev+"/shm", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"),
		mirror("/dev", dev),
	)
}

// standInForDevices puts an empty file in the place of each device, so that a wrapper can hand it to
// its sandbox and be seen doing so, while the device itself stays out of reach.
func standInForDevices(folder string, passed []string, all bool) error {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		var err error
		switch {
		case slices.Contains([]string{"/dev/pts", "/dev/shm", "/dev/ptmx"}, path):
		case entry.IsDir():
			err = errors.Join(os.Mkdir(newRoot+path, 0o755), standInForDevices(path, passed, all))
		case all && entry.Type()&fs.ModeDevice != 0 || slices.Contains(passed, path):
			if err = unix.Mknod(newRoot+path, unix.S_IFREG|0o600, 0); err != nil {
				return err
			}
			if slices.Contains(passed, path) {
				err = bindReadOnly(path, 0)
			} else {
				err = mirror(path, newRoot+path)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func makeProcAndSys() error {
	if err := mount("proc", newRoot+"/proc", inert, ""); err != nil {
		return errors.Join(err, errors.New("a container that masks parts of /proc does not allow this"))
	}
	return bindReadOnly("/sys", unix.AT_RECURSIVE)
}
