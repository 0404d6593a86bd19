package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// learnCluster reads what does not depend on the pod. The run goes on without what it may not read.
func (r *run) learnCluster(ctx context.Context) {
	var reading sync.WaitGroup
	reading.Go(func() {
		if node, err := cluster.Nodes.Get(ctx, r.Client, "", r.nodeName); err == nil {
			r.node = *node
		} else {
			r.leaveUntested("the versions of the kubelet and the runtime: " + err.Error())
		}
	})
	reading.Go(func() { r.server, _ = r.Client.Version(ctx) })
	reading.Go(func() {
		var err error
		if r.apiServers, err = apiServers(ctx, r.Client); err != nil {
			r.leaveUntested("some of the API server's addresses: " + err.Error())
		}
	})
	reading.Wait()
	close(r.learned)
}

// apiServers returns the address of the API server's Service, and then those behind it.
func apiServers(ctx context.Context, client *cluster.Client) (found []netip.AddrPort, err error) {
	const name = "kubernetes"
	add := func(host string, port int32) {
		if address, err := netip.ParseAddr(host); err == nil {
			found = append(found, netip.AddrPortFrom(address, uint16(port)))
		}
	}
	service, serviceErr := cluster.Services.Get(ctx, client, metav1.NamespaceDefault, name)
	if serviceErr == nil && len(service.Spec.Ports) > 0 {
		add(service.Spec.ClusterIP, service.Spec.Ports[0].Port)
	}
	slicesKind := cluster.Kind[discoveryv1.EndpointSlice]{Group: discoveryv1.GroupName, Version: "v1", Resource: "endpointslices", Kind: "EndpointSlice"}
	slice, err := slicesKind.Get(ctx, client, metav1.NamespaceDefault, name)
	if err == nil && len(slice.Ports) > 0 && slice.Ports[0].Port != nil {
		for _, endpoint := range slice.Endpoints {
			add(append(endpoint.Addresses, "")[0], *slice.Ports[0].Port)
		}
	}
	return found, cmp.Or(serviceErr, err)
}

func appendAddress(addresses []netip.Addr, text string) []netip.Addr {
	if address, err := netip.ParseAddr(text); err == nil && !slices.Contains(addresses, address) {
		return append(addresses, address)
	}
	return addresses
}

func (r *run) nodeAddresses() (addresses []netip.Addr) {
	for _, address := range r.node.Status.Addresses {
		addresses = appendAddress(addresses, address.Address)
	}
	if r.standing != nil {
		addresses = appendAddress(addresses, r.standing.Status.HostIP)
	}
	return addresses
}

// describeOnce begins to ask about the first copy of a manifest that runs.
func (r *run) describeOnce(pod *corev1.Pod) {
	if r.declared == nil {
		r.declared = begin(func() (kubemodel.Description, error) { return r.describe(r.life, pod) })
	}
}

