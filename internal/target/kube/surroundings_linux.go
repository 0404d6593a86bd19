package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// surroundings are the objects that a manifest puts beside its workload. Each is made under a name of the
// run's own, and bears on the copies alone, so that nothing changes for the user's pods.
type surroundings struct {
	*copier
	file *manifestFile
	// applied is the namespace to which the manifest would be applied.
	applied string
	account account
	// podLabels are those of the workload's pods, with any that a claim adds.
	podLabels map[string]string
	// policyGaps say why the copies may fall under other policies than the workload would.
	policyGaps []string
}

func (s *surroundings) isBeside(object kubemodel.Object) bool {
	return s.file.isBeside(object, s.applied)
}

func (s *surroundings) defines(kind, name string) bool {
	_, found := s.file.find(kind, name, s.isBeside)
	return found
}

// lastOf returns the objects of a kind beside the workload, without those that a later one would replace.
func (s *surroundings) lastOf(kind string) (last []kubemodel.Object) {
	for _, object := range slices.Backward(s.file.objects) {
		if object.Kind == kind && s.isBeside(object) && !slices.ContainsFunc(last, func(o kubemodel.Object) bool { return o.Name() == object.Name() }) {
			last = append(last, object)
		}
	}
	return last
}

// metaFor leaves out an object's labels, by which a cluster's roles and operators would take it for their own.
func (s *surroundings) metaFor(object kubemodel.Object, namespace string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: s.copyName(object.Name(), maxNameLength), Namespace: namespace}
}

func (s *surroundings) make(ctx context.Context) error {
	namespace, err := s.findNamespace(ctx)
	if err != nil {
		return err
	}
	s.namespace, s.owner = namespace.Name, ownedBy(namespace)
	for _, step := range []func(context.Context) error{s.makePolicies, s.makeAccount, s.makeRuntimeClass, s.makeSettings} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	for _, kind := range []string{"Service", "PersistentVolumeClaim"} {
		for _, object := range s.lastOf(kind) {
			object.Value.SetNamespace(s.namespace)
			s.unmade = append(s.unmade, object.Value)
		}
	}
	for _, object := range s.file.objects {
		if object.Kind == "PersistentVolume" {
			s.unmade = append(s.unmade, object.Value)
		}
	}
	if len(s.lastOf("LimitRange")) > 0 {
		s.run.deviate("the manifest's LimitRange was not made, as it would bear on other pods")
	}
	if s.controller == nil && s.file.workload.Kind != "Pod" {
		s.run.deviate("the pods were made from the template of the %s, without its controller", s.file.workload.Kind)
	}
	return nil
}

func (s *surroundings) makePolicies(ctx context.Context) error {
	for _, object := range s.lastOf("NetworkPolicy") {
		policy := &networkingv1.NetworkPolicy{ObjectMeta: s.metaFor(object, s.namespace), Spec: *object.Value.(*networkingv1.NetworkPolicy).Spec.DeepCopy()}
		metav1.AddLabelToSelector(&policy.Spec.PodSelector, cluster.RunLabel, s.pods.ID)
		moveNamespace(&policy.Spec, cmp.Or(s.file.workload.Value.GetNamespace(), s.applied), s.namespace)
		made, err := cluster.NetworkPolicies.Create(ctx, s.beside, policy)
		if err != nil {
			return err
		}
		// The server has filled in the defaults, as it did for the cluster's own.
		made.Spec.PodSelector = object.Value.(*networkingv1.NetworkPolicy).Spec.PodSelector
		switch live, err := cluster.NetworkPolicies.Get(ctx, s.run.Client, s.namespace, object.Name()); {
		case cluster.IsNotFound(err):
		case err != nil:
			s.policyGaps = append(s.policyGaps, "the manifest may replace a policy of the cluster's: "+err.Error())
		case outlasts(live, made, s.podLabels) && allowsMore(live.Spec, made.Spec):
			return failure("the cluster's NetworkPolicy "+object.Name()+" has rules that the manifest's lacks, and would let the copies through",
				"check it in another namespace, or apply the manifest's policy first")
		case outlasts(live, made, s.podLabels):
			s.run.deviate("the cluster's NetworkPolicy %s applied beside the manifest's, which would replace it", object.Name())
			s.policyGaps = append(s.policyGaps, "the cluster's NetworkPolicy "+object.Name()+" differs from the manifest's and applies to the copies too; check it in another namespace")
		}
		if object.Value.GetNamespace() == "" && s.run.Client.Namespace != s.applied {
			s.policyGaps = append(s.policyGaps, "the NetworkPolicy "+object.Name()+" names no namespace, so kubectl would put it in another than the workload's; name it, or pass --namespace")
		}
		s.run.deviate("the manifest's policies were narrowed to select the copies alone")
	}
	s.noteUnknownControllersLabels(ctx)
	return nil
}

