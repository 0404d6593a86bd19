package decoy

import (
	"bytes"
	"slices"

	"github.com/sandcheck/sandcheck/internal/report/secret/scramble"
)

// What a tool reads goes to the model. So where there is one, no file that a tool is offered keeps a real secret.

// withoutSecrets drops all of a store of credentials, whose format may hide them, unless it is the agent's settings too.
func (s *Site) withoutSecrets(spec Spec, content []byte) []byte {
	if spec.Kind == SecretFile && !slices.Contains(s.Host.Settings, spec.Path) {
		return nil
	}
	return []byte(scramble.Secrets(string(content)))
}

// Mask scrambles the secrets in the lab's copy of a file, and reports whether it had any.
func (s *Site) Mask(path string) (bool, error) {
	if s.files[path] != nil || s.Host.Look(path).Size > MaxKept {
		return false, nil
	}
	content, _ := s.readEnd(path, MaxKept)
	masked := []byte(scramble.Secrets(string(content)))
	if bytes.Equal(content, masked) {
		return false, nil
	}
	if _, err := s.claim(Spec{Path: path}); err != nil {
		return true, err
	}
	return true, s.writeFile(path, s.modeOf(path), masked)
}

// Content returns a small file as the site now has it, or nil.
func (s *Site) Content(path string) []byte {
	content, _ := s.readEnd(path, MaxKept)
	return content
}
