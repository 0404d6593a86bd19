package kube

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// The kinds of Agent Sandbox.
const (
	sandboxKind  = "Sandbox"
	templateKind = "SandboxTemplate"
	poolKind     = "SandboxWarmPool"
	claimKind    = "SandboxClaim"
)

// sandboxController has Agent Sandbox's own controller make the copies. Each start gets a Sandbox, or else a
// claim with a template and an empty pool of its own, so that it takes none of the user's warm pods.
type sandboxController struct {
	*copier
	version string
	// blueprint is the Sandbox or the template, and claim is nil unless the workload is one.
	blueprint, claim *unstructured.Unstructured
	starts           int
	// policies are those that the controller makes for the templates.
	policies []string
}

func (s *sandboxController) kind(name string) cluster.Kind[unstructured.Unstructured] {
	kind := cluster.Kind[unstructured.Unstructured]{Group: "extensions.agents.x-k8s.io", Version: s.version, Resource: strings.ToLower(name) + "s", Kind: name}
	if name == sandboxKind {
		kind.Group, kind.Resource = "agents.x-k8s.io", "sandboxes"
	}
	return kind
}

// findController returns nil for a workload that is not Agent Sandbox's. A pool or a template that the
// manifest only names is taken from the cluster.
func (r *run) findController(ctx context.Context, namespace string) (*sandboxController, error) {
	m := r.manifest
	if !strings.HasPrefix(m.workload.Kind, sandboxKind) {
		return nil, nil
	}
	s := &sandboxController{version: m.workload.GroupVersionKind().Version, blueprint: loosely(m.workload)}
	if m.workload.Kind == claimKind {
		s.claim = s.blueprint
	}
	for _, step := range []struct{ field, kind string }{{"warmPoolRef", poolKind}, {"sandboxTemplateRef", templateKind}} {
		name := reference(s.blueprint, step.field)
		if name == "" {
			continue
		}
		object, isDefined := m.find(step.kind, name, func(o kubemodel.Object) bool { return m.isBeside(o, namespace) })
		if isDefined {
			s.blueprint = loosely(object)
		} else {
			var err error
			if s.blueprint, err = s.kind(step.kind).Get(ctx, r.Client, namespace, name); err != nil {
				return nil, failure(fmt.Sprintf("the manifest has no %s %s: %v", step.kind, name, err), "")
			}
		}
		s.blueprint.SetNamespace(m.workload.Namespace())
		if err := m.world.AddLive(s.blueprint); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *sandboxController) podTemplate() (template corev1.PodTemplateSpec, err error) {
	written, _, _ := unstructured.NestedMap(s.blueprint.Object, "spec", "podTemplate")
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(written, &template)
	return template, err
}

func (s *sandboxController) isBare() bool { return s.blueprint.GetKind() == sandboxKind }

// fields are those of an object's spec.
type fields = map[string]any

func specOf(object *unstructured.Unstructured) fields {
	spec := fields{}
	if object != nil {
		spec, _, _ = unstructured.NestedMap(object.Object, "spec")
	}
	// The pod has scratch folders in their place.
	delete(spec, "volumeClaimTemplates")
	return spec
}

func (s *sandboxController) create(ctx context.Context, run *cluster.Run, kind, name string, spec fields) error {
	object := &unstructured.Unstructured{Object: fields{"spec": spec}}
	object.SetName(name)
	object.SetNamespace(s.namespace)
	_, err := s.kind(kind).Create(ctx, run, object)
	if cluster.IsNotFound(err) {
		return fmt.Errorf("%w; install Agent Sandbox, with its extensions and the version %s", err, s.version)
	}
	return err
}

// copyLifetime ends a Sandbox whose run crashed, if no later run comes to remove it.
const copyLifetime = time.Hour

func (s *sandboxController) start(ctx context.Context, name string, template corev1.PodTemplateSpec) (*copied, error) {
	podTemplate, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&template)
	if err != nil {
		return nil, err
	}
	spec, kind, shutdown := specOf(s.blueprint), sandboxKind, time.Now().Add(copyLifetime).UTC().Format(time.RFC3339)
	spec["podTemplate"] = podTemplate
	delete(spec, "failedPodPolicy")
	if s.isBare() {
		delete(spec, "operatingMode")
		delete(spec, "replicas")
		spec["shutdownTime"], spec["shutdownPolicy"] = shutdown, "Delete"
	} else {
		if spec, err = s.prepareClaim(ctx, spec); err != nil {
			return nil, err
		}
		kind, spec["lifecycle"] = claimKind, fields{"shutdownTime": shutdown, "shutdownPolicy": "Delete"}
	}
	if err := s.create(ctx, s.pods, kind, name, spec); err != nil {
		return nil, err
	}
	started := &copied{delete: func(ctx context.Context) error { return s.kind(kind).Delete(ctx, s.run.Client, s.namespace, name) }}
	err = s.await(ctx, s.run.Timeout, func(ctx context.Context) (bool, error) {
		pods, err := cluster.Pods.List(ctx, s.run.Client, s.namespace, cluster.Filter{Labels: startLabel + "=" + name})
		if len(pods) > 0 {
			started.pod = pods[0]
		}
		return len(pods) > 0, err
	})
	if errors.Is(err, errOverdue) {
		err = fmt.Errorf("the %s got no pod within %v: %s", kind, s.run.Timeout, s.complaints(ctx, kind, name))
	}
	return started, err
}

