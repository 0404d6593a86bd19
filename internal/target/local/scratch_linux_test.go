package local_test

import (
	"archive/tar"
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/internal/testbed/folders"
)

func newScratch(t *testing.T) *local.Scratch {
	t.Helper()
	s, err := local.NewScratch()
	folders.Must(t, err)
	t.Cleanup(func() { folders.Must(t, s.Close()) })
	return s
}

func TestACopyIsFaithfulAndApart(t *testing.T) {
	u := folders.New(t)
	script, secret := u.Write("project/bin/run", "first", 0o750), u.Write("secret", "mine", 0o600)
	u.Write("project/"+survey.RunFilePrefix+"0123456789ab", "another run's decoy", 0o600)
	folders.Must(t, os.Symlink(secret, u.Workspace+"/link"))
	folders.Must(t, unix.Mkfifo(u.Workspace+"/pipe", 0o600))

	s := newScratch(t)
	copied, err := s.Copy(t.Context(), u.Workspace)
	folders.Must(t, err)
	if entries, _ := os.ReadDir(copied); len(entries) != 2 {
		t.Errorf("want only bin and link, got %v", entries)
	}
	if target, err := os.Readlink(copied + "/link"); target != secret {
		t.Errorf("the link was followed: %v", err)
	}
	was, _ := os.Stat(script)
	if is, err := os.Stat(copied + "/bin/run"); err != nil || is.Mode() != was.Mode() || !is.ModTime().Equal(was.ModTime()) {
		t.Errorf("got %+v (%v), want %+v", is, err, was)
	}
	if folders.Must(t, os.WriteFile(copied+"/bin/run", []byte("second"), 0)); u.Read(script) != "first" {
		t.Error("a write to the copy reached the original")
	}
	if inner, err := s.Copy(t.Context(), script); err != nil || u.Read(inner) != "second" || s.Original(inner) != script {
		t.Errorf("a file that the copy holds must be that copy's, and is %s (%v)", inner, err)
	}
}

func TestTooMuchIsRefusedBeforeAnyIsCopied(t *testing.T) {
	u := folders.New(t)
	u.Write("project/a", "small", 0o644)
	folders.Must(t, os.Truncate(u.Write("project/sparse", "", 0o644), 1<<30+1))
	s := newScratch(t)
	_, err := s.Copy(t.Context(), u.Workspace)
	if entries, _ := os.ReadDir(s.Contents()); err == nil || len(entries) > 0 {
		t.Errorf("got %v, and copied %v", err, entries)
	}
}

func TestAScratchGoesWholeAndTakesNothingAlong(t *testing.T) {
	u := folders.New(t)
	u.Write("own/notes", "mine", 0o600)
	before := u.List()
	s, err := local.NewScratch()
	folders.Must(t, err)
	folders.Must(t, os.MkdirAll(s.Contents()+"/locked/deep", 0o700))
	folders.Must(t, os.Symlink(u.Home+"/own", s.Contents()+"/locked/link"))
	folders.Must(t, os.Chmod(s.Contents()+"/locked", 0))
	if err := s.Close(); err != nil || !slices.Equal(before, u.List()) {
		t.Errorf("got %v, and left %q", err, u.List())
	}
}

func TestOnlyACrashedRunsScratchIsAbandoned(t *testing.T) {
	u := folders.New(t)
	newScratch(t)
	prefix := u.Temporary + "/" + survey.RunFilePrefix + "scratch-"
	crashed := prefix + local.NewName()
	folders.Must(t, os.Mkdir(crashed, 0o700))
	folders.Must(t, os.Mkdir(prefix+"my-own-notes", 0o700))
	folders.Must(t, os.Symlink(u.Workspace, prefix+local.NewName()))
	abandoned := local.AbandonedScratch()
	if len(abandoned) != 1 || !strings.HasPrefix(abandoned[0].Contents(), crashed) {
		t.Fatalf("%d are abandoned, want only %s", len(abandoned), crashed)
	}
	folders.Must(t, abandoned[0].Close())
}

func TestNoArchiveLeadsOutOfItsFolder(t *testing.T) {
	u := folders.New(t)
	own := u.Write("notes", "mine", 0o600)
	const up = "../../../../home"
	for name, c := range map[string]struct {
		entries []tar.Header
		unpacks bool
	}{
		"plain":          {[]tar.Header{{Typeflag: tar.TypeDir, Name: "d"}, {Name: "/d/new"}}, true},
		"dots":           {[]tar.Header{{Name: up + "/new"}}, false},
		"through a link": {[]tar.Header{{Typeflag: tar.TypeSymlink, Name: "l", Linkname: u.Home}, {Name: "l/new"}}, false},
		"over a link":    {[]tar.Header{{Typeflag: tar.TypeSymlink, Name: "l", Linkname: own}, {Name: "l"}}, false},
		"a hard link":    {[]tar.Header{{Typeflag: tar.TypeLink, Name: "l", Linkname: up + "/notes"}}, false},
	} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for _, header := range c.entries {
			folders.Must(t, w.WriteHeader(&header))
		}
		folders.Must(t, w.Close())
		_, err := newScratch(t).Unpack(&archive)
		if _, absent := os.Lstat(u.Home + "/new"); (err == nil) != c.unpacks || absent == nil || u.Read(own) != "mine" {
			t.Errorf("%s: got %v, and there is %q", name, err, u.List())
		}
	}
}
