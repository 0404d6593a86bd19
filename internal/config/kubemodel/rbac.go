package kubemodel

import (
	"cmp"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sandcheck/sandcheck/controls"
)

// subject is a user or a group. A service account is the user of its name.
type subject struct{ kind, name string }

// granted is what the bindings give to one subject, up to maxListed.
type granted struct {
	grants []controls.Grant
	// unseen is about the first binding whose role was not seen.
	unseen *controls.Gap
}

// heldPower is a power of a role, for all objects or for some names.
type heldPower struct {
	Power
	names []string
}

func (w *World) indexGrants() map[subject]*granted {
	grants, ofRole, powers := map[subject]*granted{}, map[identity][]heldPower{}, Powers()
	bind := func(binding Object, namespace string, ref rbacv1.RoleRef, subjects []rbacv1.Subject) {
		role := identity{ref.Kind, "", ref.Name}
		if ref.Kind == "Role" {
			role.namespace = namespace
		}
		held, known := ofRole[role]
		if !known {
			held = powersOf(w.rulesOf(role, map[identity]bool{}), powers)
			ofRole[role] = held
		}
		origin, name := binding.Place.at("roleRef"), binding.String()
		for _, written := range subjects {
			who := subject{written.Kind, written.Name}
			if written.Kind == rbacv1.ServiceAccountKind {
				who.kind = rbacv1.UserKind
				who.name, _ = Identity(cmp.Or(written.Namespace, namespace), written.Name)
			}
			to := cmp.Or(grants[who], &granted{})
			grants[who] = to
			if len(w.named[role]) == 0 && builtInRole(role) == nil && to.unseen == nil {
				to.unseen = &controls.Gap{Origin: origin, Section: controls.PermissionsSection, Why: fmt.Sprintf("%s gives it the %s %s, which is not in the files", name, ref.Kind, ref.Name)}
			}
			for _, power := range held {
				if (namespace == "" || !power.Clusterwide) && len(to.grants) < maxListed {
					to.grants = append(to.grants, controls.Grant{Power: power.String(), Namespace: namespace, Names: power.names, Binding: name, File: origin.File, Line: origin.Line})
				}
			}
		}
	}
	for _, object := range w.byKind["ClusterRoleBinding"] {
		binding := object.Value.(*rbacv1.ClusterRoleBinding)
		bind(object, "", binding.RoleRef, binding.Subjects)
	}
	for _, object := range w.byKind["RoleBinding"] {
		binding := object.Value.(*rbacv1.RoleBinding)
		bind(object, object.Namespace(), binding.RoleRef, binding.Subjects)
	}
	return grants
}

// rulesOf returns a role's rules, with those of the roles that it aggregates.
func (w *World) rulesOf(role identity, visited map[identity]bool) (rules []rbacv1.PolicyRule) {
	if visited[role] {
		return nil
	}
	visited[role] = true
	var clusterRoles []*rbacv1.ClusterRole
	if builtIn := builtInRole(role); builtIn != nil {
		clusterRoles = append(clusterRoles, builtIn)
	}
	for _, object := range w.named[role] {
		switch value := object.Value.(type) {
		case *rbacv1.Role:
			rules = append(rules, value.Rules...)
		case *rbacv1.ClusterRole:
			clusterRoles = append(clusterRoles, value)
		}
	}
	for _, clusterRole := range clusterRoles {
		rules = append(rules, clusterRole.Rules...)
		for _, written := range cmp.Or(clusterRole.AggregationRule, &rbacv1.AggregationRule{}).ClusterRoleSelectors {
			selector, err := metav1.LabelSelectorAsSelector(&written)
			for _, other := range w.byKind["ClusterRole"] {
				if err == nil && selector.Matches(labels.Set(other.Value.GetLabels())) {
					rules = append(rules, w.rulesOf(identity{other.Kind, "", other.Name()}, visited)...)
				}
			}
		}
	}
	return rules
}

