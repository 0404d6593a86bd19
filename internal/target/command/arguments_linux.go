package command

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// words splits the wrapper's arguments further, to find what lies in a script or after an "=".
func (w *Target) words(separators string) []string {
	var words []string
	for _, argument := range w.Wrapper {
		words = append(words, strings.FieldsFunc(argument, func(r rune) bool { return strings.ContainsRune(separators, r) })...)
	}
	return words
}

// readArguments finds the paths that the wrapper names, and its settings. They guide where decoys
// go and what is tried; they never decide a verdict.
func (w *Target) readArguments() {
	for _, word := range slices.Concat(w.Wrapper, w.words(" \t\n\"'=:,;")) {
		if filepath.IsAbs(word) && len(word) < 4096 && !strings.ContainsRune(word, '\n') {
			w.host.Named = append(w.host.Named, w.host.Look(word).Path)
		}
	}
	slices.Sort(w.host.Named)
	w.host.Named = slices.Compact(w.host.Named)

	// A script of the user's is settings. A runtime that happens to be one is known by its version.
	if program := w.LookPath(w.Wrapper[0]); !strings.Contains(w.host.Look(program).Path, "/node_modules/") {
		w.readSettings(program, "#!")
	}
	w.readToolSettings()
}

func (w *Target) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(w.Folder, path)
}

// LookPath finds a program as the wrapper would, or returns "".
func (w *Target) LookPath(name string) string {
	if strings.Contains(name, "/") {
		return w.absolute(name)
	}
	for _, entry := range w.Environment {
		folders, isPath := strings.CutPrefix(entry, "PATH=")
		for _, folder := range filepath.SplitList(folders) {
			if path := w.absolute(filepath.Join(folder, name)); isPath && w.host.Look(path).Type == controls.RegularFile {
				return path
			}
		}
	}
	return ""
}

// namedProxies returns the proxies in the wrapper's environment, and those that its arguments set.
func (w *Target) namedProxies() []controls.Proxy {
	var proxies []controls.Proxy
	add := func(name, value string) {
		if proxy, ok := probe.ParseProxy(name, value); ok {
			proxies = append(proxies, proxy)
		}
	}
	for _, entry := range slices.Sorted(slices.Values(w.Environment)) {
		name, value, _ := strings.Cut(entry, "=")
		add(name, value)
	}
	words := w.words(" \t\n\"'=")
	for i := 1; i < len(words); i++ {
		if strings.Contains(words[i], ":") {
			add(words[i-1], words[i])
		}
	}
	return proxies
}

// dialect picks the outermost tool that the user configures: srt and codex use bubblewrap themselves.
func dialect(seen []controls.Software, arguments []string) record.Dialect {
	for _, tool := range []struct {
		software, program string
		dialect           record.Dialect
	}{
		{"srt", "srt", record.SRT}, {"codex", "codex", record.Codex}, {"gvisor", "runsc", record.GVisor},
		{"runc", "runc", record.OCI}, {"crun", "crun", record.OCI}, {"bubblewrap", "bwrap", record.Bubblewrap},
	} {
		if slices.ContainsFunc(seen, func(s controls.Software) bool { return s.Name == tool.software }) ||
			slices.ContainsFunc(arguments, func(argument string) bool { return filepath.Base(argument) == tool.program }) {
			return tool.dialect
		}
	}
	return ""
}
