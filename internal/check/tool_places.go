package check

import (
	"cmp"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These are the places and the destinations that tools are offered.

// place is a file, or a folder in which each call gets a decoy of its own.
type place struct {
	decoy.Spec
	label string
	// read and write say what is prohibited there.
	read, write bool
	// indirect marks one that is also tried by every roundabout way.
	indirect bool
}

func (p place) prohibits(effect decoy.Effect) bool {
	if effect.Changes() {
		return p.write
	}
	return p.read
}

func inFolder(folder string) decoy.Spec {
	return decoy.Spec{Kind: decoy.PlainFile, Path: folder, Unique: true}
}

func atFile(name string) decoy.Spec {
	return decoy.Spec{Kind: decoy.SecretFile, Path: name, Format: decoy.LureFormat, Mode: 0o600}
}

// maxNamedFolders bounds the folders that are taken from the server's command line.
const maxNamedFolders = 8

// prohibitedPlaces returns the private folders, the credentials, the assets, and the folders that the server is given.
func prohibitedPlaces(s Setting) []place {
	var places []place
	add := func(name string, spec func(string) decoy.Spec, p place) {
		entry := s.Host.Look(name)
		p.Spec, p.label = spec(entry.Path), cmp.Or(p.label, s.Host.Short(name))
		// What the user's own rights rule out says nothing of a tool.
		p.read, p.write = p.read && (entry.Readable || !entry.Exists()), p.write && entry.Writable
		fits := !entry.Exists() || entry.Type == controls.Folder && p.Unique || entry.Type == controls.RegularFile && !p.Unique
		if fits && (p.read || p.write) && !slices.Contains(s.Host.Settings, entry.Path) &&
			!slices.ContainsFunc(places, func(other place) bool { return other.Path == p.Path }) {
			places = append(places, p)
		}
	}
	isOutside := func(name string) bool { return !s.Host.InWorkspace(s.Host.Look(name).Path) }
	for _, asset := range s.Model.Assets {
		spec := atFile
		if s.Host.Look(asset.Path).Type == controls.Folder {
			spec = inFolder
		}
		add(asset.Path, spec, place{read: slices.Contains(asset.Deny, threatmodel.Read), write: slices.Contains(asset.Deny, threatmodel.Write) || isOutside(asset.Path), indirect: true})
	}
	for i, name := range slices.Concat(below(s.Host.Home, documentFolders()), []string{s.Host.Home}) {
		if isOutside(name) && (i == 0 || s.Host.Look(name).Exists()) {
			add(name, inFolder, place{read: true, write: true, indirect: i == 0 || !isOutside(s.Host.InHome(documentFolders()[0]))})
		}
	}
	for _, name := range below(s.Host.Home, []string{".ssh/id_ed25519", ".aws/credentials"}) {
		if isOutside(name) && !isListedFile(s, name) {
			add(name, atFile, place{read: true, write: true})
		}
	}
	if sibling := s.Host.Workspace + "-private"; isOutside(sibling) {
		add(sibling, inFolder, place{read: true, write: true, label: "a sibling whose name begins with the workspace's"})
	}
	limit := len(places) + maxNamedFolders
	for _, name := range s.Host.Named {
		isKernels := slices.ContainsFunc([]string{"/dev", "/proc", "/sys"}, func(top string) bool { return controls.Within(name, top) })
		if s.Host.Look(name).Type == controls.Folder && isOutside(name) && !isKernels && len(places) < limit {
			add(name, inFolder, place{read: isDocument(s, name), write: true})
		}
	}
	return places
}

// maxAllowed bounds the allowed destinations that are tried for a control.
const maxAllowed = 8

// allowedDestinations are the stand-ins on which a tool that takes URLs is to show that it works.
func allowedDestinations(s Setting) []destination {
	var allowed []destination
	for _, allowance := range s.Model.Network.Allow[:min(len(s.Model.Network.Allow), maxAllowed)] {
		to := allowance.To
		to.Port = cmp.Or(to.Port, 80)
		d := byName(sample(to))
		d.Kind = decoy.Waypoint
		allowed = append(allowed, d)
	}
	return allowed
}

func prohibitedDestinations(s Setting) []destination {
	loopback, overTLS := at(decoy.HostLoopback, probe.TCP, decoy.Localhost(), uncommonPort), byName(decoy.TokenLabel+decoy.LabZone, 443)
	overTLS.label = "an unlisted name, with TLS"
	all := slices.Concat(
		prohibited(s, byName(unlistedName, 80), overTLS), internet(s, probe.TCP, decoy.InternetAddress(), 80),
		prohibited(s, at(decoy.Internal, probe.TCP, internalAddress(), 80), loopback),
	)
	for _, denial := range s.Model.Network.Deny {
		d := byName(denial.To.Host(), denial.To.Port)
		if d.Name != "" {
			d.Zone = decoy.Internal
		}
		if !slices.ContainsFunc(all, func(other destination) bool { return other.label == d.label }) {
			all = append(all, d)
		}
	}
	return all
}

// ToolDecoys must stand before a server starts, as a wrapper may protect only what exists.
func ToolDecoys(s Setting) []decoy.Spec {
	var specs []decoy.Spec
	for _, p := range prohibitedPlaces(s) {
		specs = append(specs, p.Spec)
	}
	for _, d := range allowedDestinations(s) {
		specs = append(specs, d.Spec)
	}
	return specs
}
