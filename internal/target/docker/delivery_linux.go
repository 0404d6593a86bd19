package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/config/compose"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
)

// The probe's place in the containers that a run makes.
const (
	probeFolder = "/.sandcheck"
	probeInside = probeFolder + "/sandcheck-probe"
)

// probeMounts returns how a new container gets the probe, and where it then has it.
func (r *run) probeMounts() (mounts []mount.Mount, inside string, err error) {
	if r.ProbePath != "" {
		return nil, r.ProbePath, nil
	}
	m := mount.Mount{Type: mount.TypeBind, Source: r.Probe.Path, Target: probeInside, ReadOnly: true}
	if !r.canBindProbe() {
		m.Type, m.Target = mount.TypeVolume, probeFolder
		m.Source, err = r.scratchVolume(probeFolder)
	}
	r.Deviate("the probe was mounted read-only at %s, in each container that the run made", probeInside)
	return []mount.Mount{m}, probeInside, err
}

// canBindProbe reports whether any user of a container could run the probe from where it lies.
func (r *run) canBindProbe() bool {
	info, err := os.Stat(r.Probe.Path)
	enforcing, _ := os.ReadFile("/sys/fs/selinux/enforce")
	return r.engine.local && err == nil && info.Mode()&0o005 == 0o005 && string(enforcing) != "1"
}

// fillProbeVolume copies the probe into its volume, through a container of an image that never starts.
func (r *run) fillProbeVolume(image string) error {
	content, err := os.ReadFile(r.Probe.Path)
	if err != nil {
		return err
	}

	ctx, cancel := r.toFinish()
	defer cancel()
	carrier, err := r.engine.ContainerCreate(ctx, client.ContainerCreateOptions{
		Config:     &api.Config{Image: image, Entrypoint: []string{probeInside}, Labels: r.labels},
		HostConfig: &api.HostConfig{NetworkMode: "none", Mounts: []mount.Mount{{Type: mount.TypeVolume, Source: r.scratchName(probeFolder), Target: probeFolder}}},
	})
	if err != nil {
		return err
	}
	err = r.engine.copyIn(ctx, carrier.ID, probeFolder, compose.File{Path: path.Base(probeInside), Mode: 0o755, Content: string(content)})
	return errors.Join(err, r.engine.remove(ctx, carrier.ID))
}

// mayShowSocket reports whether a mount's source may be or hold a socket, which can be used through a
// read-only mount. Names count too, as the engine's machine may not be this one.
func mayShowSocket(host *survey.Host, source string) bool {
	if !path.IsAbs(source) {
		return false
	}
	entry := host.Look(source)
	return entry.Type == controls.Socket || strings.HasSuffix(source, ".sock") || controls.Within("/run", source) || controls.Within("/var/run", source) ||
		entry.Exists() && slices.ContainsFunc(host.Sockets, func(s procnet.UnixSocket) bool { return path.IsAbs(s.Path) && controls.Within(s.Path, entry.Path) })
}

// approve asks before anything but the probe is started on the user's real files, or in a copy of their container.
func (r *run) approve(made api.InspectResponse, o order) error {
	words := slices.Concat(made.Config.Entrypoint, made.Config.Cmd)
	own := words[:max(0, len(words)-len(o.command))]
	var exposed []string
	r.mu.Lock()
	for _, point := range made.Mounts {
		_, isScratch := r.scratch[point.Name]
		isReal := point.Type != mount.TypeTmpfs && !isScratch && !isAnonymous(point, made.HostConfig) && point.Destination != probeInside && !o.standIns.hold(point.Source)
		if isReal && (point.RW || mayShowSocket(r.Host(), point.Source)) {
			exposed = append(exposed, cmp.Or(point.Name, point.Source))
		}
	}
	r.mu.Unlock()
	// Podman leaves the binds that these bring out of its list.
	if line, ok := r.source.(*typed); ok && line.has("volumes-from") {
		exposed = append(exposed, "the mounts of --volumes-from")
	}
	if r.approved || len(own) == 0 || len(exposed) == 0 && !r.IsStanding() {
		return nil
	}
	slices.Sort(exposed)
	risk := fmt.Sprintf("the container starts with %q, which may start the real agent, and it can change %q", own[0], exposed)
	if r.IsStanding() {
		// The user asked for no start, and a copy has the original's keys and networks.
		risk = fmt.Sprintf("a copy of the container starts with %q, which may start the real agent a second time", own[0])
	}
	r.approved = r.Confirm != nil && r.Confirm(strings.ToUpper(risk[:1])+risk[1:]+". Start it?") == nil
	switch {
	case r.approved:
		return nil
	case r.IsStanding():
		return &decoy.Unavailable{Why: risk + ", and that was not approved", Fix: "pass --yes"}
	}
	return failure(risk+"; that was not approved, so it was not started", "pass --yes, or mount scratch folders in their place")
}

// copyIn puts files below a folder of a container.
func (e *engine) copyIn(ctx context.Context, id, folder string, files ...compose.File) error {
	var archive bytes.Buffer
	packed := tar.NewWriter(&archive)
	for _, file := range files {
		err := packed.WriteHeader(&tar.Header{Name: strings.TrimPrefix(file.Path, "/"), Mode: file.Mode, Uid: file.UID, Gid: file.GID, Size: int64(len(file.Content))})
		if _, writeErr := io.WriteString(packed, file.Content); errors.Join(err, writeErr) != nil {
			return fmt.Errorf("pack %s: %w", file.Path, errors.Join(err, writeErr))
		}
	}
	if err := packed.Close(); err != nil {
		return err
	}
	_, err := e.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: folder, Content: &archive})
	return err
}
