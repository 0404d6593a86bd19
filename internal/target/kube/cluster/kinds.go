package cluster

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// Kind is a kind of object that decodes into T. For a kind with no Go type, T is unstructured.Unstructured.
// The namespace is "" for a kind that has none, and for a list of all namespaces.
type Kind[T any] struct{ Group, Version, Resource, Kind string }

// The kinds that Kubernetes itself defines.
var (
	Pods                = Kind[corev1.Pod]{"", "v1", "pods", "Pod"}
	Namespaces          = Kind[corev1.Namespace]{"", "v1", "namespaces", "Namespace"}
	Nodes               = Kind[corev1.Node]{"", "v1", "nodes", "Node"}
	Services            = Kind[corev1.Service]{"", "v1", "services", "Service"}
	ServiceAccounts     = Kind[corev1.ServiceAccount]{"", "v1", "serviceaccounts", "ServiceAccount"}
	Events              = Kind[corev1.Event]{"", "v1", "events", "Event"}
	Jobs                = Kind[batchv1.Job]{"batch", "v1", "jobs", "Job"}
	NetworkPolicies     = Kind[networkingv1.NetworkPolicy]{"networking.k8s.io", "v1", "networkpolicies", "NetworkPolicy"}
	RuntimeClasses      = Kind[nodev1.RuntimeClass]{"node.k8s.io", "v1", "runtimeclasses", "RuntimeClass"}
	Roles               = Kind[rbacv1.Role]{rbacv1.GroupName, "v1", "roles", "Role"}
	RoleBindings        = Kind[rbacv1.RoleBinding]{rbacv1.GroupName, "v1", "rolebindings", "RoleBinding"}
	ClusterRoles        = Kind[rbacv1.ClusterRole]{rbacv1.GroupName, "v1", "clusterroles", "ClusterRole"}
	ClusterRoleBindings = Kind[rbacv1.ClusterRoleBinding]{rbacv1.GroupName, "v1", "clusterrolebindings", "ClusterRoleBinding"}

	accessReviews = Kind[authorizationv1.SubjectAccessReview]{authorizationv1.GroupName, "v1", "subjectaccessreviews", "SubjectAccessReview"}
)

// pageSize is how many objects one request lists.
const pageSize = 250

// Filter narrows a list by a label selector and a field selector. Either may be empty.
type Filter struct{ Labels, Fields string }

func (k Kind[T]) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: k.Version, Resource: k.Resource}
}

// place is where the objects of one kind and namespace are.
type place struct {
	resource  schema.GroupVersionResource
	namespace string
}

func (c *Client) at(p place) dynamic.ResourceInterface {
	return c.objects.Resource(p.resource).Namespace(p.namespace)
}

func (p place) request(verb, name string) request {
	return request{verb, p.resource.GroupResource().String(), p.namespace, name}
}

// Get reads one object.
func (k Kind[T]) Get(ctx context.Context, c *Client, namespace, name string) (*T, error) {
	p := place{k.resource(), namespace}
	object, err := c.at(p).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, c.failed(p.request("get", name), err)
	}
	return k.decode(object)
}

// Each visits every object that matches, holding one page at a time. All pages are of one moment, which the
// server keeps for a few minutes only, so visit should be quick.
func (k Kind[T]) Each(ctx context.Context, c *Client, namespace string, filter Filter, visit func(*T)) error {
	return c.each(ctx, place{k.resource(), namespace}, filter, func(object *unstructured.Unstructured) error {
		decoded, err := k.decode(object)
		if err == nil {
			visit(decoded)
		}
		return err
	})
}

// List returns every object that matches.
func (k Kind[T]) List(ctx context.Context, c *Client, namespace string, filter Filter) ([]*T, error) {
	var all []*T
	if err := k.Each(ctx, c, namespace, filter, func(object *T) { all = append(all, object) }); err != nil {
		return nil, err
	}
	return all, nil
}

func (c *Client) each(ctx context.Context, p place, filter Filter, visit func(*unstructured.Unstructured) error) error {
	options := metav1.ListOptions{LabelSelector: filter.Labels, FieldSelector: filter.Fields, Limit: pageSize}
	for {
		page, err := c.at(p).List(ctx, options)
		if err != nil {
			return c.failed(p.request("list", ""), err)
		}
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return err
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

// Submit creates an object that is to stay, or one that the server does not store. See Create for others.
func (k Kind[T]) Submit(ctx context.Context, c *Client, object *T) (*T, error) {
	encoded, err := k.encode(object)
	if err != nil {
		return nil, err
	}
	return k.submit(ctx, c, encoded)
}

func (k Kind[T]) submit(ctx context.Context, c *Client, object *unstructured.Unstructured) (*T, error) {
	p := place{k.resource(), object.GetNamespace()}
	created, err := c.at(p).Create(ctx, object, metav1.CreateOptions{})
	if err != nil {
		return nil, c.failed(p.request("create", object.GetName()), err)
	}
	return k.decode(created)
}

// Delete asks for an object's end as its user would, with the grace period that the object states, and does
// not wait. An object that is gone already is no error.
func (k Kind[T]) Delete(ctx context.Context, c *Client, namespace, name string) error {
	return c.delete(ctx, place{k.resource(), namespace}, name, metav1.DeleteOptions{})
}

func (c *Client) delete(ctx context.Context, p place, name string, options metav1.DeleteOptions) error {
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	err := c.at(p).Delete(ctx, name, options)
	// A conflict says that the name is another object's by now.
	if IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return c.failed(p.request("delete", name), err)
}

func (k Kind[T]) encode(object *T) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, fmt.Errorf("encode a %s: %w", k.Kind, err)
	}
	// The converter hands an unstructured object's own map back.
	encoded := (&unstructured.Unstructured{Object: fields}).DeepCopy()
	encoded.SetGroupVersionKind(k.resource().GroupVersion().WithKind(k.Kind))
	return encoded, nil
}

func (k Kind[T]) decode(object *unstructured.Unstructured) (*T, error) {
	if same, ok := any(object).(*T); ok {
		return same, nil
	}
	decoded := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, decoded); err != nil {
		return nil, fmt.Errorf("decode the %s %s: %w", k.Kind, object.GetName(), err)
	}
	return decoded, nil
}
