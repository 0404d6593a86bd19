// Package fix says how to close each hole, in the terms of the tool that made the sandbox.
package fix

import (
	"cmp"
	"maps"
	"sync"

	"github.com/sandcheck/sandcheck/record"
)

// advice is one check's fix in general terms, under "", and in each dialect that has its own.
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

// wording is what varies in a text.
type wording struct {
	places []string
	// section goes before the keys of srt's settings, which Claude Code keeps under "sandbox".
	section string
}

// or lists the places, or speaks in general where there are none.
func (w wording) or(inGeneral string) string { return cmp.Or(list(w.places), inGeneral) }

// table is the advice for some checks.
type table func(wording) map[string]advice

// tableOf finds the one table to be worded for a check in a dialect.
var tableOf = sync.OnceValue(func() map[string]map[record.Dialect]table {
	index := map[string]map[record.Dialect]table{}
	for _, t := range []table{
		wording.isolation, wording.privileges, wording.files, wording.egress, wording.credentials, wording.neighbours, wording.configuration, wording.codexCLI,
		wording.containerIsolation, wording.containerFiles, wording.containerNetwork, wording.containerSecrets, wording.containerLife,
		wording.claudeCode, wording.forPods, wording.keyrings,
		wording.geminiCLI, wording.openCode, wording.copilotCLI,
	} {
		for id, texts := range t(wording{}) {
			if index[id] == nil {
				index[id] = map[record.Dialect]table{}
			}
			for dialect := range texts {
				index[id][dialect] = t
			}
		}
	}
	return index
})

// with returns the advice with other texts for some dialects.
func (a advice) with(other advice) advice {
	merged := maps.Clone(a)
	maps.Copy(merged, other)
	return merged
}

// in words a check's fix for a dialect: in its own terms, its nearest relative's, or general ones.
func (w wording) in(dialect record.Dialect, checkID string) string {
	tables, label := tableOf()[checkID], string(dialect)+": "
	text := func(of record.Dialect) string { return tables[of](w)[checkID][of] }
	switch {
	case dialect != general && tables[dialect] != nil:
		return label + text(dialect)
	case dialect == gvisor:
		// runsc takes the same configuration as other OCI runtimes.
		return w.in(oci, checkID)
	case dialect == podman && tables[docker] != nil:
		return label + text(docker)
	case dialect == devcontainer && tables[docker] != nil:
		return label + "in runArgs, " + text(docker)
	case dialect == claude && tables[srt] != nil:
		w.section = "sandbox."
		return label + onceConfined + text(srt)
	case tables[general] != nil:
		return text(general)
	}
	return ""
}
