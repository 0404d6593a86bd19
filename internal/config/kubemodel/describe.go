package kubemodel

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
)

// Description is what the objects declare about one container.
type Description struct {
	// Controls leave out what the objects cannot tell, and have a Gap for it. They share no memory with
	// another Description.
	Controls *controls.Controls
	// Digest is the image's, if the reference or the pod's status has it.
	Digest string
	// Assumptions are the defaults that were taken, and what was written in vain.
	Assumptions []string
	// Secrets are the values of variables whose names look secret.
	Secrets []string
}

// describer puts one container into the terms of an engine, and adds what is Kubernetes' own.
type describer struct {
	Description
	world      *World
	index      *index
	pod        *Pod
	own        Container
	all        []Container
	volumes    map[string]int
	definition container.Definition
}

// Describe returns the declared controls of the container of that name.
func (w *World) Describe(pod *Pod, name string) (Description, error) {
	all := pod.Containers()
	i := slices.IndexFunc(all, func(c Container) bool { return c.Name == name })
	if i < 0 {
		var names []string
		for _, c := range all {
			names = append(names, c.Name)
		}
		return Description{}, fmt.Errorf("%s has no container %q; it has %s", pod.Of, name, strings.Join(names, ", "))
	}
	d := &describer{world: w, index: w.index(), pod: pod, own: all[i], all: all, volumes: map[string]int{}}
	for i, volume := range pod.Spec.Volumes {
		d.volumes[volume.Name] = i
	}
	// containerd and CRI-O have Docker's defaults, apart from those that are set below.
	d.definition = container.Definition{Engine: container.Docker, Origin: d.at("name"), Gaps: slices.Clone(w.gaps)}
	d.Assumptions = slices.Clone(pod.assumptions)
	if len(pod.unknown) > 0 && !w.Live {
		d.assume("the API server drops these unknown fields: " + strings.Join(pod.unknown[:min(len(pod.unknown), 10)], ", "))
	}
	orchestration := d.runtime()
	orchestration.Violations = d.violations()
	d.image()
	d.user()
	d.privileges()
	d.profiles()
	d.namespaces()
	d.limits()
	d.devices()
	d.environment()
	d.neighbours()
	mounts := d.mounts()
	tokens, policies, ports := d.tokens(), d.policies(), d.ports()
	var permissions *controls.Permissions
	if !w.Live {
		permissions = d.permissions()
	}
	if pod.Spec.OS != nil && pod.Spec.OS.Name == corev1.Windows {
		d.noteUnknown(pod.place.at("spec/os"), "it is a pod for Windows, whose restrictions are not read", container.AllSections()...)
	}
	c := d.definition.Controls()
	c.Orchestration, c.Tokens, c.Policies, c.Ports, c.Permissions = orchestration, tokens, policies, ports, permissions
	c.Platform = Platform(orchestration.Origin)
	addMounts(c.Mounts, append(mounts, d.automaticMount(tokens)...))
	d.settleNonRoot(c)
	d.Controls = c
	return d.Description, nil
}

// at returns the place of a field of the container.
func (d *describer) at(path string) controls.Origin { return d.pod.place.at(d.own.path + path) }

func (d *describer) noteUnknown(origin controls.Origin, why string, sections ...controls.Section) {
	d.definition.NoteUnknown(origin, why, sections...)
}

func (d *describer) assume(what string) {
	if !slices.Contains(d.Assumptions, what) {
		d.Assumptions = append(d.Assumptions, what)
	}
}

func (d *describer) image() {
	d.definition.Config.Image = d.own.Image
	d.definition.Place("Image", d.at("image"))
	_, d.Digest, _ = strings.Cut(d.own.Image, "@")
	for _, status := range slices.Concat(d.pod.Status.ContainerStatuses, d.pod.Status.InitContainerStatuses) {
		if _, digest, found := strings.Cut(status.ImageID, "@"); found && status.Name == d.own.Name && d.Digest == "" {
			d.Digest = digest
		}
	}
}

// neighbours notes what the pod's other containers can do to this one, or give to it.
func (d *describer) neighbours() {
	var privileged, firewall bool
	for _, other := range d.all {
		context := securityOf(other)
		if other.Name == d.own.Name {
			continue
		}
		if isTrue(context.Privileged) && !privileged {
			privileged = true
			d.noteUnknown(d.pod.place.at(other.path+"securityContext/privileged"), "the "+other.String()+" of its pod is privileged", controls.CapabilitiesSection)
		}
		if added, _ := capabilitiesOf(other); slices.Contains(added, "NET_ADMIN") && !firewall && !d.pod.Spec.HostNetwork {
			firewall = true
			d.noteUnknown(d.pod.place.at(other.path+"securityContext/capabilities"), "the "+other.String()+" has NET_ADMIN, and may set up a firewall for the pod", controls.FirewallSection)
		}
	}
	if isTrue(d.pod.Spec.ShareProcessNamespace) && len(d.all) > 1 {
		d.noteUnknown(d.pod.place.at("spec/shareProcessNamespace"), "it sees the processes of the pod's other containers, and may read their files and variables",
			controls.MountsSection, controls.EnvironmentSection)
	}
}

func isTrue(setting *bool) bool { return setting != nil && *setting }

func isFalse(setting *bool) bool { return setting != nil && !*setting }