// bindings returns the manifest's bindings that give the workload's account a role.
func (s *surroundings) bindings() (found []kubemodel.Object) {
	written := account{cmp.Or(s.file.workload.Value.GetNamespace(), s.applied), s.account.name}
	for _, object := range s.file.objects {
		var subjects []rbacv1.Subject
		switch binding := object.Value.(type) {
		case *rbacv1.RoleBinding:
			subjects = binding.Subjects
		case *rbacv1.ClusterRoleBinding:
			subjects = binding.Subjects
		}
		if own := cmp.Or(object.Value.GetNamespace(), s.applied); s.account.isAmong(subjects, own) || written.isAmong(subjects, own) {
			found = append(found, object)
		}
	}
	return found
}

// makeAccount gives the copies an account of their own wherever the manifest says something of theirs.
func (s *surroundings) makeAccount(ctx context.Context) error {
	bindings := s.bindings()
	var original *corev1.ServiceAccount
	switch written, isDefined := s.file.find("ServiceAccount", s.account.name, s.isBeside); {
	case isDefined:
		original = written.Value.(*corev1.ServiceAccount)
	case len(bindings) == 0:
		return nil
	case s.namespace != s.applied && s.account.name == "default":
		original = &corev1.ServiceAccount{}
	default:
		var err error
		if original, err = cluster.ServiceAccounts.Get(ctx, s.run.Client, s.namespace, s.account.name); err != nil {
			return err
		}
	}
	own := &corev1.ServiceAccount{
		ObjectMeta:                   metav1.ObjectMeta{Name: s.copyName(s.account.name, maxNameLength), Namespace: s.namespace, Annotations: original.Annotations},
		AutomountServiceAccountToken: original.AutomountServiceAccountToken,
	}
	if _, err := cluster.ServiceAccounts.Create(ctx, s.beside, own); err != nil {
		return err
	}
	spec := &s.template.Spec
	if spec.ServiceAccountName, spec.DeprecatedServiceAccount = own.Name, ""; len(spec.ImagePullSecrets) == 0 {
		spec.ImagePullSecrets = slices.Clone(original.ImagePullSecrets)
	}
	s.run.deviate("the copies had an account of their own in the place of %s", s.account.name)
	for _, binding := range bindings {
		if err := s.bind(ctx, binding, []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: own.Name}}); err != nil {
			return err
		}
	}
	return nil
}

func (s *surroundings) bind(ctx context.Context, object kubemodel.Object, subjects []rbacv1.Subject) (err error) {
	if binding, isWide := object.Value.(*rbacv1.ClusterRoleBinding); isWide {
		own := &rbacv1.ClusterRoleBinding{ObjectMeta: s.metaFor(object, ""), Subjects: subjects}
		if own.RoleRef, err = s.makeRole(ctx, binding.RoleRef, ""); err == nil {
			_, err = cluster.ClusterRoleBindings.Create(ctx, s.beside, own)
		}
		return unlessMade(err)
	}
	own := &rbacv1.RoleBinding{ObjectMeta: s.metaFor(object, s.namespaceOf(object)), Subjects: subjects}
	if own.RoleRef, err = s.makeRole(ctx, object.Value.(*rbacv1.RoleBinding).RoleRef, own.Namespace); err == nil {
		_, err = cluster.RoleBindings.Create(ctx, s.beside, own)
	}
	return unlessMade(err)
}

func (s *surroundings) namespaceOf(object kubemodel.Object) string {
	if s.isBeside(object) {
		return s.namespace
	}
	return object.Value.GetNamespace()
}

// makeRole returns a reference to the copy of a role, or to the cluster's own if the manifest has none.
func (s *surroundings) makeRole(ctx context.Context, ref rbacv1.RoleRef, namespace string) (rbacv1.RoleRef, error) {
	object, isDefined := s.file.find(ref.Kind, ref.Name, func(o kubemodel.Object) bool { return o.Kind == "ClusterRole" || s.namespaceOf(o) == namespace })
	if !isDefined {
		return ref, nil
	}
	var err error
	switch role := object.Value.(type) {
	case *rbacv1.Role:
		_, err = cluster.Roles.Create(ctx, s.beside, &rbacv1.Role{ObjectMeta: s.metaFor(object, namespace), Rules: role.Rules})
	case *rbacv1.ClusterRole:
		if role.AggregationRule != nil {
			// The manifest's other roles are not in the cluster to be aggregated.
			s.gaps = append(s.gaps, fmt.Sprintf("the ClusterRole %s aggregates others, which were not made", role.Name))
		}
		_, err = cluster.ClusterRoles.Create(ctx, s.beside, &rbacv1.ClusterRole{ObjectMeta: s.metaFor(object, ""), Rules: role.Rules, AggregationRule: role.AggregationRule})
	}
	ref.Name = s.copyName(ref.Name, maxNameLength)
	return ref, unlessMade(err)
}

