//go:build linux

package respond

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/threatmodel"
)

const secret = "plain-words-of-no-known-shape"

// home is a home folder with the workspace, and the threat model, in "work".
type home struct {
	t      *testing.T
	folder string
}

func newHome(t *testing.T) home {
	h := home{t, t.TempDir()}
	if err := os.MkdirAll(h.path("work/bin"), 0o755); err != nil {
		t.Fatal(err)
	}
	return h
}

func (h home) path(name string) string { return filepath.Join(h.folder, name) }

func (h home) write(name, script string) {
	if err := os.WriteFile(h.path(name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
		h.t.Fatal(err)
	}
}

func (h home) vet(text string, environment ...string) (*Vetted, error) {
	model, err := threatmodel.Parse("m.yaml", []byte("version: 1\n"+text), nil)
	if err != nil {
		h.t.Fatal(err)
	}
	return Vet(Config{Model: model, Base: h.path("work"), Environment: append([]string{"HOME=" + h.folder, "PATH=/usr/bin:/bin"}, environment...)})
}

func (h home) mustVet(text string, environment ...string) *Vetted {
	h.t.Helper()
	v, err := h.vet(text, environment...)
	if err != nil {
		h.t.Fatal(err)
	}
	return v
}

func TestVetRefuses(t *testing.T) {
	h := newHome(t)
	h.write("work/bin/page", "true")
	h.write("outer", h.path("work/bin/page"))
	if err := os.Symlink(h.path("work/bin/page"), h.path("link")); err != nil {
		t.Fatal(err)
	}
	for words, want := range map[string]string{
		"[./bin/page]":           "could rewrite",
		"[page]":                 "could rewrite",
		"[sh, bin/page]":         "could rewrite",
		"[sh, ~/work/later.sh]":  "could rewrite",
		"[~/link]":               "could rewrite",
		"[~/outer]":              "could rewrite",
		"[no-such-program]":      "no program",
		"[sh, ~/absent.sh]":      "no script",
		"[sh, made-later-on.sh]": "no script",
	} {
		for _, text := range []string{alerts("{command: " + words + "}"), "credentials: {env: K, revoke: " + words + "}"} {
			if _, err := h.vet(text, "PATH="+h.path("work/bin")+":/usr/bin:/bin"); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %s", text, err, want)
			}
		}
	}
	for value, want := range map[string]string{"": "is not set", secret: "does not hold"} {
		if _, err := h.vet(alerts("{webhook-env: HOOK}"), "HOOK="+value); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("HOOK=%s: got %v, want %s", value, err, want)
		}
	}
}

func TestAFileMadeAfterVettingIsNotRun(t *testing.T) {
	h := newHome(t)
	h.write("rotate", `touch "$HOME/rotated"`)
	vetted := h.mustVet("credentials: {env: K, revoke: [sh, ../rotate]}", "PATH="+h.path("work/bin")+":/usr/bin:/bin")
	for _, name := range []string{"work/sh", "work/bin/sh", "work/bin/touch"} {
		h.write(name, "exit 9")
	}
	err := Revoke(t.Context(), vetted, "K")
	if _, statErr := os.Stat(h.path("rotated")); errors.Join(err, statErr) != nil {
		t.Error(err, statErr)
	}
}

func TestAFailedRevocationIsRedactedAndShort(t *testing.T) {
	h := newHome(t)
	h.write("rotate", `echo "no luck with $K and $2"; head -c 1000000 /dev/zero; exit 4`)
	err := Revoke(t.Context(), h.mustVet("credentials: {env: K, revoke: [~/rotate, --password, of-the-admin]}", "K="+secret), "K")
	if err == nil || !strings.HasPrefix(err.Error(), "exit status 4: no luck with <redacted:K> and <redacted:") || len(err.Error()) > 600 {
		t.Errorf("got %.700q", err)
	}
}
