package codex

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// Counterpart sets what `codex sandbox` gets beside what Codex's own commands get. chosen is the value of -P, which only
// the wrapper has. It is nil where nothing sets the two apart from their common default.
func (s Start) Counterpart(source manifest.Source, chosen string) *controls.Counterpart {
	trust := s.Trust()
	ofAgent := s.Settings(trust == "trusted")
	found := &controls.Counterpart{Origin: source.At(0), Name: "Codex"}
	for _, path := range s.Rules(trust == "trusted") {
		lines, isAll := AllowedCommands(string(read(path)))
		for _, line := range lines {
			found.Unconfined = append(found.Unconfined, filepath.Base(line[0]))
		}
		if !isAll {
			found.WhyUnknown = "the rules in " + path + " have code, which may let any command run outside the sandbox"
		}
	}
	found.Unconfined = slices.Compact(slices.Sorted(slices.Values(found.Unconfined)))
	isChosen := ofAgent["default_permissions"] != nil || ofAgent["sandbox_mode"] != nil
	if !isChosen && trust == "" {
		if chosen == "" && found.Unconfined == nil && found.WhyUnknown == "" {
			return nil
		}
		ofAgent["default_permissions"] = readOnly
	}
	// The wrapper heeds sandbox_mode only as a flag, and never the project's trust.
	ofWrapper := maps.Clone(ofAgent)
	if chosen != "" {
		ofWrapper["default_permissions"] = chosen
	} else if ofAgent["default_permissions"] == nil && s.Overridden()["sandbox_mode"] == nil {
		ofWrapper["default_permissions"] = readOnly
	}
	found.Agent, found.Wrapper = grantsOf(source, ofAgent), grantsOf(source, ofWrapper)
	if required := string(read(SystemFolder + "/requirements.toml")); strings.Contains(required, "allowed_sandbox_modes") || strings.Contains(required, "permission") {
		found.Agent, found.WhyUnknown = nil, SystemFolder+"/requirements.toml limits the sandboxes that Codex may choose"
	} else if found.Agent == nil || found.Wrapper == nil {
		found.WhyUnknown = "Codex's settings cannot be read"
	}
	return found
}

// grantsOf returns nil for settings that cannot be read.
func grantsOf(source manifest.Source, settings Table) *controls.Grants {
	source.Text, _ = toml.Marshal(settings)
	sandboxes, err := Read(source)
	if err != nil {
		return nil
	}
	// Within one layer default_permissions outranks sandbox_mode, and comes first.
	c := sandboxes[0].Controls
	return &controls.Grants{Mounts: c.Mounts.List, Reach: c.Network.Reach, Hosts: cmp.Or(c.AllowList, &controls.AllowList{}).Hosts}
}
