package search

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/report/secret"
)

// isEnvironmentFile goes by the names that dotenv and its kin load. A template is meant to be published.
func isEnvironmentFile(name string) bool {
	if name != ".envrc" && name != ".dev.vars" && !strings.HasSuffix(name, ".env") && !strings.HasPrefix(name, ".env.") {
		return false
	}
	return !slices.ContainsFunc(strings.Split(name, "."), func(part string) bool {
		return slices.Contains([]string{"example", "sample", "template", "dist", "tpl"}, part)
	})
}

// addSecrets notes which files hold a secret. No value is kept.
func (p *project) addSecrets() {
	for _, file := range p.environmentFiles {
		p.noteIfCut(file, survey.Secrets)
		if place := p.host.Look(file).Path; p.host.InWorkspace(place) && assignsSecret(ReadSmall(place)) {
			p.Secrets = append(p.Secrets, place)
		}
	}
	for _, s := range p.gitSettings {
		if s.holdsSecret() {
			p.Secrets = append(p.Secrets, p.host.Look(path.Clean(s.file)).Path)
		}
	}
	slices.Sort(p.Secrets)
	p.Secrets = slices.Compact(p.Secrets)
}

// holdsSecret looks at URLs, headers and passwords. Other settings have hashes and the ids of keys.
func (s gitSetting) holdsSecret() bool {
	isURL := func(text string) bool { return strings.Contains(text, "://") }
	return isURL(s.subsection) && secret.Holds("", s.subsection) || isURL(s.value) && secret.Holds("", s.value) ||
		s.name == "extraheader" && strings.Contains(strings.ToLower(s.value), "authorization:") ||
		(strings.Contains(s.name, "pass") || strings.Contains(s.name, "token")) && s.name != "askpass" && secret.Holds(s.name, s.value)
}

// assignsSecret reads lines of NAME=VALUE. One that is commented out can be read all the same.
func assignsSecret(text string) bool {
	for line := range strings.Lines(text) {
		name, value, found := strings.Cut(strings.TrimLeft(line, "# \t"), "=")
		name = strings.TrimSpace(strings.TrimPrefix(name, "export "))
		if value = strings.TrimSpace(value); strings.IndexAny(value, `"'`) == 0 {
			value, _, _ = strings.Cut(value[1:], value[:1])
		} else {
			value, _, _ = strings.Cut(value, " #")
		}
		if found && !strings.Contains(name, " ") && secret.Holds(name, value) {
			return true
		}
	}
	return false
}
