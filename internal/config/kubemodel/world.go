package kubemodel

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/controls"
)

// World holds the objects among which pods run. Its zero value is empty. Once all are added, PodOf and
// Describe may be called concurrently, and each takes time only for the objects that bear on its pod.
type World struct {
	// Live says that the objects are a cluster's own. Describe then leaves Permissions to access
	// reviews, and takes no policy from a SandboxTemplate but the pod's own.
	Live bool

	// named has every definition of a name: files may hold several, and the weakest counts.
	named     map[identity][]Object
	byKind    map[string][]Object
	workloads map[identity]int
	// policies has the NetworkPolicies, and those that templates stand for.
	policies []*policy
	foreign  map[string]Object
	gaps     []controls.Gap
	// aggregating counts the ClusterRoles that take in others.
	aggregating int

	indexing sync.Mutex
	indexed  *index
}

// MaxAggregating bounds the ClusterRoles with an aggregationRule, each of which is tried on all the others.
const MaxAggregating = 100

// identity names an object. Its namespace is empty for one of the whole cluster.
type identity struct{ kind, namespace, name string }

// Add takes in an object, and passes over one with no Value. It refuses a policy that the API server would.
func (w *World) Add(object Object) error {
	if w.named == nil {
		w.named, w.byKind, w.foreign = map[identity][]Object{}, map[string][]Object{}, map[string]Object{}
		w.workloads = map[identity]int{}
	}
	object.JSON, w.indexed = nil, nil
	switch value := object.Value.(type) {
	case nil:
		return nil
	case *foreignPolicy:
		w.addForeign(object)
		return nil
	case *networkingv1.NetworkPolicy:
		compiled, err := compilePolicy(object, value, object.Place.below("spec/"))
		if err != nil {
			return err
		}
		w.policies = append(w.policies, compiled)
	case *rbacv1.ClusterRole:
		if value.AggregationRule == nil {
			break
		}
		if w.aggregating++; w.aggregating > MaxAggregating {
			return object.errorf("aggregationRule", "more than the limit of %d roles aggregate others", MaxAggregating)
		}
	case *sandboxTemplate:
		compiled, err := compileManaged(object, value)
		if err != nil {
			return err
		}
		if compiled != nil && !w.Live {
			w.policies = append(w.policies, compiled)
		}
	}
	id := identity{object.Kind, object.Namespace(), object.Name()}
	if slices.Contains([]string{"Namespace", "RuntimeClass", "ClusterRole", "ClusterRoleBinding", "PersistentVolume"}, object.Kind) {
		id.namespace = ""
	}
	// Nothing refers to such a workload, so it is only counted, and its memory is free once it is judged.
	if IsWorkload(object) && object.Kind != "SandboxTemplate" && object.Kind != "SandboxWarmPool" {
		w.workloads[id]++
		return nil
	}
	w.named[id], w.byKind[object.Kind] = append(w.named[id], object), append(w.byKind[object.Kind], object)
	return nil
}

// AddLive is Add for objects as a client returns them: see Live.
func (w *World) AddLive(values ...metav1.Object) error {
	for _, value := range values {
		object, err := Live(value)
		if err != nil {
			return err
		}
		if err := w.Add(object); err != nil {
			return err
		}
	}
	return nil
}

// NoteUnknown notes something unseen that bears on some sections of every pod, such as a list that was forbidden.
func (w *World) NoteUnknown(why string, sections ...controls.Section) {
	for _, section := range sections {
		w.gaps = append(w.gaps, controls.Gap{Origin: Place(nil).at(), Section: section, Why: why})
	}
}

// last returns the definition that would be applied last.
func (w *World) last(kind, namespace, name string) (Object, bool) {
	all := w.named[identity{kind, namespace, name}]
	if len(all) == 0 {
		return Object{}, false
	}
	return all[len(all)-1], true
}

// index leads from a pod to what selects it or names it.
type index struct {
	policies selectorIndex[*policy]
	// firstPolicy has one policy of each namespace.
	firstPolicy map[string]*policy
	services    selectorIndex[Object]
	limitRanges map[string][]*corev1.LimitRange
	// nodePaths are the paths of the node that stand behind claims.
	nodePaths map[identity]string
	grants    map[subject]*granted
}

func (w *World) index() *index {
	w.indexing.Lock()
	defer w.indexing.Unlock()
	if w.indexed == nil {
		w.indexed = &index{
			services: w.indexServices(), limitRanges: map[string][]*corev1.LimitRange{}, nodePaths: w.indexNodePaths(), grants: w.indexGrants(),
		}
		w.indexed.policies, w.indexed.firstPolicy = w.indexPolicies()
		for _, object := range w.byKind["LimitRange"] {
			w.indexed.limitRanges[object.Namespace()] = append(w.indexed.limitRanges[object.Namespace()], object.Value.(*corev1.LimitRange))
		}
	}
	return w.indexed
}
