package kubemodel

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"

	"github.com/sandcheck/sandcheck/controls"
)

func securityOf(c Container) *corev1.SecurityContext {
	return cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
}

// contexts returns the container's settings, and the pod's, which count where it has none.
func (d *describer) contexts() (*corev1.SecurityContext, *corev1.PodSecurityContext) {
	return securityOf(d.own), cmp.Or(d.pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
}

// setting returns the place of a field of the container's securityContext, or else of the pod's.
func (d *describer) setting(field string) controls.Origin {
	return d.pod.place.at(d.own.path+"securityContext/"+field, "spec/securityContext/"+field)
}

// runtime goes by the handler. The name of a class proves nothing.
func (d *describer) runtime() *controls.Orchestration {
	origin := d.pod.place.at("spec/runtimeClassName")
	orchestration := &controls.Orchestration{Origin: origin, Namespace: d.pod.Namespace, RuntimeClass: *cmp.Or(d.pod.Spec.RuntimeClassName, new(""))}
	for _, other := range slices.Concat(d.pod.Spec.InitContainers, d.pod.Spec.Containers) {
		isInit := slices.ContainsFunc(d.pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == other.Name && c.RestartPolicy == nil })
		if other.Name != d.own.Name && !isInit {
			orchestration.Sidecars = append(orchestration.Sidecars, other.Name)
		}
	}
	d.definition.Place("Runtime", origin)
	if orchestration.RuntimeClass == "" {
		return orchestration
	}
	classes := d.world.named[identity{"RuntimeClass", "", orchestration.RuntimeClass}]
	handler := func(class Object) string { return class.Value.(*nodev1.RuntimeClass).Handler }
	switch {
	case len(classes) == 0 || handler(classes[0]) == "":
		d.noteUnknown(origin, "the handler of the RuntimeClass "+orchestration.RuntimeClass+" was not seen", controls.KernelSection)
	case slices.ContainsFunc(classes, func(class Object) bool { return handler(class) != handler(classes[0]) }):
		d.noteUnknown(origin, "the RuntimeClass "+orchestration.RuntimeClass+" is defined with several handlers", controls.KernelSection)
	default:
		orchestration.Handler, d.definition.Host.Runtime = handler(classes[0]), handler(classes[0])
		d.definition.Place("Runtime", classes[0].Place.at("handler"))
	}
	return orchestration
}

func (d *describer) user() {
	own, pod := d.contexts()
	d.definition.Place("User", d.setting("runAsUser"))
	if user := cmp.Or(own.RunAsUser, pod.RunAsUser); user != nil {
		d.definition.Config.User = strconv.FormatInt(*user, 10)
		if group := cmp.Or(own.RunAsGroup, pod.RunAsGroup); group != nil {
			d.definition.Config.User += ":" + strconv.FormatInt(*group, 10)
		}
	}
}

// settleNonRoot uses what runAsNonRoot tells of a user whom the image sets: the kubelet starts no root.
func (d *describer) settleNonRoot(c *controls.Controls) {
	own, pod := d.contexts()
	if c.Identity != nil || !isTrue(cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot)) {
		return
	}
	ofUser := d.setting("runAsUser")
	isOfUser := func(gap controls.Gap) bool { return gap.Origin == ofUser && strings.Contains(gap.Why, "the image") }
	c.Gaps = append(slices.DeleteFunc(c.Gaps, isOfUser), controls.Gap{
		Origin: d.setting("runAsNonRoot"), Section: controls.IdentitySection, Why: "its user is set by the image, though runAsNonRoot refuses root",
	})
}

// capabilitiesOf returns what a container adds and drops, as an engine would be told. In a pod ALL is
// added, then ALL is dropped, then names are added, and last names are dropped.
func capabilitiesOf(c Container) (added, dropped []string) {
	written := cmp.Or(securityOf(c).Capabilities, &corev1.Capabilities{})
	for _, capability := range written.Drop {
		// containerd adds the prefix itself, so a name that has it drops nothing.
		if name := strings.ToUpper(string(capability)); !strings.HasPrefix(name, "CAP_") {
			dropped = append(dropped, name)
		}
	}
	for _, capability := range written.Add {
		if name := strings.TrimPrefix(strings.ToUpper(string(capability)), "CAP_"); !slices.Contains(dropped, name) {
			added = append(added, name)
		}
	}
	return added, dropped
}

