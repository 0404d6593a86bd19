package docker

import (
	"cmp"
	"context"
	"os/exec"
	"slices"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/host/software"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// identify records the image, and the programs that a container rests on.
func (r *run) identify(described api.InspectResponse, kernel controls.Kernel, runtimePID process.PID) {
	ctx, cancel := r.toFinish()
	defer cancel()
	_ = r.engine.learn()
	here := kernel.Kind != controls.Elsewhere
	found := []controls.Software{local.Kernel()}
	if !here {
		found[0] = software.Kernel(r.engine.kernelRelease(), "")
	}
	for _, component := range r.engine.version.Components {
		name := map[string]string{
			"Engine": "docker", "Podman Engine": "podman", "containerd": "containerd",
			"runc": "runc", "crun": "crun", "OCI Runtime (runc)": "runc", "OCI Runtime (crun)": "crun",
		}[component.Name]
		// The engine names its default runtime, which this container need not have.
		if name != "" && (name != "runc" && name != "crun" || runtimePID == 0 && slices.Contains([]string{"", "oci", name, "io.containerd.runc.v2"}, described.HostConfig.Runtime)) {
			found = append(found, software.Reported(name, component.Version, here))
		}
	}
	if own, ok := r.identifyRuntime(ctx, described.HostConfig.Runtime, kernel); ok && !slices.ContainsFunc(found, func(s controls.Software) bool { return s.Name == own.Name }) {
		found = append(found, own)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.software, r.image = found, &record.Image{Name: described.Config.Image, Digest: described.Image}
}

// identifyRuntime asks a runtime other than the engine's default for its version.
func (r *run) identifyRuntime(ctx context.Context, name string, kernel controls.Kernel) (controls.Software, bool) {
	if kernel.Kind == controls.Elsewhere || kernel.Kind == controls.HostKernel && slices.Contains([]string{"", "oci", "runc"}, name) {
		return controls.Software{}, false
	}
	info, _ := r.engine.Info(ctx, client.InfoOptions{})
	program := info.Info.Runtimes[name].Path
	if kernel.Kind == controls.UserSpaceKernel {
		program = cmp.Or(program, "runsc")
	}
	program, _ = exec.LookPath(program)
	found, ok := software.Identify(ctx, program, func(ctx context.Context, arguments ...string) (string, error) {
		output, err := exec.CommandContext(ctx, arguments[0], arguments[1:]...).Output()
		return string(output), err
	})
	if !ok && kernel.Kind == controls.UserSpaceKernel {
		return controls.Software{Name: "gvisor"}, true
	}
	return found, ok
}
