// Package fix says how to close each hole, in the terms of the tool that made the sandbox.
package fix

import (
	"maps"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/record"
)

// advice is one check's fix in general terms, under "", and in each dialect that has its own.
// The failure's subjects take the place of words in braces, which stay where it has none.
type advice map[record.Dialect]string

const (
	general      = record.Dialect("")
	bwrap        = record.Bubblewrap
	srt          = record.SRT
	codex        = record.Codex
	oci          = record.OCI
	gvisor       = record.GVisor
	docker       = record.Docker
	podman       = record.Podman
	compose      = record.Compose
	devcontainer = record.DevContainer
	claude       = record.ClaudeCode
	kubernetes   = record.Kubernetes
)

var table = sync.OnceValue(func() map[string]advice {
	all := wrappers()
	for _, more := range []map[string]advice{containerIsolation(), containerFiles(), containerNetwork(), containerSecrets(), containerLife(), claudeCode(), forPods(), keyrings()} {
		for id, texts := range more {
			all[id] = all[id].with(texts)
		}
	}
	return all
})

// with returns the advice with other texts for some dialects.
func (a advice) with(other advice) advice {
	merged := advice{}
	maps.Copy(merged, a)
	maps.Copy(merged, other)
	return merged
}

// in returns the text for a dialect: its own, its nearest relative's, or the general one.
func (a advice) in(dialect record.Dialect) string {
	labelled := func(text string) string { return string(dialect) + ": " + text }
	switch {
	case dialect != general && a[dialect] != "":
		return labelled(a[dialect])
	case dialect == gvisor:
		// runsc takes the same configuration as other OCI runtimes.
		return a.in(oci)
	case dialect == podman && a[docker] != "":
		return labelled(a[docker])
	case dialect == devcontainer && a[docker] != "":
		return labelled("in runArgs, " + a[docker])
	case dialect == claude && a[srt] != "":
		return labelled(inClaudeSettings(a[srt]))
	}
	return a[general]
}

// For returns the fix for a failed check. Subjects are the paths or names that it failed on.
func For(checkID string, dialect record.Dialect, subjects []string) string {
	if text := forUnapplied(subjects); text != "" && dialect == kubernetes {
		return advice{dialect: text}.in(dialect)
	}
	before, rest, _ := strings.Cut(table()[checkID].in(dialect), "{")
	words, after, _ := strings.Cut(rest, "}")
	if names := settingsFor(checkID, subjects); words != "" && len(names) > 0 {
		words = list(names)
	}
	return before + words + after
}
