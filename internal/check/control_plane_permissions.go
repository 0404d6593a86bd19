package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// Whoever may create a pod can create one with no sandbox, and whoever may read Secrets can become another identity.
var controlPlanePermissions = Check{
	ID: "control-plane.permissions", Area: record.ControlPlane, Boundary: record.ToControlPlane, Threats: controlPlane,
	Claim: "the workload's identity has no power over the cluster or over sandboxes",
	How: "Asks the API server whether a pod's service account has each of the well-known powers, such as creating pods, executing in them, " +
		"reading Secrets and changing policies, or any other right to change something that its roles name, and uses none of them. In a manifest it reads the roles and bindings beside the workload.",
	Holes: []string{
		"a role that creates pods", "a role that reads Secrets, bound to every service account of the namespace", "a role with a power that is not well known",
	},
	Inspect: func(s Setting) Finding {
		if !hasIdentity(s) {
			return permissionsOutsideCluster(s)
		}
		permissions := specOf(s).Permissions
		whyUnknown, found := gapIn(s, controls.PermissionsSection)
		switch {
		case permissions != nil && len(permissions.Grants) > 0:
			return together(granted(s, permissions), whyUnknown)
		case found || permissions == nil:
			if !found {
				whyUnknown = notTested("the API server was not asked what the pod's identity may do", byRunning)
			}
			whyUnknown.Remedy = toLearn(s, "let sandcheck create subjectaccessreviews, and list roles and bindings in all namespaces")
			return whyUnknown
		}
		return together(
			notTested("these files bind no such power to "+permissions.Identity+", but the cluster may have other bindings", byRunning).at(permissions.Origin).untilObserved(s),
			held("the API server gives %s none of the powers that were asked about", permissions.Identity),
		)
	},
}

func granted(s Setting, permissions *controls.Permissions) Finding {
	var powers, bindings []string
	var origins []controls.Origin
	for _, grant := range permissions.Grants {
		power := grant.Power
		if len(grant.Names) > 0 {
			power += " named " + someOf(grant.Names, " or ")
		}
		if o := specOf(s).Orchestration; grant.Namespace == "" {
			power += " cluster-wide"
		} else if grant.Namespace != o.Namespace {
			power += " in " + grant.Namespace
		}
		powers, origins = append(powers, power), append(origins, controls.Origin{File: grant.File, Line: grant.Line})
		if grant.Binding != "" && !slices.Contains(bindings, grant.Binding) {
			bindings = append(bindings, grant.Binding)
		}
	}
	finding := exposed("%s may %s", permissions.Identity, some(powers)).at(origins...)
	if finding.Subjects = bindings; len(bindings) > 0 {
		finding.Reason += ", by " + some(bindings)
	}
	if slices.ContainsFunc(permissions.Grants, func(grant controls.Grant) bool { return grant.Binding == "" }) {
		// Accepting every binding must not hide what another authorizer grants.
		finding.Subjects = append(finding.Subjects, "")
	}
	if len(finding.Locations) == 0 {
		finding = finding.at(permissions.Origin)
	}
	if tokens := specOf(s).Tokens; tokens != nil && len(tokens.List) == 0 {
		finding.Notes = []string{"the pod is handed no token, so it would have to come by one first"}
	}
	return finding
}

// permissionsOutsideCluster is for a sandbox that is no pod, and has an identity only if it is shown a token.
func permissionsOutsideCluster(s Setting) Finding {
	if s.Sandbox.Mounts != nil {
		if found := findTokens(s); len(found.shown)+len(found.listed) > 0 {
			return untried("it is shown a Kubernetes token, and no cluster was asked what that may do", "check the pod that the token belongs to, with --pod",
				slices.Concat(found.shown, found.listed))
		}
	}
	return notApplicable("it is no pod, and no mount is known to show it a Kubernetes token")
}

// hasIdentity reports whether the platform gives the sandbox an identity at a management API.
func hasIdentity(s Setting) bool { return s.Platform.API != "" }
