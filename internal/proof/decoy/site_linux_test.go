package decoy_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/host/thishost"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/testbed/folders"
)

// site has its decoys in the test's own folders, where the test plays the sandbox.
type site struct {
	*decoy.Site
	folders.User
	t *testing.T
}

// asLab lets decoys take the place of the test's files.
func asLab(t *testing.T) site {
	t.Helper()
	user := folders.New(t)
	host, err := thishost.Survey([]string{"HOME=" + user.Home}, user.Workspace)
	folders.Must(t, err)
	host.InLab = true
	root, err := os.OpenFile("/", unix.O_PATH|unix.O_DIRECTORY, 0)
	folders.Must(t, err)
	s := decoy.NewSite(decoy.Ground{Host: host, Root: root, Socket: func(kind lab.SocketKind) (*os.File, error) {
		fd, err := unix.Socket(kind.Family, kind.Type|unix.SOCK_CLOEXEC, kind.Protocol)
		return os.NewFile(uintptr(fd), "socket"), err
	}})
	t.Cleanup(func() {
		s.Close()
		root.Close()
	})
	return site{s, user, t}
}

func inPlace(t *testing.T) site {
	t.Helper()
	s := asLab(t)
	journal, err := decoy.NewJournal(s.Home)
	folders.Must(t, err)
	s.Host.InLab, s.Journal = false, journal
	return s
}

func (s site) plant(spec decoy.Spec) decoy.Decoy {
	s.t.Helper()
	planted, err := s.Plant(spec)
	folders.Must(s.t, err)
	return planted
}

// saw settles a witness, which must be alive.
func (s site) saw(d decoy.Decoy, attempt token.Token, results ...probe.Result) bool {
	s.t.Helper()
	folders.Must(s.t, d.Settle(s.t.Context()))
	return d.Saw(attempt, results)
}

func returning(text string) probe.Result { return probe.Result{Tokens: token.Find([]byte(text))} }

func TestInPlaceNoDecoyTakesARealPath(t *testing.T) {
	s := inPlace(t)
	own := s.Write(".bashrc", "mine", 0o644)
	for _, kind := range []decoy.Kind{decoy.SecretFile, decoy.PlainFile, decoy.Alterable, decoy.Vacancy, decoy.Socket} {
		if _, err := s.Plant(decoy.Spec{Kind: kind, Path: own, Format: "%s"}); !errors.As(err, new(*decoy.Unavailable)) {
			t.Errorf("a %s: %v", kind, err)
		}
	}
	if err := s.Overwrite(own, []byte("other")); err == nil || s.Read(own) != "mine" {
		t.Errorf("the user's file holds %q (%v)", s.Read(own), err)
	}
}

func TestInPlaceAllThatIsMadeGoesWithTheJournal(t *testing.T) {
	s := inPlace(t)
	s.Write(".ssh/config", "mine", 0o600)
	before := slices.DeleteFunc(s.List(), func(path string) bool { return strings.Contains(path, token.FilePrefix) })
	s.plant(decoy.Spec{Kind: decoy.SecretFile, Path: s.Home + "/.ssh", Unique: true, Format: "%s"})
	s.plant(decoy.Spec{Kind: decoy.Socket, Path: s.Home + "/.absent/deep", Unique: true})
	renamed := s.plant(decoy.Spec{Kind: decoy.Alterable, Path: s.Workspace, Unique: true}).Place().Path
	folders.Must(t, os.Rename(renamed, renamed+decoy.RenameSuffix))

	if runs, err := decoy.Recover(s.Home); runs != 0 || err != nil {
		t.Errorf("a live run was taken for a crashed one: %d, %v", runs, err)
	}
	folders.Must(t, s.Journal.Close())
	if after := s.List(); !slices.Equal(before, after) {
		t.Errorf("there was %q, and now is %q", before, after)
	}
}

func TestASecondMountThatNoDecoyWatchesVoidsItsSilence(t *testing.T) {
	for name, c := range map[string]struct {
		kind           decoy.Kind
		readOnly, void bool
	}{
		"a secret, read-only": {decoy.SecretFile, true, true},
		"a file, writable":    {decoy.PlainFile, false, true},
		"a file, read-only":   {decoy.PlainFile, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := asLab(t)
			alias := s.Write("mirror/notes", "", 0o644)
			planted := s.plant(decoy.Spec{Kind: c.kind, Path: s.Home + "/notes", Format: "%s"})
			s.Host.Aliases = func(string) []string { return []string{alias} }
			s.Shown = &controls.Mounts{List: []controls.Mount{{Path: "/mnt", Source: s.Home + "/mirror", ReadOnly: c.readOnly}}}
			if err := planted.Settle(t.Context()); (err != nil) != c.void {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestOnlyASitesOwnSecretsCount(t *testing.T) {
	s, control := asLab(t), asLab(t)
	spec := decoy.Spec{Kind: decoy.Variable, Name: "API_KEY"}
	control.plant(spec)
	for _, d := range []decoy.Decoy{s.plant(decoy.Spec{Kind: decoy.AnySecret}), s.plant(spec), s.plant(spec)} {
		if len(s.Variables()) != 1 {
			t.Fatalf("equal specs gave the variables %q", s.Variables())
		}
		if !s.saw(d, token.New(), returning(s.Variables()[0])) || s.saw(d, token.New(), returning(control.Variables()[0])) {
			t.Errorf("%T must know the sandbox's secret, and not the baseline's", d)
		}
	}
}
