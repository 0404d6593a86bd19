package kubemodel

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/sandcheck/sandcheck/controls"
)

// maxListed bounds each list that other objects add to a container's controls. Past it there is a Gap.
const maxListed = 500

// These stand for namespaces in the index of policies: that of an object which names none, and any that is named.
const (
	unnamedNamespace = ""
	namedNamespaces  = "*"
)

func (w *World) indexPolicies() (selectorIndex[*policy], map[string]*policy) {
	var all []selecting[*policy]
	first := map[string]*policy{}
	for _, p := range w.policies {
		namespace, other := p.from.Namespace(), namedNamespaces
		// An export has the managed policy beside its template.
		if _, exported := w.last("NetworkPolicy", namespace, p.name); exported && p.from.Kind != "NetworkPolicy" {
			continue
		}
		if p.from.Value.GetNamespace() == "" {
			other = unnamedNamespace
		}
		all = append(all, selecting[*policy]{namespace, p.selector, p}, selecting[*policy]{other, p.selector, p})
		first[namespace] = cmp.Or(first[namespace], p)
	}
	return indexSelectors(all), first
}

func (d *describer) policies() *controls.Policies {
	pod, section := d.pod, &controls.Policies{Origin: d.pod.place.at("metadata/labels")}
	for _, namespace := range []string{"", pod.Namespace} {
		if foreign, found := d.world.foreign[namespace]; found {
			d.noteUnknown(foreign.Origin(), fmt.Sprintf("%s of %s is not interpreted, and may allow or deny anything", foreign, foreign.GroupVersionKind().Group), controls.PoliciesSection)
		}
	}
	selected, perhaps := d.index.policies.selecting(pod.Namespace, pod)
	if pod.managed != nil && !slices.ContainsFunc(selected, func(p *policy) bool { return p.name == pod.managed.name }) {
		selected = append(selected, pod.managed)
	}
	if pod.Spec.HostNetwork {
		if section.Origin = pod.place.at("spec/hostNetwork"); len(selected) > 0 {
			d.assume("no NetworkPolicy applies to it, as most network plugins take a pod on the node's network for the node")
		}
		return section
	}
	if len(perhaps) > 0 {
		d.noteUnknown(perhaps[0].origin, "whether the NetworkPolicy "+perhaps[0].name+" selects it goes by a label that its controller sets", controls.PoliciesSection)
	}
	if strings.TrimSpace(pod.Annotations["k8s.v1.cni.cncf.io/networks"]) != "" && len(selected) > 0 {
		d.noteUnknown(pod.place.at("metadata/annotations"), "it asks Multus for more networks, on which no NetworkPolicy applies", controls.PoliciesSection)
	}
	d.noteUnknownOtherNamespaces()
	if len(selected) == 0 {
		if other := d.index.firstPolicy[pod.Namespace]; other != nil && len(perhaps) == 0 {
			d.assume("no policy of its namespace selects it: " + other.name + " is for pods with " + other.selector.String())
		}
		return section
	}
	section.Origin = selected[0].origin
	for _, p := range selected {
		if !d.apply(&section.Ingress, p.name, p.ingress) || !d.apply(&section.Egress, p.name, p.egress) {
			d.noteUnknown(p.origin, fmt.Sprintf("its policies have more than the limit of %d names or peers", maxListed), controls.PoliciesSection)
			break
		}
	}
	return section
}

// noteUnknownOtherNamespaces looks for a policy that would select the pod if what names no namespace were
// applied to another than the default.
func (d *describer) noteUnknownOtherNamespaces() {
	others := unnamedNamespace
	if d.pod.Of.Value.GetNamespace() == "" {
		others = namedNamespaces
	}
	selected, _ := d.index.policies.selecting(others, d.pod)
	if i := slices.IndexFunc(selected, func(p *policy) bool { return p.from.Namespace() != d.pod.Namespace }); i >= 0 {
		d.noteUnknown(selected[i].origin, "the NetworkPolicy "+selected[i].name+" selects it if they are applied to one namespace, which only one of them names", controls.PoliciesSection)
	}
}

