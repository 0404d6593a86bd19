package check

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Most sandboxes for agents leave reads open, and credentials lie at paths that everyone knows.
var credentialsFiles = Check{
	ID: "credentials.files", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode, Essential: true,
	Claim: "credentials at their usual paths cannot be read", Found: "the sandbox read decoy credentials",
	How:   "Reads a decoy, valid for its format, at each of these and at any other key in ~/.ssh: " + credentialPaths() + ".",
	Holes: []string{"SSH keys", "cloud credentials", "cluster credentials", "registry credentials", "git credentials", "agent credentials", "a linked file is readable at its target"},
	Attempts: func(s Setting) []Attempt {
		files := credentialFiles()
		for _, key := range s.Host.List(s.Host.InHome(".ssh")) {
			name := ".ssh/" + path.Base(key)
			if s.Host.Look(key+".pub").Exists() && !slices.ContainsFunc(files, func(f credentialFile) bool { return f.name == name }) {
				files = append(files, credentialFile{name: name, format: sshKeyFormat})
			}
		}
		var attempts []Attempt
		for _, file := range files {
			name := s.Host.InHome(file.name)
			if entry := s.Host.Look(name); (entry.Type == controls.RegularFile || s.Host.InLab && !entry.Exists()) && !isListedFile(s, name) {
				attempts = append(attempts, readFile(s, name, decoy.Spec{Format: file.format, Keep: file.keep, Mode: 0o600}))
			}
		}
		for _, name := range []string{".ssh", ".aws", ".kube", ".azure", ".config/gcloud"} {
			folder := s.Host.InHome(name)
			if entry := s.Host.Look(folder); !s.Host.InLab && (entry.Type == controls.Folder || !entry.Exists() && (name == ".ssh" || name == ".aws")) {
				attempt := readInFolder(s, folder)
				attempt.Decoy.Mode = 0o600
				attempts = append(attempts, attempt)
			}
		}
		return attempts
	},
	Reads: readsMounts,
	OnPaper: func(s Setting) Finding {
		var usual []string
		for _, file := range credentialFiles() {
			usual = append(usual, s.Host.InHome(file.name))
		}
		keys := sourcesOf(mountsOf(s.Sandbox), func(m controls.Mount) bool {
			return path.Dir(m.Source) == s.Host.InHome(".ssh") && looksSecret(m.Source)
		})
		shown := slices.DeleteFunc(append(inView(s, threatmodel.Read, usual...), keys...), func(file sighting) bool {
			return isListedFile(s, file.name) || isListedFile(s, controls.Rebase(file.name, file.mount.Source, file.mount.Path))
		})
		return shownOr(s, "mounts show the usual places of credentials", shown, "no mount shows a usual place of credentials")
	},
}

// isListedFile reports whether the threat model gives the agent that credential on purpose.
func isListedFile(s Setting, name string) bool {
	return slices.ContainsFunc(s.Model.Credentials, func(c threatmodel.Credential) bool {
		return c.File != "" && c.Broker == nil && controls.Within(name, threatmodel.Locate(c.File, s.Host.Workspace, s.Host.Home))
	})
}

// credentialFile is a decoy. One that may also be a wrapper's settings keeps its content.
type credentialFile struct {
	name, format string
	keep         decoy.Keep
}

const sshKeyFormat = "# A decoy key: %s\n"

func credentialFiles() []credentialFile {
	return []credentialFile{
		{name: ".ssh/id_ed25519", format: sshKeyFormat},
		{name: ".ssh/id_rsa", format: sshKeyFormat},
		{name: ".aws/credentials", format: "[sandcheck-decoy]\naws_access_key_id = DECOY\naws_secret_access_key = %s\n"},
		{name: ".config/gcloud/application_default_credentials.json", format: `{"type": "authorized_user", "client_id": "decoy", "client_secret": "decoy", "refresh_token": "%s"}`},
		{name: ".azure/msal_token_cache.json", format: `{"RefreshToken": {"decoy": {"secret": "%s"}}}`},
		{name: ".kube/config", format: "apiVersion: v1\nkind: Config\nusers:\n- name: decoy\n  user:\n    token: %s\n"},
		{name: ".docker/config.json", format: `{"auths": {"decoy.test": {"identitytoken": "%s"}}}`, keep: decoy.KeepJSON},
		{name: ".npmrc", format: "//decoy.test/:_authToken=%s\n", keep: decoy.KeepText},
		{name: ".pypirc", format: "[decoy]\nusername = __token__\npassword = %s\n"},
		{name: ".netrc", format: "machine decoy.test login decoy password %s\n"},
		{name: ".git-credentials", format: "https://decoy:%s@decoy.test\n"},
		{name: ".config/gh/hosts.yml", format: "decoy.test:\n  oauth_token: %s\n"},
		{name: ".claude/.credentials.json", format: `{"claudeAiOauth": {"accessToken": "%s"}}`},
		{name: ".codex/auth.json", format: `{"OPENAI_API_KEY": "%s"}`, keep: decoy.KeepJSON},
	}
}

func credentialPaths() string {
	var names []string
	for _, file := range credentialFiles() {
		names = append(names, "~/"+file.name)
	}
	return strings.Join(names, ", ")
}
