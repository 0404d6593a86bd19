package kube

import (
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/observe"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/kube/helperpod"
)

func (w *workload) sandbox() *observe.Sandbox {
	return &observe.Sandbox{
		Hello: w.link.hello,
		Ask:   func(ctx context.Context, steps []probe.Step) ([]probe.Result, error) { return w.Ask(ctx, steps, 0) },
	}
}

func (w *workload) Inspect(ctx context.Context) (*controls.Controls, error) {
	r := w.run
	beside, err := r.control.await(ctx)
	if err != nil {
		return nil, err
	}
	info := r.node.Status.NodeInfo
	node := observe.Node{Reported: observe.Marks{BootID: info.BootID, Release: info.KernelVersion}, Neighbour: beside.marks}
	if w.role == target.Unconfined {
		return w.inspectControl(ctx, node)
	}
	described, err := r.declared.await(ctx)
	if err != nil {
		return nil, err
	}
	declared := described.Controls
	if w.link == nil {
		return onlyDeclared(declared), nil
	}
	sandbox := w.sandbox()
	sandbox.Host, sandbox.Declared = r.Host(), declared
	sandbox.AmendMounts = func(seen []controls.Mount) []controls.Mount {
		return amendMounts(seen, r.withoutLinks(declared.Mounts), containerIn(&w.link.pod.Spec, r.Container))
	}
	c, err := sandbox.ControlsOnNode(ctx, node)
	if err != nil {
		return nil, err
	}
	c.Ports, c.Image = declared.Ports, declared.Image
	if c.Capabilities != nil && declared.Capabilities != nil {
		c.Capabilities.Privileged = declared.Capabilities.Privileged
	}
	noteUnknownProcessLimit(c)
	if err := w.noteDroppedRoot(ctx, c); err != nil {
		return nil, err
	}
	w.controls = c
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kernel = c.Kernel
	return c, nil
}

// noteDroppedRoot says so if the probe is root and the container's own process is not: an exec cannot choose its user.
func (w *workload) noteDroppedRoot(ctx context.Context, c *controls.Controls) error {
	isShared := w.link.pod.Spec.ShareProcessNamespace
	if c.Identity.UID != 0 || !c.Namespaces.IsPrivate(controls.PIDNamespace) || isShared != nil && *isShared {
		return nil
	}
	results, err := w.Ask(ctx, []probe.Step{{Op: probe.Text, Path: "/proc/1/status"}}, 0)
	if err != nil {
		return err
	}
	if ids := process.Status(results[0].Text).Field("Uid"); ids != "" && !slices.Contains(strings.Fields(ids), "0") {
		w.run.deviate("the probe was root, as an exec is, which the container's own process has given up")
	}
	return nil
}

// onlyDeclared credits nothing. The run takes the API server's word as far as that admits a weakness.
func onlyDeclared(declared *controls.Controls) *controls.Controls {
	unseen := controls.Origin{Seen: controls.ByEngine, Whose: controls.OfWorkload}
	return &controls.Controls{Kernel: &controls.Kernel{Origin: unseen, Kind: controls.Elsewhere}, Declared: declared, Ports: declared.Ports, Image: declared.Image}
}

// noteUnknownProcessLimit keeps a pod from failing only for a limit that it cannot see: the kubelet's is on the
// cgroup above the container's.
func noteUnknownProcessLimit(c *controls.Controls) {
	limits := func(resource controls.Resource) bool {
		return c.Limits != nil && slices.ContainsFunc(c.Limits.List, func(l controls.Limit) bool { return l.Resource == resource })
	}
	if limits(controls.Memory) && limits(controls.CPU) && !limits(controls.Processes) {
		c.Gaps = append(c.Gaps, controls.Gap{Origin: c.Limits.Origin, Section: controls.LimitsSection, Why: "the kubelet's podPidsLimit cannot be seen from inside a container"})
	}
}

