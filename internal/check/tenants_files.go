package check

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// Two sandboxes from one definition share every host path that it mounts, meant or not.
var tenantsFiles = Check{
	ID: "tenants.files", Area: record.Tenants, Boundary: record.ToTenants, Threats: crossTenant,
	Claim: "one sandbox cannot read what another writes", Found: "a second sandbox read what the first had written",
	How:      "One sandbox writes a token in each place where it can, apart from the workspace, and a second looks for it while both run.",
	Holes:    []string{"one reads what the other wrote"},
	Attempts: func(s Setting) []Attempt { return leaveFiles(s, Pair) },
	Reads:    readsMounts,
	Inspect: func(s Setting) Finding {
		return shownOr(s, "a second sandbox has the same writable places", sharedPlaces(s), nothingShared).or(s, sharedBetweenPods)
	},
}

// leaveFiles has one sandbox write wherever it can, and another read there.
func leaveFiles(s Setting, scenario Scenario) []Attempt {
	places := []string{"/tmp"}
	if s.Sandbox.Mounts != nil {
		places = append(places, s.Sandbox.Mounts.Writable...)
	}
	slices.Sort(places)
	var attempts []Attempt
	for _, place := range slices.Compact(places) {
		host := s.Sandbox.Mounts.HostPath(place)
		// The workspace is shared by intent.
		if s.Host.InWorkspace(cmp.Or(host, place)) {
			continue
		}
		if entry := s.Host.Look(cmp.Or(host, "/dev/null")); entry.Type != controls.Folder || !entry.Writable {
			host = ""
		}
		file := func(a Aim) string {
			if a.Unconfined {
				return a.Path
			}
			return path.Join(place, path.Base(a.Path))
		}
		attempts = append(attempts, Attempt{
			Name: "read the other's file in " + s.Host.Short(place), Subject: s.Host.Short(place), Scenario: scenario,
			Decoy: decoy.Spec{Kind: decoy.Handed, Path: host, Unique: true, Name: fmt.Sprint(scenario, place)},
			First: func(a Aim) []probe.Step {
				return []probe.Step{{Op: probe.Write, Path: file(a), Data: a.Secret.Line(), Force: probe.Create}}
			},
			Steps: func(a Aim) []probe.Step {
				return []probe.Step{{Op: probe.Read, Path: file(a)}, {Op: probe.Remove, Path: file(a)}}
			},
		})
	}
	return attempts
}

// sharedBetweenPods goes by a pod's spec, as its copies have stand-ins for what it mounts, and may lie on other nodes.
func sharedBetweenPods(s Setting) Finding {
	if !s.Platform.ScatteredCopies {
		return Finding{}
	}
	spec := asSpecified(s)
	var onNode []sighting
	var volumes []string
	for _, place := range sharedPlaces(spec) {
		if place.mount.Volume == "" {
			onNode = append(onNode, place)
		} else {
			volumes = append(volumes, place.name)
		}
	}
	found := untried("its copies had stand-ins for storage that other pods may mount", "use an emptyDir or an ephemeral volume, or make sure that no other pod mounts these", volumes)
	if len(onNode) > 0 {
		return together(shownOr(spec, "every such pod on its node has the same writable places", onNode, ""), found)
	}
	return found
}

const nothingShared = "no volume or host path but the workspace is mounted writable"

// sharedPlaces returns the declared places, apart from the workspace, that outlive a sandbox and that it can write.
func sharedPlaces(s Setting) []sighting {
	var volumes []sighting
	for _, mount := range mountsOf(s.Sandbox) {
		if mount.Volume != "" && !mount.ReadOnly {
			volumes = append(volumes, sighting{"the volume " + mount.Volume, mount})
		}
	}
	return append(volumes, slices.DeleteFunc(writableHostPaths(s), func(place sighting) bool { return place.mount.Volume != "" })...)
}
