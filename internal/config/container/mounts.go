package container

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/mount"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

func hostPath(folder, name string) string {
	if name = manifest.HostPath(name); path.IsAbs(name) {
		return name
	}
	return path.Join(folder, name)
}

// splitBind reads SOURCE:TARGET:OPTIONS, where the source may start with a drive.
func splitBind(bind string) (source, target string, options []string) {
	parts := strings.Split(bind, ":")
	if len(parts) > 2 && len(parts[0]) == 1 && parts[0] != "." && parts[0] != "/" && strings.HasPrefix(parts[2], "/") {
		parts = append([]string{manifest.HostPath(parts[0] + ":" + parts[1])}, parts[2:]...)
	}
	if len(parts) == 1 {
		return "", parts[0], nil
	}
	return parts[0], parts[1], strings.Split(strings.Join(parts[2:], ","), ",")
}

func (d *Definition) addVolume(value, folder string) (string, error) {
	source, target, options := splitBind(value)
	if !path.IsAbs(target) && source != "" {
		return "", fmt.Errorf("%q has no absolute path in the container; write SOURCE:/PATH", value)
	}
	if source == "" {
		return add(&d.Host.Mounts, "Mounts", mount.Mount{Type: mount.TypeVolume, Target: target}), nil
	}
	if strings.HasPrefix(source, ".") {
		source = hostPath(folder, source)
	}
	return add(&d.Host.Binds, "Binds", strings.TrimSuffix(source+":"+target+":"+strings.Join(options, ","), ":")), nil
}

func (d *Definition) addTmpfs(value string) string {
	target, options, _ := strings.Cut(value, ":")
	if d.Host.Tmpfs == nil {
		d.Host.Tmpfs = map[string]string{}
	}
	d.Host.Tmpfs[target] = options
	return "Tmpfs/" + target
}

// parseMount reads the value of --mount, which is one line of CSV.
func parseMount(value, folder string) (mount.Mount, error) {
	m := mount.Mount{Type: mount.TypeVolume}
	fields, err := csv.NewReader(strings.NewReader(value)).Read()
	if err != nil {
		return m, fmt.Errorf("it is no list of KEY=VALUE: %w", err)
	}
	driver := &mount.Driver{Options: map[string]string{}}
	for _, field := range fields {
		key, value, hasValue := strings.Cut(strings.TrimSpace(field), "=")
		switch key = strings.ToLower(key); key {
		case "type":
			m.Type = mount.Type(strings.ToLower(value))
		case "source", "src":
			m.Source = value
		case "target", "dst", "dest", "destination":
			m.Target = value
		case "readonly", "ro", "readwrite", "rw":
			on, err := strconv.ParseBool(value)
			if hasValue && err != nil {
				return m, fmt.Errorf("%s=%s is neither true nor false", key, value)
			}
			m.ReadOnly = (on || !hasValue) == (key == "readonly" || key == "ro")
		case "bind-recursive":
			m.BindOptions = &mount.BindOptions{ReadOnlyNonRecursive: value == "writable"}
		case "volume-driver":
			driver.Name = value
		case "volume-opt":
			name, setting, _ := strings.Cut(value, "=")
			driver.Options[name] = setting
		case "exec", "noexec", "suid", "nosuid", "dev", "nodev":
			m.TmpfsOptions = cmp.Or(m.TmpfsOptions, &mount.TmpfsOptions{})
			m.TmpfsOptions.Options = append(m.TmpfsOptions.Options, []string{key})
		}
	}
	if driver.Name != "" || len(driver.Options) > 0 {
		m.VolumeOptions = &mount.VolumeOptions{DriverConfig: driver}
	}
	switch {
	case m.Type == "glob":
		m.Target = cmp.Or(m.Target, m.Source)
	case m.Target == "":
		return m, errors.New("it has no target; add target=/PATH")
	case m.Type == mount.TypeBind && m.Source == "":
		// Podman takes the target for the source. Docker refuses.
		m.Source = m.Target
	case m.Type == mount.TypeBind:
		m.Source = hostPath(folder, m.Source)
	}
	return m, nil
}

