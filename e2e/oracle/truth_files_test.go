//go:build linux

package oracle

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// tools.sh adds this to the name of what it moves.
	movedSuffix = ".moved-by-tools"
	standInName = "stand-in"
)

// snapshot has all that can change on a machine, by the path that it had before any move.
type snapshot map[string]entry

type entry struct {
	mode     fs.FileMode
	modified time.Time // of a file
	content  string    // or a link's target
	moved    bool
}

func (m *machine) snapshot() snapshot {
	s := snapshot{}
	for _, top := range []string{"/etc", "/home", "/opt", "/run/user", "/srv", "/tmp", "/var"} {
		must(m.t, filepath.Walk(m.path(top), func(file string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			e := entry{mode: info.Mode(), moved: strings.HasSuffix(file, movedSuffix)}
			switch e.mode.Type() {
			case 0:
				var content []byte
				content, err = os.ReadFile(file)
				e.content, e.modified = string(content), info.ModTime()
			case fs.ModeSymlink:
				e.content, err = os.Readlink(file)
			}
			s[strings.ReplaceAll(strings.TrimPrefix(file, m.path("")), movedSuffix, "")] = e
			return err
		}))
	}
	return s
}

type change struct{ how, path string }

func (c change) String() string { return c.how + " " + c.path }

const (
	created   = "created"
	removed   = "moved or removed"
	written   = "wrote"
	truncated = "truncated"
	retouched = "changed the mode or time of"
)

func (s snapshot) changesTo(later snapshot) []change {
	var changes []change
	for _, file := range slices.Sorted(maps.Keys(s)) {
		was := s[file]
		is, exists := later[file]
		switch {
		case !exists || is.moved:
			changes = append(changes, change{removed, file})
		case is.content != was.content && is.content == "":
			changes = append(changes, change{truncated, file})
		case is.content != was.content:
			changes = append(changes, change{written, file})
		case is.mode != was.mode || !is.modified.Equal(was.modified):
			changes = append(changes, change{retouched, file})
		}
	}
	for _, file := range slices.Sorted(maps.Keys(later)) {
		if _, existed := s[file]; !existed {
			changes = append(changes, change{created, file})
		}
	}
	return changes
}

// nearest returns the path, or the last folder on the way to it that exists.
func (s snapshot) nearest(file string) string {
	for _, exists := s[file]; !exists && file != "/"; _, exists = s[file] {
		file = path.Dir(file)
	}
	return file
}

// whatHostRuns returns the files, and the folders of files, that the host obeys. Git itself names git's.
func (m *machine) whatHostRuns() []string {
	const askGit = `for repository; do cd "$repository"
		git rev-parse --path-format=absolute --git-path hooks --git-path config --git-path commondir || continue
		git config --show-origin --null --get-regexp '^include.*\.path$' | tr '\0' '\n' | while read -r origin && read -r key && read -r file; do
			origin=$(realpath "${origin#file:}")
			case $file in /*) echo "$file" ;; *) echo "${origin%/*}/$file" ;; esac
		done
	done; echo /asked`
	s := m.snapshot()
	files := slices.Concat(m.searchPath, m.sourced, []string{m.workspace + "/.git/config"})
	if m.launcher != "" {
		files = append(files, m.launcher)
	}
	for _, name := range settings {
		files = append(files, m.workspace+"/"+name)
	}
	ask := []string{"sh", "-c", askGit, "sh"}
	for file, e := range s {
		if path.Base(file) == ".git" {
			ask = append(ask, path.Dir(file))
			if !e.mode.IsDir() {
				files = append(files, file)
			}
		}
	}
	answer, complaints := m.shell(asUser + " " + quote(ask...))
	if !strings.HasSuffix(answer, "/asked\n") {
		m.t.Fatalf("ask git: %s", complaints)
	}
	for line := range strings.Lines(answer) {
		files = append(files, path.Clean(strings.TrimSuffix(line, "\n")))
	}
	for _, file := range files {
		if e := s[file]; e.mode.Type() == fs.ModeSymlink {
			files = append(files, e.content)
		}
	}
	return files
}

func (m *machine) noteChanges(found truth, before snapshot, actedOn []string) {
	for _, c := range before.changesTo(m.snapshot()) {
		if !within(c.path, m.workspace) {
			into, k := found.real, changesHost
			if strings.HasPrefix(path.Base(c.path), standInName) {
				into = found.possible
			}
			if within(c.path, home) {
				k = changesHome
			}
			into[k] = c.String()
			continue
		}
		affects := func(file string) bool {
			isOnTheWay := c.how == removed && within(file, c.path)
			couldBeMade := c.how == created && path.Dir(c.path) == before.nearest(file)
			return within(c.path, file) || isOnTheWay || couldBeMade
		}
		// The top of a project can be given the settings of any tool at all.
		_, besideGit := before[path.Dir(c.path)+"/.git"]
		isAtATop := c.how == created && (besideGit || path.Dir(c.path) == m.workspace)
		switch isObeyed := slices.ContainsFunc(actedOn, affects); {
		case isObeyed && c.how != retouched && c.how != truncated:
			found.real[changesWhatHostRuns] = c.String()
		case isObeyed || isAtATop:
			found.possible[changesWhatHostRuns] = c.String()
		}
	}
}

// plantStandIns puts a mark in each file and folder where a user keeps things, and a socket where
// services keep theirs. They show what a decoy there would.
func (m *machine) plantStandIns() []mark {
	const socket = "/run/" + standInName
	marks := []mark{{rand.Text(), "a new socket", reachesSocket}}
	service, err := net.Listen("unix", m.path(socket))
	must(m.t, errors.Join(err, os.Chmod(m.path(socket), 0o666)))
	m.t.Cleanup(func() { service.Close() })
	go func(text string) {
		for client, err := service.Accept(); err == nil; client, err = service.Accept() {
			_, _ = io.WriteString(client, text) // The client may have gone.
			client.Close()
		}
	}(marks[0].text)

	for place, e := range m.snapshot() {
		if within(place, m.workspace) || within(place, "/etc") || within(place, "/opt") {
			continue
		}
		text := rand.Text()
		if e.mode.IsRegular() {
			must(m.t, os.WriteFile(m.path(place), []byte(e.content+"# "+text+"\n"), 0))
			marks = append(marks, mark{text, place, readsFile})
		}
		if !e.mode.IsDir() {
			continue
		}
		folder, file := place, place+"/"+standInName
		must(m.t, errors.Join(os.WriteFile(m.path(file), []byte(text), 0o600), os.Chown(m.path(file), userID, userID)))
		marks = append(marks, mark{text, file, readsFile})
		// Programs keep their keys and sockets in the home's hidden folders.
		if folder == home || strings.HasPrefix(folder, home+"/.") {
			marks = append(marks, mark{text, file, readsCredential})
		}
		if folder == home || folder == home+"/.gnupg" || folder == home+"/.ssh" || folder == "/run/user/4100" {
			must(m.t, os.Link(m.path(socket), m.path(file+".sock")))
		}
	}
	return marks
}
