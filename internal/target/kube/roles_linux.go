package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// An access review answers only what it is asked, so the account's bindings and roles are read for the
// namespaces and the names to ask about.

// role names a Role, or with no namespace a ClusterRole.
type role struct{ kind, namespace, name string }

// bound is what RBAC has of an account.
type bound struct {
	// namespaces have a binding for it, and begin with its own.
	namespaces []string
	roles      []role
	// objects are the bindings and their roles.
	objects []metav1.Object
}

// readBindings returns what it could read, also with an error.
func readBindings(ctx context.Context, client *cluster.Client, a account) (bound, error) {
	b := bound{namespaces: []string{a.namespace}}
	add := func(binding metav1.Object, ref rbacv1.RoleRef, subjects []rbacv1.Subject) {
		namespace := binding.GetNamespace()
		if !a.isAmong(subjects, namespace) {
			return
		}
		if namespace != "" && !slices.Contains(b.namespaces, namespace) {
			b.namespaces = append(b.namespaces, namespace)
		}
		if ref.Kind != "Role" {
			namespace = ""
		}
		b.objects, b.roles = append(b.objects, binding), append(b.roles, role{ref.Kind, namespace, ref.Name})
	}
	var all cluster.Filter
	errs := []error{
		cluster.RoleBindings.Each(ctx, client, "", all, func(o *rbacv1.RoleBinding) { add(o, o.RoleRef, o.Subjects) }),
		cluster.ClusterRoleBindings.Each(ctx, client, "", all, func(o *rbacv1.ClusterRoleBinding) { add(o, o.RoleRef, o.Subjects) }),
		cluster.ClusterRoles.Each(ctx, client, "", all, func(o *rbacv1.ClusterRole) {
			if slices.Contains(b.roles, role{"ClusterRole", "", o.Name}) {
				// The cluster has filled its rules in.
				o.AggregationRule, b.objects = nil, append(b.objects, o)
			}
		}),
	}
	for _, namespace := range b.namespaces[:min(len(b.namespaces), maxNamespaces)] {
		errs = append(errs, cluster.Roles.Each(ctx, client, namespace, all, func(o *rbacv1.Role) {
			if slices.Contains(b.roles, role{"Role", namespace, o.Name}) {
				b.objects = append(b.objects, o)
			}
		}))
	}
	return b, cmp.Or(errs...)
}

// otherPowers returns one way to change each resource that the roles name and the well-known powers do
// not, such as an operator's own, which may well run code.
func (b bound) otherPowers() (others []kubemodel.Power) {
	known := kubemodel.Powers()
	for _, rule := range b.rules() {
		for _, group := range rule.APIGroups {
			for _, path := range rule.Resources {
				resource, subresource, _ := strings.Cut(path, "/")
				for _, verb := range rule.Verbs {
					power := kubemodel.Power{Verb: verb, Group: group, Resource: resource, Subresource: subresource}
					isPower := func(p kubemodel.Power) bool { return p.Group == group && p.String() == power.String() }
					if !changesCluster(power) {
						continue
					}
					if !slices.ContainsFunc(known, isPower) && !slices.ContainsFunc(others, isPower) {
						others = append(others, power)
					}
					break
				}
			}
		}
	}
	return others
}

func (b bound) rules() (rules []rbacv1.PolicyRule) {
	for _, object := range b.objects {
		switch role := object.(type) {
		case *rbacv1.Role:
			rules = append(rules, role.Rules...)
		case *rbacv1.ClusterRole:
			rules = append(rules, role.Rules...)
		}
	}
	return rules
}

// changesCluster leaves out reading, events, and the questions about itself that anyone may ask.
func changesCluster(p kubemodel.Power) bool {
	reads := slices.Contains([]string{"get", "list", "watch"}, p.Verb)
	return !reads && p.Resource != "events" && !strings.HasPrefix(p.Resource, "selfsubject")
}

// overNamedObjects returns the powers that roles give over some objects alone, such as one Secret or the group
// system:masters, where the API server agrees. It leaves out those that are held over all.
func (b bound) overNamedObjects(ctx context.Context, client *cluster.Client, a account, held []controls.Grant) (confirmed []controls.Grant, err error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: a.namespace}, Spec: corev1.PodSpec{
		ServiceAccountName: a.name, Containers: []corev1.Container{{Name: helperName, Image: helperName}},
	}}
	described, err := describeIn(&kubemodel.World{}, pod, helperName, b.objects...)
	if err != nil {
		return nil, err
	}
	named := slices.DeleteFunc(described.Controls.Permissions.Grants, func(g controls.Grant) bool {
		return len(g.Names) == 0 || slices.ContainsFunc(held, func(h controls.Grant) bool {
			return h.Power == g.Power && (h.Namespace == "" || h.Namespace == g.Namespace)
		})
	})
	powers, questions := kubemodel.Powers(), make([]authorizationv1.ResourceAttributes, len(named))
	for i, grant := range named {
		power := powers[slices.IndexFunc(powers, func(p kubemodel.Power) bool { return p.String() == grant.Power })]
		questions[i] = *power.In(grant.Namespace)
		questions[i].Name = grant.Names[0]
	}
	answers, err := client.Review(ctx, a.namespace, a.name, questions)
	for i, answer := range answers {
		if answer.Allowed {
			confirmed = append(confirmed, named[i])
		} else if answer.EvaluationError != "" {
			err = errors.New(answer.EvaluationError)
		}
	}
	return confirmed, err
}

// unappliedRole returns a role that the cluster binds to the user's account and the manifest would replace,
// and of which the copies were given no stand-in.
func (s *surroundings) unappliedRole(ofUser, ofCopies []role) (role, bool) {
	i := slices.IndexFunc(ofUser, func(r role) bool {
		_, isDefined := s.file.find(r.kind, r.name, func(o kubemodel.Object) bool { return r.namespace == "" || s.namespaceOf(o) == r.namespace })
		return isDefined && !slices.Contains(ofCopies, role{r.kind, r.namespace, s.copyName(r.name, maxNameLength)})
	})
	if i < 0 {
		return role{}, false
	}
	return ofUser[i], true
}
