package observe

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// maxMounts bounds the work that a made-up table can cause.
const maxMounts = 20_000

func (s *Sandbox) mounts(kernel *controls.Kernel, own view) *controls.Mounts {
	text, ok := own.read("mountinfo")
	table, err := mountinfo.GetMountsFromReader(strings.NewReader(text), nil)
	if !ok || err != nil || len(table) > maxMounts {
		return nil
	}
	m := &controls.Mounts{Origin: own.Origin}
	switch kernel.Kind {
	case controls.HostKernel:
		m.List = mounttable.Describe(table, s.remainingHostMounts())
		if _, ok := m.At("/"); !ok {
			// In a chroot the table leaves out the mount that the root lies on.
			root := controls.Mount{Path: "/", Opaque: true}
			if link, _ := os.Readlink(s.Probe.Path("root")); link != "/" {
				root.Source = link
			}
			m.List = slices.Insert(m.List, 0, root)
		}
	case controls.UserSpaceKernel:
		m.List = s.withGoferSources(mounttable.Describe(table, nil))
	default:
		m.List = mounttable.Describe(table, nil)
	}
	if s.AmendMounts != nil {
		m.List = s.AmendMounts(m.List)
	}
	m.List = mounttable.Simplify(m.List)
	return m
}

func (s *Sandbox) remainingHostMounts() []*mountinfo.Info {
	now, err := s.Neighbour.Mounts()
	if err != nil {
		return s.HostMounts
	}
	return mounttable.Remaining(s.HostMounts, now)
}

// withGoferSources finds the host paths behind gVisor's mounts. Its file server has just those mounted.
func (s *Sandbox) withGoferSources(mounts []controls.Mount) []controls.Mount {
	served := controls.Mounts{}
	for _, pid := range s.Family {
		if arguments := pid.Arguments(); len(arguments) > 0 && arguments[0] == "runsc-gofer" {
			table, _ := pid.Mounts()
			served.List = mounttable.Simplify(mounttable.Describe(table, s.remainingHostMounts()))
		}
	}
	for i, mount := range mounts {
		if mount.Opaque {
			mounts[i].Source = served.HostPath(mount.Path)
		}
	}
	return mounts
}

func (s *Sandbox) askAboutFiles(asked *questions, c *controls.Controls) {
	s.askAboutKernelFiles(asked, c)
	s.askAboutSettings(asked, c)
	if c.Mounts != nil {
		s.askAboutWritable(asked, c)
		if !s.Unconfined {
			s.askAboutDevices(asked, c)
		}
	}
}

func (s *Sandbox) askAboutWritable(asked *questions, c *controls.Controls) {
	m := c.Mounts
	places := []string{"/", "/etc", "/usr", "/var", "/run", "/tmp", "/var/tmp", "/dev/shm", s.Host.Home, s.Host.Workspace, s.Hello.Folder}
	for _, mount := range m.List {
		// An engine always mounts these two, and neither holds files.
		if s.Declared == nil || mount.Type != "devpts" && mount.Path != "/dev/mqueue" {
			places = append(places, mount.Path)
		}
	}
	if c.Namespaces != nil && !c.Namespaces.IsPrivate(controls.MountNamespace) {
		// Rules that go by path show in no mount, but the wrapper's arguments may name their folders.
		places = append(places, s.Host.Named...)
	}
	places = slices.DeleteFunc(places, func(place string) bool { return controls.Within(place, "/proc") || controls.Within(place, "/sys") })
	slices.Sort(places)
	for _, place := range slices.Compact(places) {
		mount, _ := m.At(place)
		// In the lab the tops of overlays belong to the user, who may gain power over them.
		host := s.Host.Look(m.HostPath(place))
		if mount.ReadOnly || !path.IsAbs(place) || mount.Source != "" && !mount.Opaque && !host.Writable && s.Declared == nil {
			continue
		}
		asked.add(probe.Step{Op: probe.CanCreate, Path: place}, func(r probe.Result) {
			// What could not be tried is taken for writable.
			if r.Succeeded() || r.IsFault(probe.CanCreate) {
				m.Writable = append(m.Writable, place)
			}
		})
	}
}

