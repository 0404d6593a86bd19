package compose

import (
	"cmp"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/mount"

	"github.com/sandcheck/sandcheck/controls"
)

const engineSocket = "/var/run/docker.sock"

func (s *Service) addMount(m mount.Mount, origin controls.Origin) {
	s.Definition.Places["Mounts/"+strconv.Itoa(len(s.Definition.Host.Mounts))] = origin
	s.Definition.Host.Mounts = append(s.Definition.Host.Mounts, m)
}

func (d *draft) mounts() error {
	host := &d.Definition.Host
	for _, volume := range d.Spec.Volumes {
		origin := d.place(d.at.child("volumes").entry(volume.Target))
		if volume.Target == "" || volume.Type == types.VolumeTypeBind && volume.Source == "" {
			return errorAt(origin, "this mount lacks its source or its target")
		}
		m := mountOf(volume)
		if volume.Type == types.VolumeTypeVolume && volume.Source != "" {
			if defined, err := d.uses("volumes", volume.Source, origin); err != nil {
				return err
			} else if defined {
				m = d.throughVolume(m, d.declared.Volumes[volume.Source], origin)
			}
		}
		if d.live && volume.Bind != nil && volume.Bind.SELinux != "" {
			d.Assumptions = append(d.Assumptions, "The files at "+volume.Target+" are not relabelled for SELinux, which may deny what Compose's container is allowed.")
		}
		d.addMount(m, origin)
	}
	for _, entry := range d.Spec.Tmpfs {
		target, options, _ := strings.Cut(entry, ":")
		if host.Tmpfs == nil {
			host.Tmpfs = map[string]string{}
		}
		host.Tmpfs[target] = options
		d.Definition.Places["Tmpfs/"+target] = d.place(d.at.child("tmpfs").entry(entry))
	}
	if d.Spec.UseAPISocket {
		d.addMount(mount.Mount{Type: mount.TypeBind, Source: engineSocket, Target: engineSocket}, d.placeOf("use_api_socket"))
		d.Assumptions = append(d.Assumptions, "With use_api_socket, Compose also copies the user's registry credentials into the container.")
	}
	host.VolumeDriver = d.Spec.VolumeDriver
	return nil
}

func mountOf(volume types.ServiceVolumeConfig) mount.Mount {
	m := mount.Mount{Type: mount.Type(volume.Type), Source: volume.Source, Target: volume.Target, ReadOnly: volume.ReadOnly}
	switch {
	case m.Type == mount.TypeBind && volume.Bind != nil:
		m.BindOptions = &mount.BindOptions{
			Propagation: mount.Propagation(volume.Bind.Propagation), CreateMountpoint: bool(volume.Bind.CreateHostPath),
			NonRecursive: volume.Bind.Recursive == "disabled", ReadOnlyNonRecursive: volume.Bind.Recursive == "writable",
			ReadOnlyForceRecursive: volume.Bind.Recursive == "readonly",
		}
	case m.Type == mount.TypeVolume && volume.Volume != nil:
		m.VolumeOptions = &mount.VolumeOptions{NoCopy: volume.Volume.NoCopy, Subpath: volume.Volume.Subpath}
	case m.Type == mount.TypeTmpfs && volume.Tmpfs != nil:
		m.TmpfsOptions = &mount.TmpfsOptions{SizeBytes: int64(volume.Tmpfs.Size), Mode: fs.FileMode(volume.Tmpfs.Mode)}
	case m.Type == mount.TypeImage && volume.Image != nil:
		m.ImageOptions = &mount.ImageOptions{Subpath: volume.Image.SubPath}
	}
	return m
}

// throughVolume gives a mount what its named volume stands for.
func (d *draft) throughVolume(m mount.Mount, volume types.VolumeConfig, origin controls.Origin) mount.Mount {
	m.Source, m.VolumeOptions = volume.Name, cmp.Or(m.VolumeOptions, &mount.VolumeOptions{})
	options := volume.DriverOpts
	switch {
	case bool(volume.External):
		d.Definition.NoteUnknown(origin, "the external volume at "+m.Target+" was made elsewhere, and may be a host folder", controls.MountsSection)
	case cmp.Or(volume.Driver, "local") == "local" && isBind(options["o"]) && options["device"] != "":
		return mount.Mount{
			Type: mount.TypeBind, Source: path.Join(options["device"], m.VolumeOptions.Subpath), Target: m.Target,
			ReadOnly: m.ReadOnly || hasOption(options["o"], "ro"),
		}
	case isBind(options["o"]):
		// Its device is unknown, and must not be taken for the host's root.
		d.Definition.NoteUnknown(origin, "the host folder of the volume at "+m.Target+" is not known", controls.MountsSection)
	case volume.Driver != "" || len(options) > 0:
		m.VolumeOptions.DriverConfig = &mount.Driver{Name: volume.Driver, Options: options}
	}
	return m
}

// secretFiles translates secrets and configs: Compose binds those that are files, and copies the others in.
func (d *draft) secretFiles() error {
	for _, secret := range d.Spec.Secrets {
		if err := d.secretFile("secrets", "/run/secrets", types.FileReferenceConfig(secret), types.FileObjectConfig(d.declared.Secrets[secret.Source])); err != nil {
			return err
		}
	}
	for _, config := range d.Spec.Configs {
		if err := d.secretFile("configs", "/", types.FileReferenceConfig(config), types.FileObjectConfig(d.declared.Configs[config.Source])); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) secretFile(kind, folder string, use types.FileReferenceConfig, object types.FileObjectConfig) error {
	origin := d.place(d.at.child(kind).entry(use.Source))
	if defined, err := d.uses(kind, use.Source, origin); !defined {
		return err
	}
	target := cmp.Or(use.Target, use.Source)
	if !path.IsAbs(target) {
		target = path.Join(folder, target)
	}
	if object.File != "" {
		if d.live && kind == "secrets" {
			// A service may print it. One that cannot be read here is still the engine's to mount.
			if file, err := d.open(object.File); err == nil && len(file.Text) > 0 {
				d.secrets[string(file.Text)] = true
			}
		}
		d.addMount(mount.Mount{Type: mount.TypeBind, Source: object.File, Target: target, ReadOnly: true}, origin)
		return nil
	}
	file := File{Origin: origin, Path: target, Mode: int64(*cmp.Or(use.Mode, new(types.FileMode(0o444))))}
	file.UID, _ = strconv.Atoi(use.UID)
	file.GID, _ = strconv.Atoi(use.GID)
	content := object.Content
	if object.External {
		d.Obstacles = append(d.Obstacles, errorAt(origin, "external %s exist only in a swarm", kind))
	} else if object.Environment != "" {
		value, set := d.variable(object.Environment)
		if content = unmark(value).text; !set {
			d.Obstacles = append(d.Obstacles, errorAt(origin, "%s", whyUnset(object.Environment)))
		}
	}
	if d.live {
		file.Content = content
		if kind == "secrets" && content != "" {
			d.secrets[content] = true
		}
	}
	d.Files = append(d.Files, file)
	return nil
}

// mount shows a copied file among the mounts of a sandbox that is described in a file.
func (f File) mount(describedIn string) controls.Mount {
	m := controls.Mount{Path: f.Path, ReadOnly: true, Line: f.Origin.Line}
	if f.Origin.File != describedIn {
		m.File = f.Origin.File
	}
	return m
}
