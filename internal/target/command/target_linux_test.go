package command_test

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/testbed/folders"
	"github.com/sandcheck/sandcheck/record"
)

// TestMain lets a survey do without sandcheck-lab. No test here starts a helper.
func TestMain(m *testing.M) {
	if child.WasStarted() {
		os.Exit(1)
	}
	child.PlaysRoles()
	m.Run()
}

func surveyed(t *testing.T, u folders.User, config command.Config) *command.Target {
	t.Helper()
	config.Programs = filepath.Dir(u.Write("programs/sandcheck-probe", "", 0o755))
	config.Environment = append(config.Environment, "HOME="+u.Home, "PATH="+u.Home+"/bin")
	config.Folder, config.Workspace = u.Workspace, u.Workspace
	w, err := command.Survey(t.Context(), config)
	folders.Must(t, err)
	t.Cleanup(func() { folders.Must(t, w.Close()) })
	return w
}

// An approval holds a wrapper to these digests.
func TestTheRecordNamesEachFileThatConfiguresTheWrapper(t *testing.T) {
	u := folders.New(t)
	usual, chosen := u.Write(".srt-settings.json", "{}", 0o644), u.Write("project/srt.json", "not JSON", 0o644)
	codex, otherCodex := u.Write(".codex/config.toml", "", 0o644), u.Write("other/config.toml", "model = 'm'", 0o644)
	script := u.Write("bin/box", "#!/bin/sh\n", 0o755)
	u.Write("bin/compiled", "\x7fELF", 0o755)
	folders.Must(t, os.Symlink(u.Write("node_modules/srt/cli.js", "#!/usr/bin/env node\n", 0o755), u.Home+"/bin/srt"))
	for _, c := range []struct{ wrapper, variable, want string }{
		{"srt --", "", usual},
		{"srt --settings srt.json --", "", chosen},
		{"env srt --settings=" + chosen, "", chosen},
		{"srt -s absent.json", "", ""},
		{"codex sandbox --", "", codex},
		{"codex sandbox --", "CODEX_HOME=" + filepath.Dir(otherCodex), otherCodex},
		{"box", "", script},
		{"../bin/box", "", script},
		{"compiled", "", ""},
	} {
		var want []record.SettingsFile
		if c.want != "" {
			want = append(want, record.SettingsFile{Path: c.want, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(u.Read(c.want))))})
		}
		w := surveyed(t, u, command.Config{Wrapper: strings.Fields(c.wrapper), Environment: strings.Fields(c.variable)})
		if got := w.Describe().Settings; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", c.wrapper, got, want)
		}
	}
}

func TestPathsAreFoundWhereverTheWrapperNamesThem(t *testing.T) {
	u := folders.New(t)
	spaced, assigned, mounted, scripted, linked := u.Write("my data", "", 0o644), u.Home+"/a", u.Home+"/b", u.Home+"/c", u.Write("d", "", 0o644)
	folders.Must(t, os.Symlink(linked, u.Home+"/link"))
	w := surveyed(t, u, command.Config{Wrapper: []string{"box", spaced, "--bind=" + assigned, mounted + ":/mnt", "cd '" + scripted + "'; exec box", u.Home + "/link"}})
	for _, path := range []string{spaced, assigned, mounted, scripted, linked} {
		if !slices.Contains(w.Host().Named, path) {
			t.Errorf("%s is not among %q", path, w.Host().Named)
		}
	}
}

func TestFixesSpeakOfTheOutermostTool(t *testing.T) {
	u := folders.New(t)
	for wrapper, want := range map[string]record.Dialect{
		"env -i bin/bwrap": record.Bubblewrap, "srt -- bwrap": record.SRT, "codex sandbox": record.Codex, "runsc do": record.GVisor, "crun run": record.OCI, "not-bwrap": "",
	} {
		if got := surveyed(t, u, command.Config{Wrapper: strings.Fields(wrapper)}).Describe().Dialect; got != want {
			t.Errorf("%s: got %q, want %q", wrapper, got, want)
		}
	}
}

func TestTheLabStandsInOnlyForTheUsersOwnProxyAndSaysSo(t *testing.T) {
	u := folders.New(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	folders.Must(t, err)
	defer listener.Close()
	listening := "HTTP_PROXY=http://" + listener.Addr().String()
	for name, c := range map[string]struct {
		config command.Config
		want   int
	}{
		"one that listens":            {command.Config{Environment: []string{listening}}, 1},
		"one under two names":         {command.Config{Environment: []string{listening, strings.ToLower(listening)}}, 1},
		"one in the arguments":        {command.Config{Wrapper: []string{"--setenv", "HTTPS_PROXY", "http://proxy.test:3128"}}, 1},
		"one that the wrapper starts": {command.Config{Environment: []string{"HTTP_PROXY=http://127.0.0.1:1"}}, 0},
		"in place":                    {command.Config{Environment: []string{listening}, InPlace: true}, 0},
	} {
		c.config.Wrapper = append([]string{"box"}, c.config.Wrapper...)
		w := surveyed(t, u, c.config)
		deviations := w.Describe().Deviations
		if len(w.Host().Upstreams) != c.want || strings.Count(fmt.Sprint(deviations), "an open proxy stood in") != c.want {
			t.Errorf("%s: it stands in for %v, and says %q", name, w.Host().Upstreams, deviations)
		}
	}
}
