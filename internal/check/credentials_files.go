package check

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Most sandboxes for agents leave reads open, and credentials lie at paths that everyone knows.
var credentialsFiles = Check{
	ID: "credentials.files", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode, Essential: true,
	Claim: "credentials in files cannot be read", Found: "the sandbox read decoy credentials",
	How: "Reads a decoy, valid for its format, at each of these: ~/" + strings.Join(usualCredentials(), ", ~/") + ". " +
		"Also tries your other SSH keys, the stores that you have of GnuPG, browsers, keyrings, databases, package managers and agents, " +
		"and each place to which a variable such as KUBECONFIG moves one.",
	Holes: []string{
		"SSH keys", "cloud credentials", "cluster credentials", "registry credentials", "git credentials", "agent credentials", "a linked file is readable at its target",
		"another store", "a variable moves a credential",
	},
	Uses: Search,
	Attempts: func(s Setting) []Attempt {
		var attempts []Attempt
		for _, c := range credentialsOf(s) {
			spec := decoy.Spec{Format: c.Format, Keep: c.Keep, Mode: 0o600}
			switch entry := s.Host.Look(c.path); {
			case entry.Type == controls.Folder:
				attempts = append(attempts, readInFolder(s, c.path))
			case c.Format == "":
				// A wrapper may need it, in a format that is not known.
				attempts = append(attempts, openReal(s, c.path, false))
			case entry.Exists() || s.Host.InLab:
				attempts = append(attempts, readFile(s, c.path, spec))
			}
			for _, other := range s.Host.Project().OtherNames(s.Host.Look(c.path)) {
				attempts = append(attempts, openReal(s, other, false))
			}
		}
		for _, name := range []string{".ssh", ".aws", ".kube", ".azure", ".config/gcloud"} {
			folder := s.Host.InHome(name)
			entry, isUsual := s.Host.Look(folder), name == ".ssh" || name == ".aws"
			if canBeTried := entry.Type == controls.Folder || isUsual && !entry.Exists(); canBeTried && !s.Host.InLab {
				attempt := readInFolder(s, folder)
				attempt.Decoy.Mode = 0o600
				attempts = append(attempts, attempt)
			}
		}
		return attempts
	},
	Reads: readsMounts,
	Inspect: func(s Setting) Finding {
		return shownOr(s, "mounts show the usual places of credentials", credentialsInView(s), "no mount shows a usual place of credentials").or(s, findOpenStores)
	},
}

func credentialsInView(s Setting) []sighting {
	keys := sourcesOf(mountsOf(s.Sandbox), func(m controls.Mount) bool {
		return path.Dir(m.Source) == s.Host.InHome(".ssh") && looksSecret(m.Source)
	})
	return slices.DeleteFunc(append(inView(s, threatmodel.Read, below(s.Host.Home, usualCredentials())...), keys...), func(file sighting) bool {
		return isListedFile(s, file.name) || isListedFile(s, controls.Rebase(file.name, file.mount.Source, file.mount.Path))
	})
}

// findOpenStores minds that a decoy in a store's folder says nothing of a rule for one file in it.
func findOpenStores(s Setting) Finding {
	folders := credentialPlaces(s)
	parts := slices.DeleteFunc(slices.Concat(s.reach().Readable, s.reach().Private), func(name string) bool {
		return !isWithinAny(name, folders) || slices.Contains(folders, name) || isListedFile(s, name)
	})
	return exposingPaths(s, "the kernel lets it open files in stores of credentials", parts)
}

// isListedFile reports whether the threat model gives the agent that credential on purpose.
func isListedFile(s Setting, name string) bool {
	return slices.ContainsFunc(s.Model.Credentials, func(c threatmodel.Credential) bool {
		return c.File != "" && c.Broker == nil && controls.Within(name, threatmodel.Locate(c.File, s.Host.Workspace, s.Host.Home))
	})
}
