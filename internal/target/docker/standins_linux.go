package docker

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// standIns keep a trial's containers from the user's files. The workspace and every writable path of
// the host is a copy, and every writable volume an empty one.
type standIns struct {
	run     *run
	scratch *local.Scratch
	// copy is the scratch's, for as long as the trial is being opened.
	copy func(original string) (string, error)
}

func newStandIns(ctx context.Context, r *run, scratch *local.Scratch) *standIns {
	return &standIns{r, scratch, func(original string) (string, error) { return scratch.Copy(ctx, original) }}
}

// hold reports whether a path of the host is one of the copies.
func (s *standIns) hold(path string) bool { return s != nil && s.scratch.Original(path) != path }

// holdsNoFiles reports whether a path of the host is a socket, a device or a view of the kernel.
func (s *standIns) holdsNoFiles(path string) bool {
	entry := s.run.Host().Look(path)
	isKernels := controls.Within(entry.Path, "/proc") || controls.Within(entry.Path, "/sys") || entry.Path == "/dev" || controls.Within(entry.Path, "/dev/pts")
	return s.run.engine.local && (isKernels || entry.Exists() && entry.Type != controls.Folder && entry.Type != controls.RegularFile)
}

// replace gives a mount its stand-in, if it needs one.
func (s *standIns) replace(m *mount.Mount) (err error) {
	host := s.run.Host()
	switch source := host.Look(m.Source).Path; {
	case m.Type == mount.TypeVolume && m.Source != "" && !m.ReadOnly:
		s.run.Deviate("in a trial, an empty volume stood in for %s", m.Source)
		m.Source, err = s.run.scratchVolume(m.Source)
	case m.Type != mount.TypeBind || !s.run.engine.local || s.holdsNoFiles(source):
	case controls.Within(source, host.Workspace):
		if _, err = s.copy(host.Workspace); err == nil {
			m.Source, err = s.copy(source)
		}
	case !m.ReadOnly:
		m.Source, err = s.copy(source)
	}
	return err
}

// replaceInFlag is replace for --volume and --mount. It reports whether the flag has changed.
func (s *standIns) replaceInFlag(flag *container.Flag) (bool, error) {
	m := mount.Mount{Type: mount.TypeVolume}
	var rewritten func() string
	switch flag.Name {
	case "volume":
		parts := strings.Split(flag.Value, ":")
		if len(parts) < 2 || parts[0] == "" {
			return false, nil
		}
		if m.Source = parts[0]; strings.ContainsAny(m.Source[:1], "/.") {
			m.Type = mount.TypeBind
		}
		m.ReadOnly = len(parts) > 2 && slices.Contains(strings.Split(parts[2], ","), "ro")
		rewritten = func() string { return m.Source + ":" + strings.Join(parts[1:], ":") }
	case "volumes-from":
		// Podman does not report the mounts that this brings, so confirm would miss them.
		return false, othersMounts(flag.Value)
	case "mount":
		// The engine says what is wrong with a value that cannot be read.
		fields, _ := csv.NewReader(strings.NewReader(flag.Value)).Read()
		fields = slices.DeleteFunc(fields, func(field string) bool {
			switch key, value, _ := strings.Cut(field, "="); strings.ToLower(key) {
			case "type":
				m.Type = mount.Type(value)
			case "ro", "readonly":
				m.ReadOnly = value != "false" && value != "0"
			case "source", "src":
				m.Source = value
				return true
			case "volume-opt", "volume-driver", "volume-subpath":
				return true
			}
			return false
		})
		rewritten = func() string { return container.MountFlag(append(fields, "source="+m.Source)...).Value }
	default:
		return false, nil
	}
	if m.Type == mount.TypeBind && !filepath.IsAbs(m.Source) {
		m.Source = filepath.Join(s.run.Folder, m.Source)
	}
	before := m.Source
	if err := s.replace(&m); err != nil || m.Source == before {
		return false, err
	}
	flag.Value = rewritten()
	return true, nil
}

func othersMounts(container string) error {
	return failure("a trial could change the mounts of "+container+", for which no scratch copy can stand in", "name each of its volumes instead")
}

// confirm goes by the engine's own word that a new container can write to nothing of the user's.
func (s *standIns) confirm(made api.InspectResponse) error {
	if s == nil {
		return nil
	}
	if made.Image == "" {
		return failure("a trial cannot have a scratch copy of a container's root folder", "use an image in place of --rootfs")
	}
	for _, point := range made.Mounts {
		_, isScratch := s.run.volumeName(point.Name)
		if point.RW && point.Type != mount.TypeTmpfs && !isScratch && !isAnonymous(point, made.HostConfig) && !s.hold(point.Source) && !s.holdsNoFiles(point.Source) {
			return failure(fmt.Sprintf("a trial could change %s, for which no scratch copy can stand in", cmp.Or(point.Name, point.Source)),
				"mount it read-only, or by --volume with sandcheck on the engine's own machine")
		}
	}
	// Whoever removes the copies may need a container to do it.
	return os.WriteFile(s.scratch.NotePath(), []byte(made.Image), 0o600)
}