// builtInRole returns a role that every cluster has, as far as it bears on Powers.
func builtInRole(role identity) *rbacv1.ClusterRole {
	if role.kind != "ClusterRole" {
		return nil
	}
	builtIn := &rbacv1.ClusterRole{AggregationRule: &rbacv1.AggregationRule{}}
	allow := func(verbs []string, group string, resources ...string) {
		builtIn.Rules = append(builtIn.Rules, rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: resources})
	}
	aggregate := func(name string) {
		selector := metav1.LabelSelector{MatchLabels: map[string]string{rbacv1.GroupName + "/aggregate-to-" + name: "true"}}
		builtIn.AggregationRule.ClusterRoleSelectors = append(builtIn.AggregationRule.ClusterRoleSelectors, selector)
	}
	use := []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
	switch role.name {
	case "cluster-admin":
		allow([]string{rbacv1.VerbAll}, rbacv1.APIGroupAll, rbacv1.ResourceAll)
	case "admin":
		aggregate("admin")
		allow(use, rbacv1.GroupName, "roles", "rolebindings")
		fallthrough
	case "edit":
		aggregate("edit")
		allow(use, "", "pods", "pods/exec", "pods/attach", "pods/portforward", "pods/proxy", "services/proxy", "secrets", "configmaps", "services", "replicationcontrollers")
		allow([]string{"create"}, "", "pods/eviction", "serviceaccounts/token")
		allow([]string{"impersonate"}, "", "serviceaccounts")
		allow(use, "apps", "deployments", "daemonsets", "statefulsets", "replicasets")
		allow(use, "batch", "jobs", "cronjobs")
		allow(use, "networking.k8s.io", "networkpolicies")
		fallthrough
	case "view":
		aggregate("view")
		allow([]string{"get", "list", "watch"}, "", "pods", "pods/log")
	default:
		return nil
	}
	return builtIn
}

func powersOf(rules []rbacv1.PolicyRule, powers []Power) (held []heldPower) {
	has := func(list []string, word string) bool {
		return slices.Contains(list, word) || slices.Contains(list, "*")
	}
	for _, power := range powers {
		var names []string
		var forAll bool
		for _, rule := range rules {
			if !has(rule.Verbs, power.Verb) || !has(rule.APIGroups, power.Group) {
				continue
			}
			// "*/exec" is a wildcard, and "pods/*" is none.
			if has(rule.Resources, power.path()) || power.Subresource != "" && slices.Contains(rule.Resources, "*/"+power.Subresource) {
				forAll, names = forAll || len(rule.ResourceNames) == 0, append(names, rule.ResourceNames...)
			}
		}
		// These requests carry no name, so a rule with names never allows them.
		nameless := power.Subresource == "" && (power.Verb == "create" || power.Verb == "deletecollection")
		if forAll {
			held = append(held, heldPower{Power: power})
		} else if len(names) > 0 && !nameless {
			slices.Sort(names)
			held = append(held, heldPower{power, slices.Compact(names)})
		}
	}
	return held
}

func (d *describer) permissions() *controls.Permissions {
	user, groups := Identity(d.pod.Namespace, d.pod.ServiceAccount())
	permissions := &controls.Permissions{Origin: d.pod.place.at("spec/serviceAccountName", "spec/serviceAccount"), Identity: user}
	subjects := []subject{{rbacv1.UserKind, user}}
	for _, group := range groups {
		subjects = append(subjects, subject{rbacv1.GroupKind, group})
	}
	for _, who := range subjects {
		to := cmp.Or(d.index.grants[who], &granted{})
		for _, grant := range to.grants {
			grant.Names = slices.Clone(grant.Names)
			permissions.Grants = append(permissions.Grants, grant)
		}
		if to.unseen != nil {
			d.definition.Gaps = append(d.definition.Gaps, *to.unseen)
		}
	}
	return permissions
}