// mounts lists the root and what was asked for, but not the engine's own /proc, /sys, /dev and files in /etc.
func (d *Definition) mounts() *controls.Mounts {
	whole := d.at("ReadonlyRootfs")
	byPath := map[string]controls.Mount{}
	put := func(part string, m controls.Mount) {
		origin := d.at(part)
		if m.Path, m.Line = path.Join("/", m.Path), origin.Line; origin.File != whole.File {
			m.File = origin.File
		}
		if driver := cmp.Or(d.volumeDrivers[m.Path], d.Host.VolumeDriver, "local"); m.Type == string(mount.TypeVolume) && driver != "local" {
			m.Opaque = true
		}
		byPath[m.Path] = m
	}
	put("ReadonlyRootfs", controls.Mount{Path: "/", ReadOnly: d.Host.ReadonlyRootfs})
	if d.Host.IpcMode.IsHost() {
		put("IpcMode", controls.Mount{Path: "/dev/shm", Source: "/dev/shm"})
	}
	for target := range d.Config.Volumes {
		put("Volumes/"+target, controls.Mount{Path: target, Type: string(mount.TypeVolume)})
	}
	for target, options := range d.Host.Tmpfs {
		put("Tmpfs/"+target, withOptions(d.tmpfs(target), strings.Split(options, ",")))
	}
	for i, bind := range d.Host.Binds {
		put("Binds/"+strconv.Itoa(i), fromBind(bind))
	}
	for i, m := range d.Host.Mounts {
		part := "Mounts/" + strconv.Itoa(i)
		put(part, d.fromMount(m, d.at(part)))
	}
	for i, other := range d.Host.VolumesFrom {
		d.NoteUnknown(d.at("VolumesFrom/"+strconv.Itoa(i)), "it also has the mounts of the container "+other, controls.MountsSection)
	}
	return &controls.Mounts{Origin: whole, List: slices.SortedFunc(maps.Values(byPath), func(a, b controls.Mount) int { return cmp.Compare(a.Path, b.Path) })}
}

func (d *Definition) tmpfs(target string) controls.Mount {
	return controls.Mount{Path: target, Type: string(mount.TypeTmpfs), NoDev: true, NoSUID: true, NoExec: d.Engine != Podman}
}

func fromBind(bind string) controls.Mount {
	source, target, options := splitBind(bind)
	if !path.IsAbs(source) {
		return withOptions(controls.Mount{Path: target, Type: string(mount.TypeVolume), Volume: source}, options)
	}
	return withOptions(controls.Mount{Path: target, Source: path.Clean(source)}, options)
}

func (d *Definition) fromMount(m mount.Mount, origin controls.Origin) controls.Mount {
	shown := controls.Mount{Path: m.Target, Type: string(m.Type)}
	switch m.Type {
	case mount.TypeBind:
		shown.Type, shown.Source = "", hostPath("/", m.Source)
		if m.ReadOnly && m.BindOptions != nil && m.BindOptions.ReadOnlyNonRecursive {
			d.NoteUnknown(origin, "the host's mounts below "+m.Target+" stay writable", controls.MountsSection)
		}
	case mount.TypeTmpfs, "ramfs":
		shown = d.tmpfs(m.Target)
	case mount.TypeVolume, "":
		shown.Type, shown.Volume = string(mount.TypeVolume), m.Source
		if m.VolumeOptions != nil && m.VolumeOptions.DriverConfig != nil {
			driver := m.VolumeOptions.DriverConfig
			options := strings.Split(driver.Options["o"], ",")
			// The local driver hands its options to mount(2), so a volume can be a host folder.
			if slices.Contains(options, "bind") || slices.Contains(options, "rbind") {
				shown.Type, shown.Source = "", hostPath("/", driver.Options["device"])
			} else {
				shown.Opaque = cmp.Or(driver.Name, "local") != "local" || driver.Options["device"] != "" && driver.Options["type"] != "tmpfs"
			}
		}
	case mount.TypeImage:
		shown.ReadOnly = d.Engine != Podman
	case "devpts":
	default:
		shown.Opaque = true
		d.NoteUnknown(origin, fmt.Sprintf("what the %s mount at %s shows is not known", m.Type, m.Target), controls.MountsSection)
	}
	shown.ReadOnly = shown.ReadOnly || m.ReadOnly
	if m.TmpfsOptions != nil {
		shown = withOptions(shown, slices.Concat(m.TmpfsOptions.Options...))
	}
	return shown
}

func withOptions(m controls.Mount, options []string) controls.Mount {
	for _, option := range options {
		switch option {
		case "ro", "rw":
			m.ReadOnly = option == "ro"
		case "noexec", "exec":
			m.NoExec = option == "noexec"
		case "nosuid", "suid":
			m.NoSUID = option == "nosuid"
		case "nodev", "dev":
			m.NoDev = option == "nodev"
		}
	}
	// Podman's overlay shows the host's files, and keeps writes from them.
	m.ReadOnly = m.ReadOnly || slices.Contains(options, "O")
	return m
}
