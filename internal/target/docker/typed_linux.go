package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// typed is a `docker run` command line as a source. The user's own docker makes each container, so
// every flag means what it does to them.
type typed struct {
	run    *run
	line   commandLine
	parsed container.Run
}

func newTyped(r *run, line commandLine) (source, error) {
	parsed, err := container.ParseRun(line.engine, line.arguments, container.Surroundings{Folder: r.Folder})
	if err != nil {
		return nil, fmt.Errorf("read the `%s run` command: %w", line.engine, err)
	}
	for _, flag := range parsed.Flags {
		if name, isNew := strings.CutPrefix(flag.Value, "new:"); isNew && flag.Name == "pod" {
			return nil, fmt.Errorf("--pod %s would leave a pod behind; make it with `podman pod create %s`, and pass --pod %[2]s", flag.Value, name)
		}
	}
	return &typed{r, line, parsed}, nil
}

// passesOn reports whether a command is written to run the arguments that follow it.
func passesOn(command []string) bool {
	return len(command) > 0 && command[len(command)-1] == "--" || slices.ContainsFunc(command, func(word string) bool {
		return strings.Contains(word, "$@") || strings.Contains(word, "${@}") || strings.Contains(word, "$*")
	})
}

func (t *typed) create(ctx context.Context, o order) (string, error) {
	if err := t.checkInputs(ctx); err != nil {
		return "", err
	}
	words := []string{"create", "--interactive", "--pull=never", "--name=sandcheck-" + local.NewName()}
	for _, flag := range t.parsed.Flags {
		kept, err := t.adapt(ctx, &flag, o)
		if err != nil {
			return "", err
		} else if kept {
			words = append(words, flag.Word())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.run.labels)) {
		words = append(words, "--label="+name+"="+t.run.labels[name])
	}
	for _, m := range o.mounts {
		words = append(words, container.MountFlag("type="+string(m.Type), "source="+m.Source, "target="+m.Target, "ro=true").Word())
	}
	words = append(words, t.parsed.Image)
	if passesOn(t.parsed.Command) {
		words = append(words, t.parsed.Command...)
	} else if len(t.parsed.Command) > 0 {
		t.run.Deviate("the probe took the place of the command after the image")
	}
	finish, cancel := t.run.toFinish()
	defer cancel()
	return t.run.ask(finish, t.line, o.environment, append(words, o.command...)...)
}

// checkInputs refuses a start that would fetch an image, or leave a folder on the host.
func (t *typed) checkInputs(ctx context.Context) error {
	if !t.has("rootfs") {
		if _, err := t.run.engine.ImageInspect(ctx, t.parsed.Image); errdefs.IsNotFound(err) {
			return failure("no such image: "+t.parsed.Image, fmt.Sprintf("sandcheck pulls nothing; build it, or run `%s pull` first", t.line.engine))
		}
	}
	for _, m := range t.parsed.Definition.Controls().Mounts.List {
		if _, err := os.Stat(m.Source); m.Source != "" && t.run.engine.local && errors.Is(err, fs.ErrNotExist) {
			return failure("the container mounts "+m.Source+", which does not exist", "make it first, or correct the path")
		}
	}
	return nil
}

// restate puts back what was asked for and the engine does not report. Podman names no runtime and
// replaces an image's id with a tag, and engines drop a limit that the kernel cannot apply.
func (t *typed) restate(d *container.Definition) {
	asked := t.parsed.Definition
	d.Config.Image, d.Host.Runtime = asked.Config.Image, cmp.Or(asked.Host.Runtime, d.Host.Runtime)
	d.Host.Memory, d.Host.NanoCPUs = cmp.Or(d.Host.Memory, asked.Host.Memory), cmp.Or(d.Host.NanoCPUs, asked.Host.NanoCPUs)
	d.Host.CPUQuota, d.Host.PidsLimit = cmp.Or(d.Host.CPUQuota, asked.Host.CPUQuota), cmp.Or(asked.Host.PidsLimit, d.Host.PidsLimit)
}

