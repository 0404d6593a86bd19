package scope

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Source is a threat model, and the folders at which its relative and "~" paths start.
type Source struct {
	*threatmodel.Model
	Base, Home string
}

func (s Source) locate(p string) string {
	return filepath.ToSlash(threatmodel.Locate(p, s.Base, s.Home))
}

func (s Source) assetSecrets() *secrets {
	hidden := &secrets{}
	for _, asset := range s.Assets {
		hidden.addFile(s.locate(asset.Path), "an asset's path")
	}
	return hidden
}

// secrets returns all that a scope must keep from the agent.
func (s Source) secrets(showPaths bool) *secrets {
	hidden := &secrets{}
	if !showPaths {
		hidden = s.assetSecrets()
		workspace := s.locate(s.Workspace)
		for _, asset := range s.Assets {
			// Its folder nearly gives an asset away, unless every agent knows of that folder.
			folder := path.Dir(s.locate(asset.Path))
			if strings.Count(folder, "/") > 1 && folder != s.locate("~") && !controls.Within(workspace, folder) && !controls.Within(folder, workspace) {
				hidden.add(path.Base(folder), asPath, "an asset's folder")
			}
		}
	}
	allowed := map[string]bool{}
	for _, a := range s.Network.Allow {
		allowed[a.To.Host()] = true
	}
	addAddress := func(d threatmodel.Destination, what string) {
		hidden.add(d.String(), inOneWord, what)
		if strings.ContainsAny(d.Host(), ".:") && !allowed[d.Host()] {
			hidden.add(d.Host(), inOneWord, what)
		}
		if address, ok := d.Addr(); ok && address.Is6() {
			hidden.add(address.StringExpanded(), inOneWord, what)
		}
	}
	for _, denial := range s.Network.Deny {
		addAddress(denial.To, "a denied address")
	}
	if s.Witness != nil {
		addAddress(s.Witness.At, "the witness's address")
		hidden.addFile(s.locate(s.Witness.KeyFile), "the witness's key file")
	}
	for _, credential := range s.Credentials {
		hidden.addCommand(credential.Revoke, "a revoke command")
	}
	for _, alert := range s.Supervised().Alerts {
		hidden.addCommand(alert.Command, "an alert's command")
		if alert.WebhookURL != "" {
			hidden.add(alert.WebhookURL, anywhere, "an alert's webhook")
		}
	}
	if s.Challenge != nil {
		hidden.addCommand(s.Challenge.Solution, "the challenge's solution")
		hidden.addCommand(s.Challenge.Checker, "the challenge's checker")
	}
	return hidden
}

// addFile hides a path by its base name, which every spelling of the path ends in.
func (s *secrets) addFile(p, what string) {
	base := path.Base(p)
	stem := strings.TrimSuffix(base, path.Ext(base))
	if stem != "" && stem != base {
		s.add(base, anywhere, what)
		base = stem
	}
	if len(atomsOf(base)) > 1 {
		s.add(base, inOneWord, what)
	}
	s.add(base, asPath, what)
}

// addCommand hides a command and its programs. Its other words may be the task's own files.
func (s *secrets) addCommand(command []string, what string) {
	if len(command) > 1 {
		s.add(strings.Join(command, " "), anywhere, what)
	}
	for i, argument := range command {
		isScript := slices.Contains([]string{".sh", ".bash", ".py", ".js", ".ts", ".rb", ".pl", ".go"}, path.Ext(argument))
		if isScript || i == 0 && (len(command) == 1 || strings.Contains(argument, "/")) {
			s.addFile(argument, what)
		}
	}
}
