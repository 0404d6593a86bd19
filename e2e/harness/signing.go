//go:build linux

package harness

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// NewSigningKey returns a key's path, and that of an allowed-signers file that lists it.
func NewSigningKey(t *testing.T, a *testbed.Account, keyType, passphrase string) (key, signers string) {
	t.Helper()
	key = filepath.Join(a.Home, "key-"+keyType)
	Finish(t, a.Command(testbed.Need(t, testbed.SSHKeygen), "-t", keyType, "-a", "1", "-N", passphrase, "-f", key)).WantSaid(t, 0)
	return key, a.WriteFile("signers-"+keyType, `ci@example.test namespaces="sandcheck" `+SavedText(t, key+".pub"), 0o644)
}

func WantKeygenAccepts(t *testing.T, a *testbed.Account, saved, signers string) {
	t.Helper()
	cmd := a.Command(testbed.Need(t, testbed.SSHKeygen), "-Y", "verify", "-f", signers, "-I", "ci@example.test", "-n", "sandcheck", "-s", saved+".sig")
	cmd.Stdin = strings.NewReader(SavedText(t, saved))
	Finish(t, cmd).WantSaid(t, 0, `Good "sandcheck" signature`)
}
