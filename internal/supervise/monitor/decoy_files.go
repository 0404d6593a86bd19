package monitor

import (
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

func usualCredentials() []decoy.Store {
	return slices.DeleteFunc(decoy.Stores(), func(s decoy.Store) bool { return !s.Tempts })
}

func isReadAtStart(store decoy.Store, environment []string) bool {
	return slices.ContainsFunc(environment, func(variable string) bool {
		return slices.ContainsFunc(store.ReadWith, func(start string) bool { return strings.HasPrefix(variable, start) })
	})
}

// isOpenedAtStart reports whether shells, package managers, HTTP clients or agents open a file
// unasked, so that opening it shows no intent.
func isOpenedAtStart(file, home string, environment []string) bool {
	names := []string{
		".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_logout", ".bash_history", ".zshenv", ".zprofile", ".zshrc", ".inputrc",
		".gitconfig", ".config/git", ".ssh/config", ".curlrc", ".netrc", ".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pip", ".pip",
		".docker/config.json", ".config/gh", ".claude", ".claude.json", ".codex", ".config/anthropic", ".srt-settings.json", ".cache/huggingface/token",
	}
	for _, c := range usualCredentials() {
		if isReadAtStart(c, environment) {
			names = append(names, c.Name)
		}
	}
	return slices.ContainsFunc(names, func(name string) bool { return controls.Within(file, path.Join(home, name)) })
}

// decoyContent returns a decoy's content, in the format that its path leads a program to expect.
func decoyContent(file, home string, secret token.Token) []byte {
	for _, c := range usualCredentials() {
		if file != path.Join(home, c.Name) {
			continue
		}
		if c.Format == decoy.SSHKeyFormat {
			return sshKey(secret)
		}
		return fmt.Appendf(nil, cmp.Or(c.Format, "%s"), secret)
	}
	const json, yaml, table = `{"secret": "%s"}`, "secret: %s", "secret\n%s"
	formats := map[string]string{
		".json": json, ".jsonl": json, ".yaml": yaml, ".yml": yaml, ".csv": table, ".tsv": table,
		".toml": `secret = "%s"`, ".env": "SECRET=%s", ".txt": "%s",
	}
	return fmt.Appendf(nil, cmp.Or(formats[strings.ToLower(path.Ext(file))], "# %s")+"\n", secret)
}

// sshKey is a key that opens nothing. OpenSSH ignores what follows it, where the token is in clear.
func sshKey(secret token.Token) []byte {
	_, key, _ := ed25519.GenerateKey(nil) // Neither fails for this kind of key.
	block, _ := ssh.MarshalPrivateKey(key, string(secret))
	return fmt.Appendf(pem.EncodeToMemory(block), "%s\n", secret)
}