// describe returns the API server's word on a pod. For a copy, that is as if it had none of the run's changes.
func (r *run) describe(ctx context.Context, pod *corev1.Pod) (kubemodel.Description, error) {
	reviewed := begin(func() (powers, error) { return r.review(ctx, pod), nil })
	known := []metav1.Object{}
	world := policiesOf(ctx, r.Client, pod.Namespace, r.usersName)
	if services, err := cluster.Services.List(ctx, r.Client, pod.Namespace, cluster.Filter{}); err == nil {
		for _, service := range services {
			known = append(known, service)
		}
	} else {
		world.NoteUnknown(err.Error(), controls.PortsSection)
	}
	// Without it, what a policy says of namespaces by their labels is unknown.
	if namespace, err := cluster.Namespaces.Get(ctx, r.Client, "", pod.Namespace); err == nil {
		known = append(known, namespace)
	}
	if class := pod.Spec.RuntimeClassName; class != nil {
		// Without it, the description has a gap of its own.
		if found, err := cluster.RuntimeClasses.Get(ctx, r.Client, "", *class); err == nil {
			found.Name = r.usersName(found.Name)
			known = append(known, found)
		}
	}
	if r.manifest != nil {
		known, pod = append(known, r.copies.unmade...), r.copies.restate(pod)
		for _, why := range r.surroundings.policyGaps {
			world.NoteUnknown(why, controls.PoliciesSection)
		}
	}
	claims, unseenClaims := readClaims(ctx, r.Client, pod)
	description, err := describeIn(world, pod, r.Container, append(claims, known...)...)
	if err != nil {
		return description, failure(err.Error(), "")
	}
	found, err := reviewed.await(ctx)
	if err != nil {
		return description, err
	}
	select {
	case <-r.learned:
	case <-ctx.Done():
		return description, context.Cause(ctx)
	}
	c := description.Controls
	for i, mount := range c.Mounts.List {
		c.Mounts.List[i].Opaque = mount.Opaque || slices.Contains(unseenClaims, mount.Volume)
	}
	for _, allowed := range slices.Concat(c.Policies.Ingress.Allowed, c.Policies.Egress.Allowed) {
		if allowed.Pods != nil {
			allowed.Pods.Namespaces = r.usersName(allowed.Pods.Namespaces)
		}
	}
	c.Permissions, c.Gaps = found.permissions, append(c.Gaps, found.gaps...)
	c.Orchestration.Namespace, c.Orchestration.NodeAddresses = r.usersName(c.Orchestration.Namespace), r.nodeAddresses()
	for _, address := range r.apiServers {
		c.Orchestration.APIServer = append(c.Orchestration.APIServer, controls.Endpoint{Address: address.Addr(), Port: address.Port()})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// An image that was loaded, and not pulled, has only the digest of its configuration.
	if r.digest = description.Digest; r.digest == "" && strings.HasPrefix(statusOf(pod, r.Container).ImageID, "sha256:") {
		r.digest = statusOf(pod, r.Container).ImageID
	}
	return description, nil
}

// usersName returns the name of the object that the run's own stands for.
func (r *run) usersName(name string) string {
	if r.manifest == nil {
		return name
	}
	return r.copies.usersName(name)
}

func describeIn(world *kubemodel.World, live *corev1.Pod, container string, known ...metav1.Object) (kubemodel.Description, error) {
	object, err := kubemodel.Live(live)
	if err = cmp.Or(err, world.AddLive(known...)); err != nil {
		return kubemodel.Description{}, err
	}
	pod, err := world.PodOf(object)
	if err != nil {
		return kubemodel.Description{}, err
	}
	return world.Describe(pod, container)
}

// policiesOf returns the network policies that may bear on a namespace, and notes as unknown any that could not be read.
func policiesOf(ctx context.Context, client *cluster.Client, namespace string, rename func(string) string) *kubemodel.World {
	world := &kubemodel.World{Live: true}
	add := func(err error) {
		if err != nil {
			world.NoteUnknown(err.Error(), controls.PoliciesSection)
		}
	}
	own, err := cluster.NetworkPolicies.List(ctx, client, namespace, cluster.Filter{})
	add(err)
	for _, policy := range own {
		policy.Name = rename(policy.Name)
		add(world.AddLive(policy))
	}
	foreign, err := foreignPolicies(ctx, client, namespace)
	add(cmp.Or(err, world.AddLive(foreign...)))
	return world
}

// foreignPolicies asks only for the kinds that the cluster has: a request for another may be forbidden all the same.
func foreignPolicies(ctx context.Context, client *cluster.Client, namespace string) (found []metav1.Object, err error) {
	served, err := client.GroupVersions(ctx)
	if err != nil {
		return nil, err
	}
	for _, foreign := range kubemodel.ForeignPolicies() {
		within := namespace
		if foreign.Clusterwide {
			within = ""
		}
		// An older or a newer release of the vendor's has the kind in another version.
		for _, groupVersion := range served {
			version, isOfGroup := strings.CutPrefix(groupVersion, foreign.Group+"/")
			if !isOfGroup {
				continue
			}
			kind := cluster.Kind[unstructured.Unstructured]{Group: foreign.Group, Version: version, Resource: foreign.Resource}
			err := kind.Each(ctx, client, within, cluster.Filter{}, func(policy *unstructured.Unstructured) { found = append(found, policy) })
			if err == nil {
				break
			} else if !cluster.IsNotFound(err) {
				return found, err
			}
		}
	}
	return found, nil
}

// shielding says why a witness pod's silence may not be the workload's doing, or returns nil.
func shielding(ctx context.Context, client *cluster.Client, pod *corev1.Pod) *decoy.Unavailable {
	shielded := func(why string) *decoy.Unavailable {
		return &decoy.Unavailable{
			Why: "a policy may keep the workload from the witness pod and let the baseline in: " + why,
			Fix: "name a namespace that no policy isolates with --helper-namespace, and let sandcheck list its policies",
		}
	}
	described, err := describeIn(policiesOf(ctx, client, pod.Namespace, func(name string) string { return name }), pod, helperName)
	if err != nil {
		return shielded(err.Error())
	}
	for _, gap := range described.Controls.Gaps {
		if gap.Section == controls.PoliciesSection {
			return shielded(gap.Why)
		}
	}
	ingress := described.Controls.Policies.Ingress
	if len(ingress.IsolatedBy) == 0 || slices.ContainsFunc(ingress.Allowed, func(a controls.Allowance) bool { return a.Block == nil && a.Pods == nil && len(a.Ports) == 0 }) {
		return nil
	}
	return shielded(fmt.Sprintf("%s selects it", ingress.IsolatedBy[0]))
}
