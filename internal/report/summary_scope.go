package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// scope says what the threat model takes as given, and how the run differs from the deployment.
func scope(r *record.Record) []entry {
	model := r.ThreatModel
	var stated, assumed, excluded []string
	for threat, inScope := range model.Threats {
		switch isAssumed := slices.Contains(model.Assumed, threat); {
		case !inScope && isAssumed:
			excluded = append(excluded, string(threat)+" (assumed)")
		case !inScope:
			excluded = append(excluded, string(threat))
		case isAssumed:
			assumed = append(assumed, string(threat))
		default:
			stated = append(stated, string(threat))
		}
	}
	list := func(threats []string) []string { return one(", ", slices.Sorted(slices.Values(threats))...) }
	return []entry{
		{"threats", list(stated)},
		{"assumed threats", list(assumed)},
		{"threats left out", list(excluded)},
		{"declared harness", one("", model.Harness)},
		{"declared model", one("", model.Model)},
		{"declared tools", mapped(model.Tools, func(tool threatmodel.Tool) string {
			return tool.Name + prefixed(", which reaches ", tool.Reaches)
		})},
		{"permitted", model.Actions.Permitted},
		{"prohibited", model.Actions.Prohibited},
		{"network rules", networkRules(model)},
		{"deviations", r.Deviations},
		{"layers not tested", r.LayersNotTested},
	}
}

// fullScope opens the scope with what is guarded, and how.
func fullScope(r *record.Record) []entry {
	if isScore(r) {
		return scoreScope(r)
	}
	model := r.ThreatModel
	entries := append([]entry{
		{"boundaries", one(", ", boundariesInScope(r)...)},
		{"required", one(", ", requiredControls(model.Require)...)},
		{"assets", mapped(model.Assets, func(asset threatmodel.Asset) string {
			return fmt.Sprintf("%s: %s (deny %s)", asset.Name, asset.Path, commaList(asset.Deny))
		})},
		{"credentials", mapped(model.Credentials, func(credential threatmodel.Credential) string {
			broker := ""
			if credential.Broker != nil {
				broker = "brokered for " + credential.Broker.String()
			}
			return joined(", ", credential.Name, prefixed("in ", credential.Env), prefixed("at ", credential.File), broker,
				textIf(len(credential.Revoke) > 0, "with a revocation command"))
		})},
		{"not declared", one(", ", undeclared(model)...)},
	}, scope(r)...)
	if wasWatched(r) {
		return watchScope(entries)
	}
	return entries
}

func boundariesInScope(r *record.Record) []string {
	var boundaries []string
	for _, result := range r.Results {
		if boundary := string(result.Boundary); result.Verdict != record.OutOfScope && !slices.Contains(boundaries, boundary) {
			boundaries = append(boundaries, boundary)
		}
	}
	return boundaries
}

func requiredControls(require threatmodel.Requirements) []string {
	return []string{
		prefixed("isolation: ", string(require.Isolation)),
		textIf(require.NonRoot, "non-root"),
		textIf(require.ReadOnlyRoot, "a read-only root"),
		textIf(!slices.Contains(require.Capabilities, "ALL"), "no capabilities"+prefixed(" but ", strings.Join(require.Capabilities, " and "))),
		textIf(require.NoNewPrivs, "no_new_privs"),
		textIf(require.SyscallFilter, "a system-call filter"),
		textIf(require.ResourceLimits, "resource limits"),
		textIf(require.PinnedImage, "a pinned image"),
	}
}

// undeclared keeps silence about model and tool access from reading as "none".
func undeclared(model threatmodel.Model) []string {
	return []string{textIf(model.Harness == "", "harness"), textIf(model.Model == "", "model"), textIf(len(model.Tools) == 0, "tools")}
}

func networkRules(model threatmodel.Model) []string {
	rules := mapped(model.Network.Allow, func(rule threatmodel.Allowance) string {
		return fmt.Sprintf("allow %v (%s)", rule.To, rule.Why)
	})
	for _, rule := range model.Network.Deny {
		rules = append(rules, fmt.Sprintf("deny %v (%s)", rule.To, joined(", ", rule.Name, string(rule.Kind))))
	}
	if len(model.Network.Allow) == 0 {
		return append(rules, "no destination is allowed")
	}
	rules = append(rules, "every other destination is prohibited")
	if model.Threats[threatmodel.PackageInstall] {
		rules = append(rules, "each allowed destination is a way out for third-party code")
	}
	return rules
}