func (d *describer) securityOption(option string, origin controls.Origin) {
	host := &d.definition.Host
	d.definition.Place("SecurityOpt/"+strconv.Itoa(len(host.SecurityOpt)), origin)
	host.SecurityOpt = append(host.SecurityOpt, option)
}

func (d *describer) privileges() {
	own, host := securityOf(d.own), &d.definition.Host
	host.Privileged, host.ReadonlyRootfs = isTrue(own.Privileged), isTrue(own.ReadOnlyRootFilesystem)
	host.CapAdd, host.CapDrop = capabilitiesOf(d.own)
	d.definition.Place("Privileged", d.at("securityContext/privileged"))
	d.definition.Place("ReadonlyRootfs", d.at("securityContext/readOnlyRootFilesystem"))
	d.definition.Place("CapAdd", d.at("securityContext/capabilities"))

	escalation := d.at("securityContext/allowPrivilegeEscalation")
	closed := isFalse(own.AllowPrivilegeEscalation) && !host.Privileged
	d.securityOption("no-new-privileges="+strconv.FormatBool(closed), escalation)
	if closed && slices.Contains(host.CapAdd, "SYS_ADMIN") {
		d.noteUnknown(escalation, "Kubernetes does not promise allowPrivilegeEscalation: false to a container with SYS_ADMIN", controls.EscalationSection)
	}
	if own.ProcMount != nil && *own.ProcMount == corev1.UnmaskedProcMount {
		d.securityOption("systempaths=unconfined", d.at("securityContext/procMount"))
		d.definition.Place("MaskedPaths", d.at("securityContext/procMount"))
	}
}

func (d *describer) profiles() {
	own, pod := d.contexts()
	seccomp := cmp.Or(own.SeccompProfile, pod.SeccompProfile, &corev1.SeccompProfile{})
	switch origin := d.setting("seccompProfile"); {
	case isTrue(own.Privileged):
		// It gets no profile, whatever it asks for.
		return
	case seccomp.Type == corev1.SeccompProfileTypeRuntimeDefault:
		d.securityOption("seccomp=builtin", origin)
	case seccomp.Type == corev1.SeccompProfileTypeLocalhost:
		d.securityOption("seccomp=localhost", origin)
	default:
		if d.securityOption("seccomp=unconfined", origin); seccomp.Type == "" {
			d.assume("the kubelet does not have seccompDefault, so a container with no seccompProfile has no filter")
		}
	}
	// Only a named profile is sure to apply: the default is passed over on a node without AppArmor.
	annotated := d.pod.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+d.own.Name]
	if profile := cmp.Or(own.AppArmorProfile, pod.AppArmorProfile); profile != nil && (own.AppArmorProfile != nil || annotated == "") {
		if profile.Type == corev1.AppArmorProfileTypeLocalhost && profile.LocalhostProfile != nil {
			d.securityOption("apparmor="+*profile.LocalhostProfile, d.setting("appArmorProfile"))
		}
	} else if name, isLocal := strings.CutPrefix(annotated, corev1.DeprecatedAppArmorBetaProfileNamePrefix); isLocal {
		d.securityOption("apparmor="+name, d.pod.place.at("metadata/annotations"))
	}
}

func (d *describer) namespaces() {
	spec, host := &d.pod.Spec, &d.definition.Host
	place := func(part, field string) { d.definition.Place(part, d.pod.place.at("spec/"+field)) }
	place("NetworkMode", "hostNetwork")
	if spec.HostNetwork {
		host.NetworkMode, host.UTSMode = "host", "host"
		place("UTSMode", "hostNetwork")
	}
	if spec.HostPID {
		host.PidMode = "host"
		place("PidMode", "hostPID")
	}
	if spec.HostIPC {
		host.IpcMode = "host"
		place("IpcMode", "hostIPC")
	}
	if isFalse(spec.HostUsers) {
		host.UsernsMode = "private"
	}
}
