package kube

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apijson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sandcheck/sandcheck/internal/config/kinds"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/config/kubernetes"
	"github.com/sandcheck/sandcheck/record"
)

// manifestFile is a file with the workload that is to be copied.
type manifestFile struct {
	record.SettingsFile
	objects  []kubemodel.Object
	world    kubemodel.World
	workload kubemodel.Object
	// container is empty unless the user named one.
	container string
}

// readManifest sends no request. Its errors are bad input.
func readManifest(path, workload string) (*manifestFile, error) {
	if path == kinds.StandardInput {
		return nil, errors.New("--manifest needs a file, as the record names it; save the manifest first")
	}
	folder, _ := os.Getwd()
	file, err := kinds.Surroundings{Current: folder, Variable: func(string) (string, bool) { return "", false }}.Open(kinds.Input{Path: path})
	if err != nil {
		return nil, err
	}
	if !file.Kind.IsKubernetes() {
		return nil, fmt.Errorf("%s is no Kubernetes manifest; `sandcheck inspect` tells what it is", path)
	}
	m := &manifestFile{SettingsFile: record.SettingsFile{Path: path, SHA256: file.SHA256}}
	if m.objects, err = kubernetes.Parse(file.Source); err != nil {
		return nil, err
	}
	for _, object := range m.objects {
		if err := m.world.Add(object); err != nil {
			return nil, err
		}
		if len(object.Unknown) > 0 {
			return nil, fmt.Errorf("%s: %s has the unknown field %.200s, which kubectl would refuse too", path, object, object.Unknown[0])
		}
		// Such a policy cannot be narrowed to a copy: with it the user's pods would change, and without it the verdicts.
		if _, isOwn := object.Value.(*networkingv1.NetworkPolicy); !isOwn && (strings.HasSuffix(object.Kind, "Policy") || object.Kind == "EgressFirewall") {
			return nil, fmt.Errorf("%s: %s cannot be made to apply to a copy alone; apply it yourself and take it out of the file, or use --pod", path, object)
		}
	}
	return m, m.choose(workload)
}

// choose finds the one workload, or the one that the user named.
func (m *manifestFile) choose(named string) error {
	kind, name := "", named
	if before, rest, found := strings.Cut(named, "/"); found {
		kind = before
		name, m.container, _ = strings.Cut(rest, "/")
	}
	all := slices.DeleteFunc(slices.Clone(m.objects), func(o kubemodel.Object) bool { return !kubemodel.IsWorkload(o) })
	chosen := slices.DeleteFunc(slices.Clone(all), func(o kubemodel.Object) bool {
		return name != "" && o.Name() != name || kind != "" && !strings.EqualFold(o.Kind, kind)
	})
	rivals := slices.Clone(chosen)
	chosen = slices.DeleteFunc(chosen, func(o kubemodel.Object) bool {
		return slices.ContainsFunc(rivals, func(other kubemodel.Object) bool { return standsFor(other, o) })
	})
	var names []string
	for _, o := range all[:min(len(all), 10)] {
		names = append(names, o.Kind+"/"+o.Name())
	}
	switch {
	case len(chosen) == 1:
		m.workload = chosen[0]
		return nil
	case len(all) == 0:
		return fmt.Errorf("%s has no workload: no Pod, controller of pods or Sandbox", m.Path)
	case len(chosen) == 0:
		return fmt.Errorf("%s has no workload %.200q; it has %s", m.Path, named, strings.Join(names, ", "))
	}
	return fmt.Errorf("%s has several workloads; name one with --workload: %s", m.Path, strings.Join(names, ", "))
}

// standsFor reports whether one workload's pods are another's too: it controls that, or is made from it.
func standsFor(a, b kubemodel.Object) bool {
	if owner := metav1.GetControllerOfNoCopy(b.Value); owner != nil && owner.Kind == a.Kind && owner.Name == a.Name() && a.Kind != b.Kind {
		return true
	}
	if a.Kind != claimKind && a.Kind != poolKind {
		return false
	}
	field := map[string]string{poolKind: "warmPoolRef", templateKind: "sandboxTemplateRef"}[b.Kind]
	return field != "" && reference(loosely(a), field) == b.Name()
}

func reference(object *unstructured.Unstructured, field string) string {
	name, _, _ := unstructured.NestedString(object.Object, "spec", field, "name")
	return name
}

// loosely returns an object as it was written, with a map of its own.
func loosely(object kubemodel.Object) *unstructured.Unstructured {
	loose := &unstructured.Unstructured{}
	// The object has been decoded once already.
	_ = apijson.Unmarshal(object.JSON, &loose.Object)
	loose.SetGroupVersionKind(object.GroupVersionKind())
	return loose
}

// isBeside reports whether an object is in the workload's namespace, or would be if the file were applied.
func (m *manifestFile) isBeside(object kubemodel.Object, applied string) bool {
	own := object.Value.GetNamespace()
	return own == "" || own == applied || own == m.workload.Value.GetNamespace()
}

// find returns the definition of a name that would be applied last.
func (m *manifestFile) find(kind, name string, within func(kubemodel.Object) bool) (kubemodel.Object, bool) {
	for _, object := range slices.Backward(m.objects) {
		if object.Kind == kind && object.Name() == name && within(object) {
			return object, true
		}
	}
	return kubemodel.Object{}, false
}
