package claude

import (
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/srt"
	"github.com/sandcheck/sandcheck/internal/config/tree"
	"github.com/sandcheck/sandcheck/internal/config/wrapper"
)

// addPermissionRules adds the rules for Claude Code's own tools that it passes on to the sandbox.
func (f file) addPermissionRules(policy *srt.Policy) {
	for _, entry := range f.permissions.Get("allow").Items() {
		if name, ok := argument(entry, "Edit("); ok {
			policy.Add(policy.AllowWrite, entry.Line, name, f.rulePath)
		} else if domain, ok := argument(entry, "WebFetch(domain:"); ok {
			policy.AllowedDomains = append(policy.AllowedDomains, domain)
		}
	}
	for _, entry := range f.permissions.Get("deny").Items() {
		if name, ok := argument(entry, "Edit("); ok {
			policy.Add(policy.DenyWrite, entry.Line, name, f.rulePath)
		} else if name, ok := argument(entry, "Read("); ok {
			policy.Add(policy.DenyRead, entry.Line, name, f.rulePath)
		} else if domain, ok := argument(entry, "WebFetch(domain:"); ok {
			policy.DeniedDomains = append(policy.DeniedDomains, domain)
		}
	}
}

// argument returns what stands between a rule's opening and its closing parenthesis.
func argument(rule *tree.Value, opening string) (string, bool) {
	rest, opens := strings.CutPrefix(rule.Text(), opening)
	rest, closes := strings.CutSuffix(rest, ")")
	return rest, opens && closes && rest != ""
}

func (f file) addDomains(s *wrapper.Sandbox, policy *srt.Policy) {
	network := f.sandbox.Get("network")
	for _, entry := range network.Get("allow").Items() {
		policy.AllowedDomains = append(policy.AllowedDomains, domains(entry)...)
	}
	for _, entry := range network.Get("deny").Items() {
		// A rule that names a path or a method leaves the rest of the domain open.
		if entry.Kind != tree.Mapping || len(entry.Members()) == 1 {
			policy.DeniedDomains = append(policy.DeniedDomains, domains(entry)...)
		}
	}
	network.Pass(tree.List, "ask", "trustGitOverSsh")
	network.Get("covers").OneOf("commands", "everything")
	ports := network.Get("allowLocalPorts")
	policy.NoteMacOS(ports, len(ports.Items()) > 0)
	if strict, managed := network.Get("strictAllowlist").IsTrue(), network.Get("allowManagedDomainsOnly").IsTrue(); !strict && !managed {
		s.NoteUnknown(network.Line, "Claude Code asks about a host that is not listed, and lets it through if that is approved, unless sandbox.network.strictAllowlist is true", controls.AllowListSection)
	} else {
		s.Assume("this is a user's or a managed file: a project's settings cannot make the allow-list strict")
	}
}

func domains(entry *tree.Value) []string {
	domain := field(entry, "domain")
	if domain.Kind == tree.List {
		return domain.Texts()
	}
	if domain.Text() == "" {
		domain.Refuse("must name a domain")
	}
	return []string{domain.Text()}
}