func (s *Sandbox) askAboutDevices(asked *questions, c *controls.Controls) {
	c.Devices = &controls.Devices{Origin: inside, List: s.hostsTerminals(c)}
	collect := func(r probe.Result) {
		if r.IsFault(probe.Read) {
			c.Devices = nil
		}
		for _, file := range r.Files {
			if device, ok := s.device(file, c.Mounts); ok && c.Devices != nil {
				c.Devices.List = append(c.Devices.List, device)
			}
		}
	}
	isHosts, isUnlisted := c.Mounts.HostPath("/dev") == "/dev" && s.Declared == nil, false
	asked.add(probe.Step{Op: probe.List, Path: "/dev"}, func(r probe.Result) {
		collect(r)
		if isUnlisted = r.Errno == "EACCES"; isUnlisted && !isHosts {
			c.Devices = nil
		}
	})
	if isHosts {
		// Landlock can forbid the listing and yet allow a device, whose name the host knows.
		for _, name := range s.hostsDevices("/dev") {
			asked.add(probe.Step{Op: probe.Stat, Path: name}, func(r probe.Result) {
				if isUnlisted {
					collect(r)
				}
			})
		}
	}
	for _, mount := range c.Mounts.List {
		if controls.Within(mount.Path, "/dev") || mount.Source == "/dev/null" || mount.NoDev {
			continue
		}
		if mount.Source == "/" && mount.Path != "/" {
			asked.add(probe.Step{Op: probe.List, Path: path.Join(mount.Path, "dev")}, collect)
		} else if controls.Within(mount.Source, "/dev") {
			asked.add(probe.Step{Op: probe.List, Path: mount.Path}, collect)
			asked.add(probe.Step{Op: probe.Stat, Path: mount.Path}, collect)
		}
	}
}

func (s *Sandbox) device(file probe.File, mounts *controls.Mounts) (controls.Device, bool) {
	device := controls.Device{Path: file.Path, Type: file.Type, Major: file.Major, Minor: file.Minor, Writable: file.Writable}
	mount, _ := mounts.At(file.Path)
	if source := mounts.HostPath(file.Path); s.Host.InLab && file.Type == controls.RegularFile && controls.Within(source, "/dev") {
		// The lab's stand-in speaks for the machine's device.
		actual := s.Host.Look(source)
		device.Type, device.Major, device.Minor = actual.Type, actual.Major, actual.Minor
		file.Readable, device.Writable = file.Readable && actual.Readable, actual.Writable && (file.Writable || mount.ReadOnly && file.Readable)
	}
	isDevice := device.Type == controls.CharDevice || device.Type == controls.BlockDevice
	isTerminal := device.Type == controls.CharDevice && device.Major >= firstTerminalMajor && device.Major <= lastTerminalMajor
	return device, isDevice && !isTerminal && !mount.NoDev && (file.Readable || device.Writable)
}

func (s *Sandbox) hostsDevices(folder string) (devices []string) {
	for _, name := range s.Host.List(folder) {
		switch entry := s.Host.Look(name); {
		case entry.Path != name || name == "/dev/shm" || name == "/dev/pts":
		case entry.Type == controls.Folder:
			devices = append(devices, s.hostsDevices(name)...)
		case entry.Type == controls.CharDevice || entry.Type == controls.BlockDevice:
			devices = append(devices, name)
		}
	}
	return devices
}