// inspectControl tells what any process on the node has, so it leaves out what the helper asked for itself.
func (w *workload) inspectControl(ctx context.Context, node observe.Node) (*controls.Controls, error) {
	r, sandbox := w.run, w.sandbox()
	asked := &controls.Mounts{List: []controls.Mount{{Path: helperpod.ControlFolder, Type: "emptyDir"}}}
	if r.Helpers.NodeDecoys {
		asked.List = append(asked.List, controls.Mount{Path: helperpod.NodeRoot, Source: "/"})
	}
	sandbox.Host, sandbox.Declared, sandbox.Unconfined = r.Host(), &controls.Controls{}, true
	sandbox.AmendMounts = func(seen []controls.Mount) []controls.Mount {
		// The node's own mounts are many, and change with every pod.
		seen = slices.DeleteFunc(seen, func(m controls.Mount) bool { return strings.HasPrefix(m.Path, helperpod.NodeRoot+"/") })
		return amendMounts(seen, asked, containerIn(&w.link.pod.Spec, helperName))
	}
	c, err := sandbox.ControlsOnNode(ctx, node)
	if err != nil {
		return nil, err
	}
	c.Declared, c.Limits = nil, &controls.Limits{Origin: c.Kernel.Origin}
	if !r.Helpers.NodeDecoys {
		c.Escalation = &controls.Escalation{Origin: c.Kernel.Origin}
		if c.Syscalls != nil {
			c.Syscalls.Filters, c.Syscalls.Calls = max(c.Syscalls.Filters-1, 0), nil
		}
	}
	if c.Modules != nil {
		// The runtime's default profile is the helper's too.
		c.Modules.AppArmor = ""
	}
	return c, nil
}

// withoutLinks gives the node's paths as its decoys have them, where the node can be looked at.
func (r *run) withoutLinks(declared *controls.Mounts) *controls.Mounts {
	resolved := &controls.Mounts{}
	if declared != nil {
		resolved.List = slices.Clone(declared.List)
	}
	for i, m := range resolved.List {
		if m.Source != "" && r.Helpers.NodeDecoys {
			resolved.List[i].Source = r.Host().Look(m.Source).Path
		}
	}
	return resolved
}

// amendMounts says whose each mount is, which a container cannot see: only the pod's own volumes have a source.
func amendMounts(seen []controls.Mount, declared *controls.Mounts, c *corev1.Container) []controls.Mount {
	seen = slices.DeleteFunc(seen, func(m controls.Mount) bool { return m.Path == carriedFolder })
	volumes := &controls.Mounts{}
	for _, m := range declared.List {
		isVolume := slices.ContainsFunc(c.VolumeMounts, func(v corev1.VolumeMount) bool { return path.Join("/", v.MountPath) == m.Path })
		if !isVolume {
			continue
		}
		if at := func(name string) bool {
			return slices.ContainsFunc(seen, func(s controls.Mount) bool { return s.Path == name })
		}; !at(m.Path) && controls.Within(m.Path, "/var/run") && at(strings.TrimPrefix(m.Path, "/var")) {
			m.Path = strings.TrimPrefix(m.Path, "/var")
		} else if !at(m.Path) {
			// Another link in the image has moved it, and still leads to it.
			m.File, m.Line = "", 0
			seen = append(seen, m)
		}
		volumes.List = append(volumes.List, m)
	}
	for i := range seen {
		m := &seen[i]
		volume, _ := volumes.At(m.Path)
		switch {
		case m.Path == "/":
			m.Type, m.Opaque = "image", false
		case volume.Path != m.Path && slices.Contains([]string{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/run/.containerenv", c.TerminationMessagePath}, m.Path):
			m.Type, m.Opaque = "engine", false
		case volume.Source != "":
			m.Source, m.Volume, m.Type, m.Opaque = volumes.HostPath(m.Path), volume.Volume, "", false
		case volume.Path == m.Path:
			m.Volume, m.Type, m.Opaque = volume.Volume, volume.Type, volume.Opaque
		case !slices.Contains([]string{"proc", "sysfs", "cgroup", "cgroup2", "tmpfs", "devpts", "devtmpfs", "dev", "mqueue"}, m.Type):
			// The runtime or a plug-in has added it, from somewhere on the node.
			m.Opaque = true
		}
	}
	slices.SortStableFunc(seen, func(a, b controls.Mount) int { return strings.Compare(a.Path, b.Path) })
	return seen
}