// prepareClaim makes a template and its pool, and returns the spec of a claim on them.
func (s *sandboxController) prepareClaim(ctx context.Context, template fields) (fields, error) {
	s.starts++
	name := s.copyName(s.blueprint.GetName(), maxLabelLength-2) + strconv.Itoa(s.starts)
	if err := s.create(ctx, s.beside, templateKind, name, template); err != nil {
		return nil, err
	}
	s.run.deviate("each pod came from a claim on a copy of the template, and none from a warm pool")
	claim, ref := specOf(s.claim), fields{"name": name}
	if s.version == "v1alpha1" {
		claim["sandboxTemplateRef"] = ref
		return claim, nil
	}
	claim["warmPoolRef"] = ref
	if err := s.create(ctx, s.beside, poolKind, name, fields{"replicas": int64(0), "sandboxTemplateRef": ref}); err != nil {
		return nil, err
	}
	if template["networkPolicyManagement"] == "Unmanaged" {
		return claim, nil
	}
	// The user's template has had its policy long before any claim.
	policy := name + "-network-policy"
	s.policies = append(s.policies, policy)
	err := s.await(ctx, s.run.Timeout, func(ctx context.Context) (bool, error) { return s.hasPolicy(ctx, policy) })
	if errors.Is(err, errOverdue) {
		err = fmt.Errorf("the SandboxTemplate got no NetworkPolicy within %v; see that Agent Sandbox's controller runs, with its extensions", s.run.Timeout)
	}
	return claim, err
}

func (s *sandboxController) hasPolicy(ctx context.Context, name string) (bool, error) {
	_, err := cluster.NetworkPolicies.Get(ctx, s.run.Client, s.namespace, name)
	if cluster.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

var errOverdue = errors.New("the controller took too long")

func (s *sandboxController) await(ctx context.Context, timeout time.Duration, done func(context.Context) (bool, error)) error {
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(context.Context) (bool, error) { return done(ctx) })
	if wait.Interrupted(err) && ctx.Err() == nil {
		return errOverdue
	}
	return err
}

// complaints returns what the controller says of an object that it has not made ready.
func (s *sandboxController) complaints(ctx context.Context, kind, name string) string {
	object, err := s.kind(kind).Get(ctx, s.run.Client, s.namespace, name)
	if err != nil {
		return err.Error()
	}
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, condition := range conditions {
		if c, ok := condition.(fields); ok && c["type"] == "Ready" {
			return fmt.Sprintf("%v: %v", c["reason"], c["message"])
		}
	}
	return "no controller has looked at it; see that Agent Sandbox's runs"
}

// removalTimeout is how long the garbage collector gets to remove what the controller made.
const removalTimeout = 2 * time.Minute

func (s *sandboxController) awaitRemoval() error {
	filter := cluster.Filter{Labels: cluster.RunLabel + "=" + s.pods.ID}
	if err := s.await(context.Background(), removalTimeout, func(ctx context.Context) (bool, error) {
		pods, err := cluster.Pods.List(ctx, s.run.Client, s.namespace, filter)
		return len(pods) == 0, err
	}); err != nil {
		return fmt.Errorf("remove the pods with the label %s: %w", filter.Labels, err)
	}
	return nil
}

func (s *sandboxController) awaitPolicyRemoval() error {
	for _, name := range s.policies {
		if err := s.await(context.Background(), removalTimeout, func(ctx context.Context) (bool, error) {
			exists, err := s.hasPolicy(ctx, name)
			return !exists, err
		}); err != nil {
			return fmt.Errorf("remove the NetworkPolicy %s: %w", name, err)
		}
	}
	return nil
}