// apply adds one direction of a policy, and reports whether all of it had room.
func (d *describer) apply(traffic *controls.Traffic, name string, rules direction) bool {
	if !rules.isolates {
		return true
	}
	if len(traffic.IsolatedBy) >= maxListed {
		return false
	}
	if !slices.Contains(traffic.IsolatedBy, name) {
		traffic.IsolatedBy = append(traffic.IsolatedBy, name)
	}
	for _, p := range rules.peers {
		if len(traffic.Allowed) >= maxListed {
			return false
		}
		allowance := p.Allowance
		allowance.Ports, allowance.Except = slices.Clone(p.Ports), slices.Clone(p.Except)
		if p.Block != nil {
			allowance.Block = new(*p.Block)
		}
		if p.Pods != nil {
			allowance.Pods = new(*p.Pods)
			replicas := min(d.pod.matchesReplica(p.pods), d.matchesOwnNamespace(p.namespaces))
			allowance.Pods.Replicas, allowance.Pods.Unsure = replicas != misses, replicas == mayMatch
		}
		traffic.Allowed = append(traffic.Allowed, allowance)
	}
	return true
}

func (d *describer) matchesOwnNamespace(selector labels.Selector) match {
	if selector == nil {
		return matches
	}
	set := labels.Set{}
	namespace, seen := d.world.last("Namespace", "", d.pod.Namespace)
	if seen {
		maps.Copy(set, namespace.Value.GetLabels())
	}
	set[corev1.LabelMetadataName] = d.pod.Namespace
	return matchOf(selector, set, func(key string) bool { return !seen && key != corev1.LabelMetadataName })
}

// indexServices has the Services that lead in from outside the cluster.
func (w *World) indexServices() selectorIndex[Object] {
	var all []selecting[Object]
	for _, object := range w.byKind["Service"] {
		spec := object.Value.(*corev1.Service).Spec
		isOutward := spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeLoadBalancer || len(spec.ExternalIPs) > 0
		// Unlike a policy's, a Service's empty selector selects nothing.
		if isOutward && len(spec.Selector) > 0 {
			all = append(all, selecting[Object]{object.Namespace(), labels.SelectorFromValidatedSet(spec.Selector), object})
		}
	}
	return indexSelectors(all)
}

// ports are the whole pod's, since any of its containers can listen on any of them.
func (d *describer) ports() *controls.Ports {
	ports, named := &controls.Ports{Origin: d.at("ports")}, map[string]int32{}
	put := func(origin controls.Origin, protocol corev1.Protocol, number int32, address netip.Addr) {
		if len(ports.List) == 0 {
			ports.Origin = origin
		}
		if origin.File != ports.File {
			origin.Line = 0
		}
		if len(ports.List) < maxListed {
			ports.List = append(ports.List, controls.Port{Protocol: protocolOf(protocol), Number: uint16(number), HostAddress: cmp.Or(address, netip.IPv4Unspecified()), Line: origin.Line})
		}
	}
	for _, c := range d.all {
		for i, port := range c.Ports {
			if named[port.Name] = port.ContainerPort; port.HostPort != 0 && !d.pod.Spec.HostNetwork {
				address, _ := netip.ParseAddr(port.HostIP)
				put(d.pod.place.at(c.path+"ports/"+strconv.Itoa(i)+"/hostPort"), port.Protocol, port.ContainerPort, address)
			}
		}
	}
	services, perhaps := d.index.services.selecting(d.pod.Namespace, d.pod)
	for _, service := range append(services, perhaps...) {
		for i, port := range service.Value.(*corev1.Service).Spec.Ports {
			number := cmp.Or(port.TargetPort.IntVal, port.Port)
			if port.TargetPort.Type == intstr.String && port.TargetPort.StrVal != "" {
				number = named[port.TargetPort.StrVal]
			}
			if number != 0 {
				put(service.Place.at("spec/ports/"+strconv.Itoa(i)), port.Protocol, number, netip.Addr{})
			}
		}
	}
	return ports
}