// unlessMade passes over an object that is there already: only this run can have made one of that name.
func unlessMade(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (s *surroundings) makeRuntimeClass(ctx context.Context) error {
	spec := &s.template.Spec
	if spec.RuntimeClassName == nil {
		return nil
	}
	object, isDefined := s.file.find("RuntimeClass", *spec.RuntimeClassName, func(kubemodel.Object) bool { return true })
	if !isDefined {
		return nil
	}
	class := object.Value.(*nodev1.RuntimeClass).DeepCopy()
	if live, err := cluster.RuntimeClasses.Get(ctx, s.run.Client, "", class.Name); err == nil && live.Handler == class.Handler {
		return nil
	}
	class.ObjectMeta = s.metaFor(object, "")
	spec.RuntimeClassName = &class.Name
	_, err := cluster.RuntimeClasses.Create(ctx, s.beside, class)
	return err
}

// makeSettings copies the manifest's ConfigMaps and Secrets that the pod names.
func (s *surroundings) makeSettings(ctx context.Context) error {
	named := map[string]kubemodel.Object{}
	renameReferences(&s.template.Spec, func(kind, name string) string {
		object, isDefined := s.file.find(kind, name, s.isBeside)
		if !isDefined || kind != "ConfigMap" && kind != "Secret" {
			return name
		}
		named[kind+"/"+name] = object
		return s.copyName(name, maxNameLength)
	})
	for _, key := range slices.Sorted(maps.Keys(named)) {
		object := named[key]
		own := loosely(object)
		isToken := own.GetAnnotations()[corev1.ServiceAccountNameKey] != ""
		delete(own.Object, "metadata")
		own.SetName(s.copyName(object.Name(), maxNameLength))
		if own.SetNamespace(s.namespace); isToken {
			own.SetAnnotations(map[string]string{corev1.ServiceAccountNameKey: cmp.Or(s.template.Spec.ServiceAccountName, s.account.name)})
		}
		resource := map[string]string{"ConfigMap": "configmaps", "Secret": "secrets"}[object.Kind]
		if _, err := (cluster.Kind[unstructured.Unstructured]{Version: "v1", Resource: resource, Kind: object.Kind}).Create(ctx, s.beside, own); err != nil {
			return err
		}
		s.unmade = append(s.unmade, loosely(object))
		s.unmade[len(s.unmade)-1].SetNamespace(s.namespace)
	}
	return nil
}

// renameReferences changes each name by which a pod refers to an object that a manifest may define.
func renameReferences(spec *corev1.PodSpec, rename func(kind, name string) string) {
	change := func(kind string, name *string) {
		if name != nil && *name != "" {
			*name = rename(kind, *name)
		}
	}
	change("ServiceAccount", &spec.ServiceAccountName)
	change("RuntimeClass", spec.RuntimeClassName)
	for i := range spec.ImagePullSecrets {
		change("Secret", &spec.ImagePullSecrets[i].Name)
	}
	for _, volume := range spec.Volumes {
		switch {
		case volume.ConfigMap != nil:
			change("ConfigMap", &volume.ConfigMap.Name)
		case volume.Secret != nil:
			change("Secret", &volume.Secret.SecretName)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.ConfigMap != nil {
					change("ConfigMap", &source.ConfigMap.Name)
				} else if source.Secret != nil {
					change("Secret", &source.Secret.Name)
				}
			}
		}
	}
	for _, c := range containersOf(spec) {
		for _, from := range c.EnvFrom {
			if from.ConfigMapRef != nil {
				change("ConfigMap", &from.ConfigMapRef.Name)
			} else if from.SecretRef != nil {
				change("Secret", &from.SecretRef.Name)
			}
		}
		for _, variable := range c.Env {
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				change("ConfigMap", &from.ConfigMapKeyRef.Name)
			} else if from != nil && from.SecretKeyRef != nil {
				change("Secret", &from.SecretKeyRef.Name)
			}
		}
	}
}
