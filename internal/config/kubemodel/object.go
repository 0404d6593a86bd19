// Package kubemodel knows what Kubernetes makes of its objects: the pod that a workload starts, and the
// controls that the objects round it give to each container. It serves files and live objects alike,
// and does no I/O.
package kubemodel

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apijson "sigs.k8s.io/json"

	"github.com/sandcheck/sandcheck/controls"
)

// Object is one object of the API that bears on a pod.
type Object struct {
	metav1.TypeMeta
	// Value is a pointer to its type of k8s.io/api, such as *corev1.Pod. Other kinds have private types.
	Value metav1.Object
	// JSON is the whole object as it was written. It may be nil.
	JSON []byte
	// Place is nil for a live object.
	Place Place
	// Unknown lists the fields that its kind does not have, which the API server drops or refuses.
	Unknown []string
}

// Place tells where the value at a path such as "spec/containers/0/image" stands. For one that is
// absent it tells the nearest that would hold it, and false.
type Place func(path string) (origin controls.Origin, found bool)

// at returns the place of the first of the paths that is there, or else the nearest to the first.
func (p Place) at(paths ...string) controls.Origin {
	if p == nil {
		return controls.Origin{Seen: controls.ByEngine, Whose: controls.OfWorkload}
	}
	nearest, found := p(paths[0])
	for _, path := range paths[1:] {
		if origin, isThere := p(path); !found && isThere {
			return origin
		}
	}
	return nearest
}

func (p Place) below(prefix string) Place {
	if p == nil {
		return nil
	}
	return func(path string) (controls.Origin, bool) { return p(prefix + path) }
}

// Origin returns where the object stands.
func (o Object) Origin() controls.Origin { return o.Place.at("kind") }

// Name returns its name, or the start of one that the API server completes.
func (o Object) Name() string { return cmp.Or(o.Value.GetName(), o.Value.GetGenerateName()) }

// Namespace returns its namespace, which is "default" where it names none.
func (o Object) Namespace() string { return cmp.Or(o.Value.GetNamespace(), metav1.NamespaceDefault) }

// String returns the kind and the name, as in "Deployment agents/coder".
func (o Object) String() string {
	if o.Value.GetNamespace() == "" {
		return strings.TrimSpace(o.Kind + " " + o.Name())
	}
	return o.Kind + " " + o.Value.GetNamespace() + "/" + o.Name()
}

// errorf returns an error about the value at a path.
func (o Object) errorf(path, format string, args ...any) error {
	err := fmt.Errorf("%s: %w", o, fmt.Errorf(format, args...))
	if origin := o.Place.at(path); origin.File != "" {
		return fmt.Errorf("%s:%d: %w", origin.File, origin.Line, err)
	}
	return err
}

const (
	sandboxGroup    = "agents.x-k8s.io"
	extensionsGroup = "extensions.agents.x-k8s.io"
)

// knownKind is a kind that is read, with its present apiVersion.
type knownKind struct {
	name, apiVersion string
	blank            func() metav1.Object
}

func kindOf[T any, P interface {
	*T
	metav1.Object
}](name, apiVersion string) knownKind {
	return knownKind{name, apiVersion, func() metav1.Object { return P(new(T)) }}
}

var knownKinds = sync.OnceValue(func() []knownKind {
	const core, apps, batch, rbac, extensions = "v1", "apps/v1", "batch/v1", rbacv1.GroupName + "/v1", extensionsGroup + "/v1beta1"
	return []knownKind{
		kindOf[corev1.Pod]("Pod", core),
		kindOf[corev1.PodTemplate]("PodTemplate", core),
		kindOf[corev1.ReplicationController]("ReplicationController", core),
		kindOf[appsv1.Deployment]("Deployment", apps),
		kindOf[appsv1.ReplicaSet]("ReplicaSet", apps),
		kindOf[appsv1.StatefulSet]("StatefulSet", apps),
		kindOf[appsv1.DaemonSet]("DaemonSet", apps),
		kindOf[batchv1.Job]("Job", batch),
		kindOf[batchv1.CronJob]("CronJob", batch),
		kindOf[sandbox]("Sandbox", sandboxGroup+"/v1beta1"),
		kindOf[sandboxTemplate]("SandboxTemplate", extensions),
		kindOf[sandboxWarmPool]("SandboxWarmPool", extensions),
		kindOf[sandboxClaim]("SandboxClaim", extensions),
		kindOf[networkingv1.NetworkPolicy]("NetworkPolicy", networkingv1.GroupName+"/v1"),
		kindOf[nodev1.RuntimeClass]("RuntimeClass", nodev1.GroupName+"/v1"),
		kindOf[rbacv1.Role]("Role", rbac),
		kindOf[rbacv1.ClusterRole]("ClusterRole", rbac),
		kindOf[rbacv1.RoleBinding]("RoleBinding", rbac),
		kindOf[rbacv1.ClusterRoleBinding]("ClusterRoleBinding", rbac),
		kindOf[corev1.Namespace]("Namespace", core),
		kindOf[corev1.ServiceAccount]("ServiceAccount", core),
		kindOf[corev1.Service]("Service", core),
		kindOf[corev1.LimitRange]("LimitRange", core),
		kindOf[corev1.PersistentVolume]("PersistentVolume", core),
		kindOf[corev1.PersistentVolumeClaim]("PersistentVolumeClaim", core),
		kindOf[keyHolder]("Secret", core),
		kindOf[keyHolder]("ConfigMap", core),
	}
})

