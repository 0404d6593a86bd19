package docker

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// copier makes copies of a running container. They can write to nothing of the user's, and nobody
// calls them: they have no name, label, alias or port of the original's.
type copier struct{ run *run }

func (c copier) create(ctx context.Context, o order) (string, error) {
	r, original := c.run, c.run.standing
	if r.engine.kind == container.Podman && len(original.HostConfig.VolumesFrom) > 0 {
		return "", unlike("Podman does not report the host paths that --volumes-from brings")
	}
	config, host := *original.Config, *original.HostConfig
	config.Image, config.Cmd, config.Labels, config.Hostname = original.Image, o.command, r.labels, ""
	config.Tty, config.OpenStdin, config.StdinOnce = false, true, true
	config.AttachStdin, config.AttachStdout, config.AttachStderr = true, true, true
	config.Healthcheck = &api.HealthConfig{Test: []string{"NONE"}}
	if len(config.Entrypoint) == 0 {
		// The image's own must not come back.
		config.Entrypoint, config.Cmd = o.command[:1], o.command[1:]
	}
	host.AutoRemove, host.RestartPolicy, host.ContainerIDFile, host.LogConfig = false, api.RestartPolicy{}, "", api.LogConfig{}
	host.PortBindings, host.PublishAllPorts, host.Links, host.Binds, host.VolumesFrom = nil, false, nil, nil, nil
	if r.engine.kind == container.Podman && host.Runtime == "oci" {
		host.Runtime = ""
	}
	var err error
	if host.IpcMode, err = c.ipcMode(ctx); err != nil {
		return "", err
	} else if host.IpcMode.IsHost() {
		// Podman reports a size that it would then refuse.
		host.ShmSize = 0
	}
	if host.Mounts, err = c.mounts(o.standIns); err != nil {
		return "", err
	}
	host.Mounts = append(host.Mounts, o.mounts...)
	r.Deviate("the stop, first acts and tenants were tried on a copy of the container, with the probe for a command and no published port")

	ctx, cancel := r.toFinish()
	defer cancel()
	networks := c.networks()
	if len(networks) > 0 {
		host.NetworkMode = api.NetworkMode(networks[0])
	}
	created, err := r.engine.ContainerCreate(ctx, client.ContainerCreateOptions{Name: "sandcheck-" + local.NewName(), Config: &config, HostConfig: &host})
	for i := 1; i < len(networks) && err == nil; i++ {
		_, err = r.engine.NetworkConnect(ctx, networks[i], client.NetworkConnectOptions{Container: created.ID})
	}
	return created.ID, err
}

// unlike refuses a copy that might share less than the original does.
func unlike(why string) error {
	return &decoy.Unavailable{Why: "it needs a copy of the container, and " + why, Fix: "check its `podman run` command or its Compose file"}
}

// ipcMode allows for older Podman, which calls the host's IPC namespace shareable too.
func (c copier) ipcMode(ctx context.Context) (api.IpcMode, error) {
	r, original := c.run, c.run.standing
	reported := original.HostConfig.IpcMode
	if r.engine.kind != container.Podman || !reported.IsShareable() {
		return reported, nil
	}
	theirs, unseen := os.Readlink((&workload{id: original.ID, described: *original}).hostPID().Path("ns/ipc"))
	if ours, _ := os.Readlink("/proc/self/ns/ipc"); unseen == nil && theirs == ours {
		return api.IPCModeHost, nil
	}
	var described struct {
		Config struct{ CreateCommand []string }
	}
	if err := r.engine.askPodman(ctx, "containers/"+original.ID, &described); err != nil {
		return "", err
	}
	d := container.FromInspect(container.Podman, *original)
	d.Recall(described.Config.CreateCommand, d.Origin)
	if unseen != nil && !d.Host.IpcMode.IsHost() && !d.Controls().Namespaces.IsPrivate(controls.IPCNamespace) {
		return "", unlike("Podman does not report whether it has the host's IPC namespace")
	}
	return d.Host.IpcMode, nil
}

// networks returns those that the original has now, or nil where its mode says all.
func (c copier) networks() []string {
	joined, ok := c.run.engine.networksOf(*c.run.standing)
	if ok && len(joined) == 0 {
		return []string{network.NetworkNone}
	}
	return joined
}

// mounts gives the copies one scratch volume for each writable folder, which they share as containers
// of the original's definition would.
func (c copier) mounts(trial *standIns) ([]mount.Mount, error) {
	original := c.run.standing
	mounts := slices.DeleteFunc(slices.Clone(original.HostConfig.Mounts), func(m mount.Mount) bool { return m.Type != mount.TypeTmpfs })
	for _, point := range original.Mounts {
		m := mount.Mount{Type: point.Type, Source: cmp.Or(point.Name, point.Source), Target: point.Destination, ReadOnly: true}
		switch kind := c.run.Host().Look(point.Source).Type; {
		case point.Type == mount.TypeTmpfs:
			continue
		case point.Type == mount.TypeBind && trial != nil:
			m.ReadOnly = !point.RW
			if err := trial.replace(&m); err != nil {
				return nil, err
			}
		case !point.RW:
		case point.Type == mount.TypeBind && c.run.engine.local && kind != "" && kind != controls.Folder:
			c.run.Deviate("the copies had %s read-only", point.Destination)
		case isAnonymous(point, original.HostConfig):
			m.Source, m.ReadOnly = "", false
		default:
			name, err := c.run.scratchVolume(m.Source)
			if err != nil {
				return nil, err
			}
			m.Type, m.Source, m.ReadOnly = mount.TypeVolume, name, false
			c.run.Deviate("the copies had a scratch volume at %s", point.Destination)
		}
		mounts = append(mounts, narrowedLike(original.HostConfig.Mounts, m))
	}
	return mounts, nil
}

// narrowedLike keeps a mount to the part of its source that the original sees, which a mount point does not tell.
func narrowedLike(asked []mount.Mount, m mount.Mount) mount.Mount {
	for _, a := range asked {
		switch {
		case a.Type != m.Type || a.Source != m.Source || path.Clean(a.Target) != path.Clean(m.Target):
		case a.VolumeOptions != nil && a.VolumeOptions.Subpath != "":
			m.VolumeOptions = &mount.VolumeOptions{Subpath: a.VolumeOptions.Subpath}
		case a.BindOptions != nil && a.BindOptions.NonRecursive:
			m.BindOptions = &mount.BindOptions{NonRecursive: true}
		default:
			m.ImageOptions = a.ImageOptions
		}
	}
	return m
}

func (copier) close(context.Context) error { return nil }

// noteUnknownStandIns turns a copy's failure to write to a scratch volume into a fault: the real one may well take it.
func (w *workload) noteUnknownStandIns(steps []probe.Step, results []probe.Result) {
	for i, result := range results {
		if steps[i].Op == probe.Write && !result.Succeeded() && slices.ContainsFunc(w.stage.run.standing.Mounts, func(point api.MountPoint) bool {
			return point.RW && controls.Within(steps[i].Path, point.Destination)
		}) {
			results[i] = probe.Result{Call: "write to a stand-in volume", Errno: probe.Unexpected}
		}
	}
}
