package testbed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// user is an entry of the throwaway host's /etc/passwd.
type user struct {
	name, home string
	uid, gid   int
	groups     []int
}

const (
	ordinaryID = 4100
	extraGroup = 4200
)

func rootUser() user { return user{name: "root", home: "/root"} }

// ordinaryUser is the real user, unless that is root. A user namespace cannot map another group.
func ordinaryUser() user {
	u := user{name: "tester", home: "/home/tester", uid: os.Geteuid(), gid: os.Getegid()}
	if u.uid == 0 {
		u.uid, u.gid, u.groups = ordinaryID, ordinaryID, []int{extraGroup}
	}
	return u
}

// selfUser is the user of the test process.
func selfUser() user {
	if os.Geteuid() == 0 {
		return rootUser()
	}
	return ordinaryUser()
}

func etcFiles() map[string]string {
	u := ordinaryUser()
	return map[string]string{
		"resolv.conf": "nameserver " + HostAddr + "\n",
		"hosts":       "127.0.0.1 localhost\n::1 localhost\n" + HostAddr + " " + hostName + "\n",
		"passwd": "root:x:0:0::/root:/bin/sh\n" +
			fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", u.name, u.uid, u.gid, u.home) +
			"sshd:x:101:65534::/run/sshd:/bin/false\n" +
			"nobody:x:65534:65534::/nonexistent:/bin/false\n",
		"group": fmt.Sprintf("root:x:0:\n%s:x:%d:\nextra:x:%d:%[1]s\nnogroup:x:65534:\n", u.name, u.gid, extraGroup),
		// sshd refuses a locked account, and the real root's may be.
		"shadow": "root:*:::::::\n" + u.name + ":*:::::::\n",
	}
}

// replaceEtc gives the host its own names and users, and keeps writes from the real /etc.
func replaceEtc() error {
	const staging = hostFolder + "/etc"
	upper, work := staging+"/upper", staging+"/work"
	if err := os.Mkdir(staging, 0o755); err != nil {
		return err
	}
	if err := mount("tmpfs", staging, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	err := errors.Join(os.Mkdir(upper, 0o755), os.Mkdir(work, 0o755))
	for name, content := range etcFiles() {
		err = errors.Join(err, os.WriteFile(filepath.Join(upper, name), []byte(content), 0o644))
	}
	if err := errors.Join(err, os.Chmod(upper+"/shadow", 0o600)); err != nil {
		return err
	}
	if overlayEtc(upper, work) != nil {
		err = bindIntoEtc(upper)
	}
	return errors.Join(err, unix.Unmount(staging, unix.MNT_DETACH), os.Remove(staging))
}

func overlayEtc(upper, work string) error {
	var etc unix.Statfs_t
	if err := unix.Statfs("/etc", &etc); err != nil {
		return err
	}
	if etc.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return errors.New("the kernel's second overlay level must be left for the lab")
	}
	var flags uintptr
	if os.Geteuid() != 0 {
		flags = unix.MS_RDONLY // The overlay's top belongs to the user, unlike the real /etc.
	}
	return mount("overlay", "/etc", "overlay", flags, "lowerdir=/etc,upperdir="+upper+",workdir="+work)
}

// bindIntoEtc serves in a container, where /etc is an overlay already or has mounts below it.
func bindIntoEtc(files string) error {
	if err := mount("/etc", "/etc", "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/etc", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("make /etc read-only: %w", err)
	}
	for name := range etcFiles() {
		if err := mount(filepath.Join(files, name), filepath.Join("/etc", name), "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	return nil
}
