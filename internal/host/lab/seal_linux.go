package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
)

// seal is what the kernel says of a lab, read from outside it.
type seal struct {
	machineMounts, labMounts []*mountinfo.Info
	// typeOf tells the type of a file in the lab.
	typeOf func(path string) (fs.FileMode, error)
	// sharedNamespaces are those that the lab has in common with the machine.
	sharedNamespaces    []string
	nearLinks, farLinks []string
	asRoot              bool
	// workspace is the one folder that may be the machine's own, or is empty.
	workspace string
}

func (l *Lab) confirmSeal() error {
	self, inner, outer := process.PID(os.Getpid()), l.Reaper.PID, process.PID(l.builder.Pid)
	s := seal{asRoot: os.Geteuid() == 0, typeOf: func(path string) (fs.FileMode, error) {
		info, err := os.Lstat(inner.Path("root") + path)
		if err != nil {
			return 0, err
		}
		return info.Mode().Type(), nil
	}}
	if l.hold != nil {
		s.workspace = l.hold.workspace()
	}
	var errs [4]error
	s.machineMounts, errs[0] = self.Mounts()
	s.labMounts, errs[1] = inner.Mounts()
	s.nearLinks, errs[2] = links(inner)
	s.farLinks, errs[3] = links(outer)
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc"} {
		machine, _ := os.Readlink(self.Path("ns/" + kind))
		if lab, err := os.Readlink(inner.Path("ns/" + kind)); err != nil || lab == machine {
			s.sharedNamespaces = append(s.sharedNamespaces, kind)
		}
	}
	if err := errors.Join(errors.Join(errs[:]...), s.confirm()); err != nil {
		return fmt.Errorf("the lab's seal is not whole, so nothing was run: %w", err)
	}
	return nil
}

func links(pid process.PID) ([]string, error) {
	table, err := pid.Read("net/dev")
	return procnet.Interfaces(table), err
}

// confirm checks that nothing of the machine is writable, that no live socket passes and that no
// route leads out. A route needs a link, and the only links are the two ends of the lab's veth.
func (s seal) confirm() error {
	if len(s.sharedNamespaces) > 0 {
		return fmt.Errorf("it shares the machine's %s namespace", s.sharedNamespaces[0])
	}
	if !slices.Equal(s.nearLinks, []string{nearLink}) || !slices.Equal(s.farLinks, []string{farLink}) {
		return fmt.Errorf("its links are %q and %q", s.nearLinks, s.farLinks)
	}
	ofMachine := map[[2]int]bool{}
	for _, m := range s.machineMounts {
		ofMachine[[2]int{m.Major, m.Minor}] = true
	}
	shielded := false
	for _, m := range s.labMounts {
		shielded = shielded || m.Mountpoint == "/proc/sys" && mounttable.IsReadOnly(m)
		own := slices.Contains([]string{"tmpfs", "proc", "devpts"}, m.FSType) ||
			m.FSType == "overlay" && strings.Contains(m.VFSOptions, "upperdir="+staging+"/")
		if own && !ofMachine[[2]int{m.Major, m.Minor}] || controls.Within(m.Mountpoint, s.workspace) {
			continue
		}
		if !mounttable.IsReadOnly(m) {
			return fmt.Errorf("%s is the machine's, and writable", m.Mountpoint)
		}
		if controls.Within(m.Mountpoint, "/sys") {
			continue
		}
		// Read-only does not stop a connection, or a write to a FIFO or a device.
		kind, err := s.typeOf(m.Mountpoint)
		if err != nil || kind != 0 && (kind&fs.ModeCharDevice == 0 || !slices.Contains(passedDevices, m.Mountpoint)) {
			return fmt.Errorf("%s is the machine's, and no plain file", m.Mountpoint)
		}
	}
	if s.asRoot && !shielded {
		return errors.New("root could change the kernel's settings")
	}
	return nil
}

// ConfirmRoute checks that the lab still has its route to the far network. Without it every attempt
// would fail, while the witnesses and the baseline, which has a lab of its own, noticed nothing.
func (l *Lab) ConfirmRoute() error {
	routes, err := l.Reaper.PID.Read("net/route")
	if err != nil || !slices.Contains(procnet.Gateways(routes), HostAddress().Next()) {
		return errors.New("the lab's link was taken down, or its route removed")
	}
	return nil
}