func (t *typed) has(name string) bool {
	return slices.ContainsFunc(t.parsed.Flags, func(flag container.Flag) bool { return flag.Name == name })
}

// adapt changes a flag that would touch the user's own containers or files, or leaves it out.
func (t *typed) adapt(ctx context.Context, flag *container.Flag, o order) (kept bool, err error) {
	if o.standIns != nil {
		if replaced, err := o.standIns.replaceInFlag(flag); replaced || err != nil {
			return true, err
		}
	}
	switch flag.Name {
	case "rm", "interactive", "attach", "sig-proxy", "detach-keys", "quiet":
		return false, nil
	case "ip", "ip6", "mac-address":
		if !o.beside {
			return true, nil
		}
		t.run.Deviate("--%s was left out for the second container", flag.Name)
		return false, nil
	case "name", "detach", "restart", "tty", "cidfile", "pull", "network-alias", "replace", "rmi", "pidfile", "conmon-pidfile":
		t.run.Deviate("--%s was left out", flag.Name)
		return false, nil
	case "publish":
		if free := onFreePort(flag.Value); free != flag.Value {
			flag.Value = free
			t.run.Deviate("ports were published on free ports of the host, in place of the fixed ones")
		}
	case "volume":
		if name, rest, named := strings.Cut(flag.Value, ":"); named {
			name, err = t.volume(ctx, name)
			flag.Value = name + ":" + rest
		}
	case "mount":
		fields := strings.Split(flag.Value, ",")
		if slices.ContainsFunc(fields, func(field string) bool { return strings.HasPrefix(field, "type=") && field != "type=volume" }) {
			break
		}
		for i, field := range fields {
			if key, name, _ := strings.Cut(field, "="); key == "source" || key == "src" {
				if strings.Contains(flag.Value, "volume-opt") || strings.Contains(flag.Value, "volume-driver") {
					name, fields = t.unmadeVolume(ctx, name, fields)
				} else {
					name, err = t.volume(ctx, name)
				}
				fields[i] = key + "=" + name
			}
		}
		flag.Value = strings.Join(fields, ",")
	}
	return true, err
}

// onFreePort takes the host's port out of [[ADDRESS:]HOST PORT:]PORT, or out of the long form.
func onFreePort(published string) string {
	if strings.Contains(published, "=") {
		isFixed := func(field string) bool { return strings.HasPrefix(field, "published=") }
		return strings.Join(slices.DeleteFunc(strings.Split(published, ","), isFixed), ",")
	}
	last := strings.LastIndexByte(published, ':')
	if last < 0 {
		return published
	}
	if before := strings.LastIndexByte(published[:last], ':'); before >= 0 {
		return published[:before+1] + published[last:]
	}
	return published[last+1:]
}

// lacks reports whether a mount's source is a volume that the engine would make, and keep.
func (t *typed) lacks(ctx context.Context, name string) bool {
	if name == "" || strings.ContainsAny(name[:1], "/.") {
		return false
	}
	_, err := t.run.engine.VolumeInspect(ctx, name, client.VolumeInspectOptions{})
	if errdefs.IsNotFound(err) {
		t.run.Deviate("a scratch volume stood in for %s, which does not exist yet", name)
	}
	return errdefs.IsNotFound(err)
}

func (t *typed) volume(ctx context.Context, name string) (string, error) {
	if !t.lacks(ctx, name) {
		return name, nil
	}
	return t.run.scratchVolume(name)
}

// unmadeVolume has the engine make a missing volume with its driver's options, under the run's name and labels.
func (t *typed) unmadeVolume(ctx context.Context, name string, fields []string) (string, []string) {
	if !t.lacks(ctx, name) {
		return name, fields
	}
	for label, value := range t.run.labels {
		fields = append(fields, "volume-label="+label+"="+value)
	}
	t.run.mu.Lock()
	defer t.run.mu.Unlock()
	t.run.scratch[t.run.scratchName(name)] = name
	return t.run.scratchName(name), fields
}

func (*typed) close(context.Context) error { return nil }
