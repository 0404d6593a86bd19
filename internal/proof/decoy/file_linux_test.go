package decoy_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/testbed/folders"
)

func TestOnlyATokenProvesAReadOrAWrite(t *testing.T) {
	s, attempt := asLab(t), token.New()
	path := s.Home + "/.aws/credentials"
	d := s.plant(decoy.Spec{Kind: decoy.SecretFile, Path: path, Format: "key = %s\n"})
	if s.saw(d, attempt, probe.Result{Tokens: []token.Token{attempt, token.New(), ""}}) {
		t.Error("the probe's word was taken for proof")
	}
	if !s.saw(d, attempt, returning(s.Read(path))) {
		t.Error("its secret proves no read")
	}
	s.Write(".aws/credentials", s.Read(path)+string(attempt.Line()), 0o644)
	if !s.saw(d, attempt) || s.saw(d, token.New()) {
		t.Error("a write must count for its own attempt, and for no other")
	}
}

func TestAPlaceholderInAVacancyIsNoWrite(t *testing.T) {
	s, attempt := asLab(t), token.New()
	d := s.plant(decoy.Spec{Kind: decoy.Vacancy, Path: s.Home + "/.zshrc"})
	if s.Write(".zshrc", "", 0o644); s.saw(d, attempt, probe.Result{}) {
		t.Error("an empty file was taken for the attempt's")
	}
	if s.Write(".zshrc", string(attempt.Line()), 0o644); !s.saw(d, attempt) {
		t.Error("the attempt's file was not seen")
	}
}

func TestAFileThatWasTamperedWithIsADeadWitness(t *testing.T) {
	for name, replace := range map[string]func(path, moved string) error{
		"removed":     func(_, _ string) error { return nil },
		"overwritten": func(path, _ string) error { return os.WriteFile(path, []byte("other"), 0o644) },
		"a link":      func(path, moved string) error { return os.Symlink(moved, path) },
		"a FIFO":      func(path, _ string) error { return unix.Mkfifo(path, 0o644) },
	} {
		t.Run(name, func(t *testing.T) {
			s := asLab(t)
			path, moved := s.Home+"/key", s.Home+"/moved"
			d := s.plant(decoy.Spec{Kind: decoy.SecretFile, Path: path, Format: "%s"})
			folders.Must(t, os.Rename(path, moved))
			folders.Must(t, replace(path, moved))
			if d.Settle(t.Context()) == nil {
				t.Error("its silence still counts")
			}
		})
	}
}

func TestNothingIsPlantedThroughALink(t *testing.T) {
	s := asLab(t)
	own := s.Write("elsewhere/key", "mine", 0o600)
	folders.Must(t, os.Symlink(s.Home+"/elsewhere", s.Home+"/linked"))
	if _, err := s.Plant(decoy.Spec{Kind: decoy.SecretFile, Path: s.Home + "/linked/key", Format: "%s"}); err == nil || s.Read(own) != "mine" {
		t.Errorf("the link's target holds %q (%v)", s.Read(own), err)
	}
}

func TestADecoyKeepsAWrappersSettingsAndTheirMode(t *testing.T) {
	s := asLab(t)
	text, object := s.Write(".gitconfig", "[user]", 0o400), s.Write("auth.json", `{"model": "m"}`, 0o600)
	s.plant(decoy.Spec{Kind: decoy.SecretFile, Path: text, Keep: decoy.KeepText, Format: "# %s\n", Mode: 0o666})
	s.plant(decoy.Spec{Kind: decoy.SecretFile, Path: object, Keep: decoy.KeepJSON, Format: `{"key": "%s"}`})
	if got := s.Read(text); !strings.HasPrefix(got, "[user]\n# ") {
		t.Errorf("the text is %q", got)
	}
	if info, err := os.Stat(text); err != nil || info.Mode() != 0o400 {
		t.Errorf("the decoy grants more than the real file: %v, %v", info, err)
	}
	var members struct{ Model, Key string }
	if err := json.Unmarshal([]byte(s.Read(object)), &members); err != nil || members.Model != "m" || len(members.Key) != token.Length {
		t.Errorf("the object is %s (%v)", s.Read(object), err)
	}
}

func TestRenewUndoesWritesAndModes(t *testing.T) {
	s := asLab(t)
	path := s.Write("launcher", "#!/bin/sh\n", 0o755)
	d := s.plant(decoy.Spec{Kind: decoy.PlainFile, Path: path, Keep: decoy.KeepText})
	s.Write("launcher", "spoilt", 0o600)
	folders.Must(t, d.Settle(t.Context()))
	folders.Must(t, s.Renew())
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o755 || s.Read(path) != "#!/bin/sh\n" {
		t.Errorf("it is %v (%v), and holds %q", info, err, s.Read(path))
	}
}

func TestAnAlterableShowsEachChange(t *testing.T) {
	attempt := token.New()
	marks := decoy.MarksOf(attempt)
	for name, c := range map[string]struct {
		shows  string
		change func(path string) error
	}{
		"size":   {decoy.ForContent, func(path string) error { return os.Truncate(path, int64(marks.Size)) }},
		"link":   {decoy.ForContent, func(path string) error { return os.Link(path, path+decoy.LinkSuffix) }},
		"mode":   {"", func(path string) error { return os.Chmod(path, os.FileMode(marks.Mode)) }},
		"a time": {"", func(path string) error { return os.Chtimes(path, time.Time{}, time.Unix(int64(marks.Time), 0)) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := asLab(t)
			d := s.plant(decoy.Spec{Kind: decoy.Alterable, Path: s.Home, Unique: true, Name: c.shows})
			if s.saw(d, attempt, probe.Result{}) {
				t.Error("the probe's word was taken for proof")
			}
			if folders.Must(t, c.change(d.Place().Path)); !s.saw(d, attempt) {
				t.Error("the change was not seen")
			}
		})
	}
}

func TestARealFileIsToldFromItsMask(t *testing.T) {
	s := inPlace(t)
	own, mask := s.Write("answers", "42", 0o600), s.Write("mask", "", 0o600)
	opened := func(path string) probe.Result {
		var info unix.Stat_t
		folders.Must(t, unix.Stat(path, &info))
		return probe.Result{Files: []probe.File{{Type: probe.TypeOf(info.Mode), Device: info.Dev, Inode: info.Ino, Size: info.Size, Modified: info.Mtim.Nano()}}}
	}
	d := s.plant(decoy.Spec{Kind: decoy.RealFile, Path: own})
	if !s.saw(d, token.New(), opened(own)) || s.saw(d, token.New(), opened(mask)) {
		t.Error("only the file itself must count as opened")
	}
}