// kindNamed takes no heed of case, so that a slip can be named.
func kindNamed(name string) (knownKind, bool) {
	i := slices.IndexFunc(knownKinds(), func(kind knownKind) bool { return strings.EqualFold(kind.name, name) })
	if i < 0 {
		return knownKind{}, false
	}
	return knownKinds()[i], true
}

// keyHolder is a Secret or a ConfigMap without its values.
type keyHolder struct {
	metav1.ObjectMeta `json:"metadata"`
	Type              corev1.SecretType  `json:"type"`
	Data              map[string]dropped `json:"data"`
	StringData        map[string]dropped `json:"stringData"`
}

// dropped stands for a value that is not kept.
type dropped struct{}

func (*dropped) UnmarshalJSON([]byte) error { return nil }

// blankFor returns nil for a type that has no bearing on a pod.
func blankFor(meta metav1.TypeMeta) (func() metav1.Object, error) {
	group := meta.GroupVersionKind().Group
	kind, known := kindNamed(meta.Kind)
	isOwn := known && (group == schema.FromAPIVersionAndKind(kind.apiVersion, "").Group || group == "extensions")
	switch {
	case isOwn && kind.name != meta.Kind:
		return nil, fmt.Errorf("there is no kind %s; write kind: %s", meta.Kind, kind.name)
	case isOwn:
		return kind.blank, nil
	case known && (!strings.Contains(group, ".") || group == sandboxGroup || group == extensionsGroup):
		return nil, fmt.Errorf("%.60q has no kind %s; write apiVersion: %s", meta.APIVersion, meta.Kind, kind.apiVersion)
	case isForeignPolicy(meta.Kind):
		return func() metav1.Object { return &foreignPolicy{} }, nil
	}
	return nil, nil
}

// Reads reports whether objects of a type bear on a pod, or were meant to.
func Reads(meta metav1.TypeMeta) bool {
	blank, err := blankFor(meta)
	return blank != nil || err != nil
}

// Decode reads an object as the API server does: the names of fields are case-sensitive. Its Value is
// nil if the type is none that Reads takes.
func Decode(meta metav1.TypeMeta, text []byte, place Place) (Object, error) {
	object := Object{TypeMeta: meta, JSON: text, Place: place}
	blank, err := blankFor(meta)
	if blank == nil {
		return object, err
	}
	value := blank()
	switch object.Value = value; value.(type) {
	case *keyHolder, *foreignPolicy:
		return object, apijson.UnmarshalCaseSensitivePreserveInts(text, value)
	}
	unknown, err := apijson.UnmarshalStrict(text, value, apijson.DisallowUnknownFields)
	for _, each := range unknown {
		if field, ok := errors.AsType[apijson.FieldError](each); ok {
			object.Unknown = append(object.Unknown, field.FieldPath())
		}
	}
	return object, err
}

// Live takes an object from a cluster: an *unstructured.Unstructured, or a pointer to a type of k8s.io/api.
func Live(value metav1.Object) (Object, error) {
	var meta metav1.TypeMeta
	if loose, ok := value.(*unstructured.Unstructured); ok {
		meta = metav1.TypeMeta{APIVersion: loose.GetAPIVersion(), Kind: loose.GetKind()}
	} else {
		// Clients leave the type out of what they have decoded.
		meta.Kind = reflect.TypeOf(value).Elem().Name()
		kind, _ := kindNamed(meta.Kind)
		meta.APIVersion = kind.apiVersion
	}
	text, err := json.Marshal(value)
	if err != nil {
		return Object{}, fmt.Errorf("read the %s %s: %w", meta.Kind, value.GetName(), err)
	}
	object, err := Decode(meta, text, nil)
	if err != nil {
		return Object{}, fmt.Errorf("read the %s %s: %w", meta.Kind, value.GetName(), err)
	}
	return object, nil
}
