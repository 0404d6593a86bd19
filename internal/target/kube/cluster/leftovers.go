package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
)

// madeKind is a kind of which a run may make objects.
type madeKind struct {
	resource    schema.GroupVersionResource
	clusterwide bool
	// isFirst marks what runs or gives rights. The others restrict or serve that, and must outlast it.
	isFirst bool
}

// madeKinds has Agent Sandbox's in a version that the server has, if any.
func madeKinds(served []string) []madeKind {
	kinds := []madeKind{
		{Pods.resource(), false, true}, {RoleBindings.resource(), false, true}, {ClusterRoleBindings.resource(), true, true},
		{NetworkPolicies.resource(), false, false}, {ServiceAccounts.resource(), false, false}, {Roles.resource(), false, false},
		{schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, false, false},
		{schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, false, false},
		{ClusterRoles.resource(), true, false}, {RuntimeClasses.resource(), true, false}, {Namespaces.resource(), true, false},
	}
	add := func(group, resource string, isFirst bool) {
		for _, version := range []string{"v1beta1", "v1alpha1"} {
			if slices.Contains(served, group+"/"+version) {
				kinds = append(kinds, madeKind{schema.GroupVersionResource{Group: group, Version: version, Resource: resource}, false, isFirst})
				return
			}
		}
	}
	const extensions = "extensions.agents.x-k8s.io"
	add("agents.x-k8s.io", "sandboxes", true)
	add(extensions, "sandboxclaims", true)
	add(extensions, "sandboxwarmpools", false)
	add(extensions, "sandboxtemplates", false)
	return kinds
}

// leftover is an object of a dead run's.
type leftover struct {
	place
	object  *unstructured.Unstructured
	isFirst bool
}

// leftoverTimeout is how long a dead run's pods may hold up a new run.
const leftoverTimeout = 30 * time.Second

// SweepAll removes what dead runs left, of every kind: in all namespaces where it may list those, and else in
// this one. While a dead run's pod is still there, all that may restrict it stays.
func (c *Client) SweepAll(ctx context.Context, namespace string) {
	// A fleet's pods share a client, and a namespace is asked about once.
	once, _ := c.swept.LoadOrStore(place{namespace: namespace}, new(sync.Once))
	once.(*sync.Once).Do(func() { c.sweepAll(ctx, namespace, leftoverTimeout) })
}

func (c *Client) sweepAll(ctx context.Context, namespace string, timeout time.Duration) {
	served, _ := c.GroupVersions(ctx)
	kinds := madeKinds(served)
	found := make([][]leftover, len(kinds))
	var looking sync.WaitGroup
	for i, kind := range kinds {
		looking.Go(func() { found[i] = c.leftoversOf(ctx, kind, namespace) })
	}
	looking.Wait()
	all := slices.Concat(found...)

	// Another run's leavings are no reason for this one to fail.
	for _, left := range all {
		if left.isFirst {
			_ = c.discard(ctx, left.place, left.object)
		}
	}
	timed, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// A run's pods and what is beside them have labels of their own, but one maker.
	busy := map[[2]string]bool{}
	makerOf := func(left leftover) [2]string {
		marks := left.object.GetAnnotations()
		return [2]string{marks[viewMark], marks[processMark]}
	}
	for _, left := range all {
		if left.isFirst && left.namespace != "" && left.resource != RoleBindings.resource() && !c.awaitPodsGone(ctx, timed, left) {
			busy[makerOf(left)] = true
		}
	}
	for _, left := range all {
		switch {
		case left.isFirst:
		case busy[makerOf(left)]:
			// Create must not sweep it either.
			once, _ := c.swept.LoadOrStore(left.place, new(sync.Once))
			once.(*sync.Once).Do(func() {})
		default:
			_ = c.discard(ctx, left.place, left.object)
		}
	}
}

func (c *Client) leftoversOf(ctx context.Context, kind madeKind, namespace string) (found []leftover) {
	within := place{resource: kind.resource}
	if !c.mayList(ctx, within) {
		if within.namespace = namespace; kind.clusterwide || !c.mayList(ctx, within) {
			return nil
		}
	} else if _, isDone := c.swept.LoadOrStore(kind, nil); isDone {
		return nil
	}
	_ = c.each(ctx, within, Filter{Labels: RunLabel}, func(object *unstructured.Unstructured) error {
		if c.isAbandoned(ctx, object) {
			found = append(found, leftover{place{kind.resource, object.GetNamespace()}, object, kind.isFirst})
		}
		return nil
	})
	return found
}

// mayList asks first, as a forbidden list of Secrets would alarm whoever reads the cluster's audit log.
func (c *Client) mayList(ctx context.Context, p place) bool {
	ownReviews := Kind[authorizationv1.SelfSubjectAccessReview]{authorizationv1.GroupName, "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview"}
	review, err := ownReviews.Submit(ctx, c, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Group: p.resource.Group, Resource: p.resource.Resource, Namespace: p.namespace},
	}})
	return err == nil && review.Status.Allowed
}

// awaitPodsGone looks at least once, and then until timed ends. A controller's pods have the run's label too.
func (c *Client) awaitPodsGone(ctx, timed context.Context, left leftover) bool {
	return wait.PollUntilContextCancel(timed, pollInterval, true, func(context.Context) (bool, error) {
		pods, err := Pods.List(ctx, c, left.namespace, Filter{Labels: RunLabel + "=" + left.object.GetLabels()[RunLabel]})
		return len(pods) == 0, err
	}) == nil
}
