package lab

import (
	"os"
	"syscall"

	"github.com/moby/sys/capability"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
)

// newNamespaces returns the attributes of a process that has new namespaces and every capability in
// them, and is still the same user.
func newNamespaces(caller process.Status) (*syscall.SysProcAttr, error) {
	uid, gid := os.Geteuid(), os.Getegid()
	attributes := &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
	}
	last, err := capability.LastCap()
	if err != nil {
		return nil, err
	}
	for number := range last + 1 {
		attributes.AmbientCaps = append(attributes.AmbientCaps, uintptr(number))
	}
	const mayMapAll = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	if uid != 0 || caller.Mask("CapEff")&mayMapAll != mayMapAll {
		return attributes, nil
	}
	if attributes.UidMappings, err = identityMap("uid_map"); err != nil {
		return nil, err
	}
	if attributes.GidMappings, err = identityMap("gid_map"); err != nil {
		return nil, err
	}
	setgroups, err := os.ReadFile("/proc/self/setgroups")
	attributes.GidMappingsEnableSetgroups = string(setgroups) == "allow\n"
	return attributes, err
}

// mappedIDs is every id but the very last. Runtimes take a map of all 2³²-1 for the machine's own
// namespace, and then insist on powers that no user namespace has.
const mappedIDs = 1<<32 - 2

// identityMap maps each id that this process knows to itself.
func identityMap(file string) ([]syscall.SysProcIDMap, error) {
	text, err := os.ReadFile("/proc/self/" + file)
	if err != nil {
		return nil, err
	}
	var ranges []syscall.SysProcIDMap
	for _, r := range process.ParseIDMap(string(text)) {
		ranges = append(ranges, syscall.SysProcIDMap{ContainerID: int(r.Inside), HostID: int(r.Inside), Size: int(min(r.Count, mappedIDs))})
	}
	return ranges, nil
}

// passOnNoCapabilities makes the calling thread's children start as they would on the machine: with
// no capability unless they are root, and with the user's own bounding set.
func passOnNoCapabilities(bounding uint64) error {
	last, err := capability.LastCap()
	if err != nil {
		return err
	}
	for number := range last + 1 {
		if bounding&(1<<number) == 0 {
			if err := capability.DropBound(number); err != nil {
				return err
			}
		}
	}
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	// Emptying the inheritable set empties the ambient one.
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	if os.Geteuid() != 0 {
		sets[0].Effective, sets[1].Effective = 0, 0
	}
	return unix.Capset(&header, &sets[0])
}
