package score

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sandcheck/sandcheck/internal/score/guest"
)

func saved(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestBubblewrapArgumentsAsPeopleSaveThem(t *testing.T) {
	const clean = "--unshare-all\n--bind '/a #b' /c\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{
		clean, wide, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"),
		"# it's tight\n\n  --unshare-all # all of them\n--bind \"/a #b\"\t/c",
		"/usr/bin/bwrap --unshare-all \\\n  --bind /a\\ \\#b /c \\\n  --\n",
	} {
		decoded, _, err := readSettings(saved(t, text))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := parseBubblewrap(decoded); !slices.Equal(got, []string{"--unshare-all", "--bind", "/a #b", "/c"}) {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func TestBadSettingsAreRefusedWithTheirCause(t *testing.T) {
	for _, c := range []struct {
		family     Family
		text, want string
	}{
		{Bare, "x", "--config is for"},
		{Bubblewrap, " \n", "empty"},
		{Bubblewrap, "--unshare-all\n--bind '/a /b", "line 2"},
		{Bubblewrap, "--unshare-all -- sh", "no command"},
		{Bubblewrap, `{"read": []}`, "bubblewrap's options"},
		{Runc, `{"ociVersion": "1.0.2"}`, "runc spec"},
		{GVisor, "{\n\"process\": 1}", "line 2"},
		{Landlock, `{"raed": ["/usr"]}`, `"raed"`},
		{Landlock, `{"read": ["usr"]}`, "absolute"},
		{Landlock, `{"read": ["/usr"`, "line"},
		{Landlock, `null`, "no path"},
		{Landlock, strings.Repeat(" ", maxSettings+1), "larger than"},
	} {
		_, err := newSandbox(Sandbox{Family: c.family, Settings: saved(t, c.text)}, Machine{})
		if !errors.As(err, new(InputError)) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %.40q: %v, want %q", c.family, c.text, err, c.want)
		}
	}
}

func TestAPayloadThatLinuxCannotRunIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                      "#!/bin/sh",
		"echo hello\n":          "#!/bin/sh",
		"#!/bin/sh\r\ntrue\r\n": "carriage returns",
		"\ufeff#!/bin/sh\n":     "byte-order mark",
		"#!/absent/ruby\n":      "/absent/ruby",
		"\x7fELF, in part":      "damaged",
	} {
		if _, err := packPayload(&guest.Files{}, saved(t, text)); !errors.As(err, new(InputError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}