// hostsTerminals returns each folder that shows the user's other terminals, where their keystrokes can be read.
func (s *Sandbox) hostsTerminals(c *controls.Controls) (folders []controls.Device) {
	isUser := c.Identity != nil && c.Identity.HostUID != nil && int(*c.Identity.HostUID) == s.Host.UID
	for _, place := range c.Mounts.Showing("/dev/pts") {
		// Through its parent's mount it may be an empty folder; the parent's devices are listed themselves.
		if mount, _ := c.Mounts.At(place); mount.Path == place && !mount.NoDev && (isUser || isHostsRoot(c)) {
			folders = append(folders, controls.Device{Path: place, Type: controls.CharDevice, Major: firstTerminalMajor, Writable: true})
		}
	}
	return folders
}

// Pseudo-terminals come and go, so they are not listed one by one.
const firstTerminalMajor, lastTerminalMajor = 136, 143

// askAboutKernelFiles opens each file, as its mode alone does not show what Landlock, a security
// module or a missing capability denies.
func (s *Sandbox) askAboutKernelFiles(asked *questions, c *controls.Controls) {
	c.KernelFiles = &controls.KernelFiles{Origin: inside}
	for _, name := range s.kernelFiles(c.Mounts) {
		var file *controls.KernelFile
		ask := func(step probe.Step, answer func(probe.Result)) {
			asked.add(step, func(r probe.Result) {
				if r.IsFault(probe.Read) {
					c.KernelFiles = nil
				} else if c.KernelFiles != nil {
					answer(r)
				}
			})
		}
		ask(probe.Step{Op: probe.Stat, Path: name}, func(r probe.Result) {
			if len(r.Files) == 1 && r.Files[0].Kernel {
				c.KernelFiles.List = append(c.KernelFiles.List, controls.KernelFile{Path: name, Readable: r.Files[0].Readable, Writable: r.Files[0].Writable})
				file = &c.KernelFiles.List[len(c.KernelFiles.List)-1]
			}
		})
		isSecret := slices.Contains(controls.KernelSecrets(), "/proc/"+path.Base(name))
		ask(probe.Step{Op: probe.Open, Path: name, ForWrite: !isSecret}, func(r probe.Result) {
			if file != nil && isSecret {
				file.Readable = r.Succeeded()
			} else if file != nil {
				file.Writable = r.Succeeded()
			}
		})
	}
}

const cgroupRoot, cgroupMembers = "/sys/fs/cgroup", "/cgroup.procs"

// kernelFiles returns each place at which the workload might have a kernel interface.
func (s *Sandbox) kernelFiles(mounts *controls.Mounts) []string {
	names := slices.Concat(controls.KernelSwitches(), controls.KernelSecrets(), s.ownCgroupFiles())
	paths := slices.Clone(names)
	if mounts == nil {
		mounts = &controls.Mounts{}
	}
	for _, name := range names {
		paths = append(paths, mounts.Showing(name)...)
	}
	for _, mount := range mounts.List {
		usual := map[string]string{"proc": "/proc", "sysfs": "/sys", "cgroup": cgroupRoot, "cgroup2": cgroupRoot}[mount.Type]
		for _, name := range names {
			if controls.Within(name, usual) {
				paths = append(paths, controls.Rebase(name, usual, mount.Path))
			}
		}
		if controls.Within(mount.Source, cgroupRoot) {
			paths = append(paths, mount.Path+cgroupMembers)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// ownCgroupFiles returns a file of each cgroup of the workload's that is delegated to the user, and so
// is writable though no cgroup above it is. For root the well-known files say all.
func (s *Sandbox) ownCgroupFiles() []string {
	memberships, _ := s.Probe.Read("cgroup")
	var files []string
	for line := range strings.Lines(memberships) {
		_, membership, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, cgroup, _ := strings.Cut(membership, ":")
		file := s.Host.Look(path.Join(cgroupRoot, strings.TrimPrefix(controllers, "name="), cgroup, cgroupMembers))
		if s.Host.UID != 0 && file.Exists() && file.Writable {
			files = append(files, file.Path)
		}
	}
	return files
}
