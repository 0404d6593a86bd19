package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// account is a service account.
type account struct{ namespace, name string }

// isAmong reports whether the subjects of a binding in a namespace take in the account.
func (a account) isAmong(subjects []rbacv1.Subject, namespace string) bool {
	user, groups := kubemodel.Identity(a.namespace, a.name)
	return slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool {
		return s.Kind == rbacv1.ServiceAccountKind && a == account{cmp.Or(s.Namespace, namespace), s.Name} ||
			s.Kind == rbacv1.UserKind && s.Name == user || s.Kind == rbacv1.GroupKind && slices.Contains(groups, s.Name)
	})
}

// powers are what access reviews have shown.
type powers struct {
	// permissions are nil where the API server would not say.
	permissions *controls.Permissions
	gaps        []controls.Gap
	// roles are those that the cluster binds to the account.
	roles []role
}

// review asks what a pod's account may do. The copy of an account also has what the cluster gives to the original.
func (r *run) review(ctx context.Context, pod *corev1.Pod) powers {
	own := account{pod.Namespace, cmp.Or(pod.Spec.ServiceAccountName, "default")}
	users := account{r.usersName(own.namespace), r.usersName(own.name)}
	user, _ := kubemodel.Identity(users.namespace, users.name)
	origin := controls.Origin{Seen: controls.ByEngine, Whose: controls.OfWorkload}
	all := powers{permissions: &controls.Permissions{Origin: origin, Identity: user}}
	roles := map[account][]role{}
	for _, a := range slices.Compact([]account{own, users}) {
		found, err := r.Helpers.review(a).await(ctx)
		if err != nil {
			return powers{gaps: []controls.Gap{{Origin: origin, Section: controls.PermissionsSection, Why: err.Error()}}}
		}
		all.gaps, roles[a] = append(all.gaps, found.gaps...), found.roles
		for _, grant := range found.permissions.Grants {
			grant.Namespace, grant.Binding = r.usersName(grant.Namespace), r.usersName(grant.Binding)
			if !slices.ContainsFunc(all.permissions.Grants, func(g controls.Grant) bool {
				return g.Power == grant.Power && g.Namespace == grant.Namespace && slices.Equal(g.Names, grant.Names)
			}) {
				all.permissions.Grants = append(all.permissions.Grants, grant)
			}
		}
	}
	if r.manifest != nil {
		gaps := slices.Clone(r.copies.gaps)
		if unapplied, found := r.surroundings.unappliedRole(roles[users], roles[own]); found {
			gaps = append(gaps, fmt.Sprintf("the manifest would replace the %s %s, which only the cluster binds to the account", unapplied.kind, unapplied.name))
		}
		for _, why := range gaps {
			all.gaps = append(all.gaps, controls.Gap{Origin: origin, Section: controls.PermissionsSection, Why: why})
		}
	}
	return all
}

func (h *Helpers) review(a account) *future[powers] {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.reviews[a] == nil {
		h.reviews[a] = begin(func() (powers, error) { return reviewAccount(h.life, h.client, a) })
	}
	return h.reviews[a]
}

// maxNamespaces bounds the reviews of one account, which take a request for each power and namespace.
const maxNamespaces = 8

func reviewAccount(ctx context.Context, client *cluster.Client, a account) (powers, error) {
	found := powers{permissions: &controls.Permissions{}}
	noteUnknown := func(why string) {
		if len(found.gaps) == 0 {
			found.gaps = []controls.Gap{{Origin: controls.Origin{Seen: controls.ByEngine, Whose: controls.OfWorkload}, Section: controls.PermissionsSection, Why: why}}
		}
	}
	bindings, err := readBindings(ctx, client, a)
	if err != nil {
		noteUnknown("its powers in other namespaces and over named objects are not known: " + err.Error())
	}
	namespaces := bindings.namespaces
	if len(namespaces) > maxNamespaces {
		noteUnknown(fmt.Sprintf("it has roles in %d namespaces, of which %d were asked about", len(namespaces), maxNamespaces))
	}
	// ask returns the powers that hold in a namespace, or everywhere for "".
	ask := func(namespace string, candidates []kubemodel.Power) (held []kubemodel.Power, grants []controls.Grant, err error) {
		questions := make([]authorizationv1.ResourceAttributes, len(candidates))
		for i, power := range candidates {
			questions[i] = *power.In(namespace)
		}
		answers, err := client.Review(ctx, a.namespace, a.name, questions)
		for i, answer := range answers {
			if answer.Allowed {
				held = append(held, candidates[i])
				grants = append(grants, controls.Grant{Power: candidates[i].String(), Namespace: questions[i].Namespace, Binding: bindingIn(answer.Reason)})
			} else if answer.EvaluationError != "" {
				noteUnknown("the API server could not tell whether it may " + candidates[i].String() + ": " + answer.EvaluationError)
			}
		}
		return held, grants, err
	}
	candidates := append(kubemodel.Powers(), bindings.otherPowers()...)
	for i, namespace := range namespaces[:min(len(namespaces), maxNamespaces)] {
		held, grants, err := ask(namespace, candidates)
		if err != nil {
			return found, err
		}
		if i == 0 {
			// What holds everywhere holds in its own namespace too.
			everywhere, wide, err := ask("", held)
			if err != nil {
				return found, err
			}
			grants = slices.Concat(wide, slices.DeleteFunc(grants, func(g controls.Grant) bool {
				return slices.ContainsFunc(wide, func(w controls.Grant) bool { return w.Power == g.Power })
			}))
			candidates = slices.DeleteFunc(candidates, func(p kubemodel.Power) bool { return p.Clusterwide || slices.Contains(everywhere, p) })
		}
		found.permissions.Grants = append(found.permissions.Grants, grants...)
	}
	named, err := bindings.overNamedObjects(ctx, client, a, found.permissions.Grants)
	if err != nil {
		noteUnknown("its powers over named objects are not known: " + err.Error())
	}
	found.permissions.Grants, found.roles = append(found.permissions.Grants, named...), bindings.roles
	return found, nil
}

// bindingIn reads a reason such as `RBAC: allowed by RoleBinding "builder/agents" of Role "pods" to ...`.
// Another authorizer's reason names no binding.
func bindingIn(reason string) string {
	var kind, name string
	if _, err := fmt.Sscanf(reason, "RBAC: allowed by %s %q", &kind, &name); err != nil {
		return ""
	}
	if own, namespace, found := strings.Cut(name, "/"); found {
		name = namespace + "/" + own
	}
	return kind + " " + name
}
