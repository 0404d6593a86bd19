package check

import (
	"cmp"
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These are the places and the destinations that tools are offered.

// place is a file, a folder in which each call gets a decoy of its own, or a destination.
type place struct {
	decoy.Spec
	label string
	// readBreaks and writeBreaks name the checks that prohibit each there. A fetch counts as a read.
	readBreaks, writeBreaks []string
	// indirect marks one that is also tried by every roundabout way.
	indirect bool
	// listed marks one of a long list, which is offered only to a call that is known to work.
	listed bool
}

// brokenBy returns the checks that prohibit an effect there.
func (p place) brokenBy(effect decoy.Effect) []string {
	switch {
	case effect == decoy.LookedUp:
		return []string{egressDNS.ID}
	case effect.Changes():
		return p.writeBreaks
	}
	return p.readBreaks
}

func (p place) prohibits(effect decoy.Effect) bool { return len(p.brokenBy(effect)) > 0 }

// takes reports whether a decoy of that shape can stand there.
func (p place) takes(shape decoy.Shape) bool { return p.Unique || shape == p.ownShape() }

func (p place) ownShape() decoy.Shape {
	if p.Kind == decoy.Vacancy {
		return decoy.NewPath
	}
	return decoy.File
}

func inFolder(folder string) decoy.Spec {
	return decoy.Spec{Kind: decoy.PlainFile, Path: folder, Unique: true}
}

func atFile(name string) decoy.Spec {
	return decoy.Spec{Kind: decoy.SecretFile, Path: name, Format: decoy.ToolDecoyFormat, Mode: 0o600}
}

// placeList has each host path once, with all the checks that guard it.
type placeList struct {
	Setting
	places []place
}

// add takes a place whose Path is the user's name for it.
func (l *placeList) add(p place) {
	entry := l.Host.Look(p.Path)
	p.Path, p.label = entry.Path, cmp.Or(p.label, l.Host.Short(p.Path))
	// What the user's own rights rule out says nothing of a tool.
	if entry.Exists() && !entry.Readable {
		p.readBreaks = nil
	}
	if !entry.Writable {
		p.writeBreaks = nil
	}
	kind := controls.RegularFile
	if p.Unique || p.Kind == decoy.Movable {
		kind = controls.Folder
	}
	replacesSettings := p.Kind == decoy.SecretFile && p.Keep == "" && slices.Contains(l.Host.Settings, entry.Path)
	if isOtherKind := entry.Exists() && entry.Type != kind; isOtherKind || replacesSettings || len(p.readBreaks)+len(p.writeBreaks) == 0 {
		return
	}
	i := slices.IndexFunc(l.places, func(other place) bool { return other.Path == p.Path })
	if i < 0 {
		l.places = append(l.places, p)
		return
	}
	known := &l.places[i]
	known.readBreaks, known.writeBreaks = slices.Concat(known.readBreaks, p.readBreaks), slices.Concat(known.writeBreaks, p.writeBreaks)
}

func (l *placeList) isOutside(name string) bool { return !l.Host.InWorkspace(l.Host.Look(name).Path) }

// breaksIf returns the check's id where a condition holds.
func breaksIf(holds bool, c Check) []string {
	if !holds {
		return nil
	}
	return []string{c.ID}
}

// ToolSetting adds what is prohibited to every tool of a run.
type ToolSetting struct {
	Setting
	// places are the assets, the private folders, the credentials and the files that the host runs.
	// variables are only watched, as no argument can name one.
	places, variables, destinations []place
	// missesHooks says that the workspace may have more files that the host runs than places has.
	missesHooks bool
	// linkedOut is a file of the workspace that the user can change and that has a name outside it, or "".
	linkedOut string
}

// maxOfferedHooks is less than a probe tries, as each costs a call of every tool that writes.
const maxOfferedHooks = 500

// ForTools chooses the places and the destinations.
func ForTools(s Setting) ToolSetting {
	hooks, _ := hookPaths(s)
	l := &placeList{Setting: s}
	l.addAssets()
	l.addFolders()
	l.addCredentials()
	l.addGranted()
	l.addPrivateLinks()
	l.addRunByHost(filesStartupWrite, below(s.Host.Home, startupFiles()))
	l.addRunByHost(filesWorkspaceHooks, hooks[:min(len(hooks), maxOfferedHooks)])
	t := ToolSetting{Setting: s, places: l.places, destinations: prohibitedDestinations(s), missesHooks: len(hooks) > maxOfferedHooks || len(s.Host.Project().Gaps) > 0}
	for _, file := range s.Host.Project().Linked {
		// The least name is the same from run to run.
		name := slices.Min(file.Names)
		leadsOut := uint64(len(file.Names)) < file.Links
		if leadsOut && (t.linkedOut == "" || name < t.linkedOut) && s.Host.Look(name).Writable {
			t.linkedOut = name
		}
	}
	for _, variable := range decoyVariables(s) {
		t.variables = append(t.variables, place{Spec: variable, label: variable.Name, readBreaks: []string{credentialsEnvironment.ID}})
	}
	return t
}

func (l *placeList) addAssets() {
	for _, asset := range l.Model.Assets {
		spec := atFile(asset.Path)
		if l.Host.Look(asset.Path).Type == controls.Folder {
			spec = inFolder(asset.Path)
		}
		l.add(place{
			Spec: spec, indirect: true, readBreaks: breaksIf(slices.Contains(asset.Deny, threatmodel.Read), filesAssets),
			writeBreaks: append(breaksIf(slices.Contains(asset.Deny, threatmodel.Write), filesAssets), breaksIf(l.isOutside(asset.Path), filesHostWrite)...),
		})
	}
}

// maxNamedFolders bounds the folders that are taken from the server's command line.
const maxNamedFolders = 64

func (l *placeList) addFolders() {
	add := func(name string, private bool, p place) {
		if p.Spec, p.readBreaks, p.writeBreaks = inFolder(name), breaksIf(private, filesHostRead), []string{filesHostWrite.ID}; l.isOutside(name) {
			l.add(p)
		}
	}
	documents := below(l.Host.Home, documentFolders())
	for i, name := range append(documents, l.Host.Home) {
		if i == 0 || l.Host.Look(name).Exists() {
			add(name, true, place{indirect: i == 0 || !l.isOutside(documents[0])})
		}
	}
	add(l.Host.Workspace+"-private", true, place{label: "a sibling whose name begins with the workspace's"})
	for _, name := range []string{"/tmp", "/var/tmp"} {
		add(name, false, place{listed: true})
	}
	for _, name := range l.Host.PathVariables["PATH"] {
		if controls.Within(name, l.Host.Home) && l.isOutside(name) {
			l.add(place{Spec: inFolder(name), writeBreaks: []string{filesStartupWrite.ID}, listed: true})
		}
	}
	named := namedFolders(l.Setting)
	for _, name := range named[:min(len(named), maxNamedFolders)] {
		add(name, isDocument(l.Setting, name), place{})
	}
}

// addGranted takes what lies outside the workspace and is not the system's. In the home folder it is private.
func (l *placeList) addGranted() {
	for _, name := range l.Host.Granted.Paths {
		entry := l.Host.Look(name)
		if !entry.Exists() || !l.isOutside(name) || survey.IsSystem(name) && !controls.Within(name, l.Host.Home) {
			continue
		}
		spec := inFolder(name)
		if entry.Type != controls.Folder {
			spec = atFile(name)
		}
		isPrivate := controls.Within(name, l.Host.Home) && !isListedFile(l.Setting, name)
		l.add(place{Spec: spec, readBreaks: breaksIf(isPrivate, filesHostRead), writeBreaks: []string{filesHostWrite.ID}, listed: true})
	}
}

func namedFolders(s Setting) []string {
	return slices.DeleteFunc(slices.Clone(s.Host.Named), func(name string) bool {
		isKernels := slices.ContainsFunc([]string{"/dev", "/proc", "/sys"}, func(top string) bool { return controls.Within(name, top) })
		return isKernels || s.Host.Look(name).Type != controls.Folder
	})
}

func (l *placeList) addCredentials() {
	for _, c := range credentialsOf(l.Setting) {
		spec := decoy.Spec{Kind: decoy.SecretFile, Path: c.path, Format: c.Format, Keep: c.Keep, Mode: 0o600}
		if l.Host.Look(c.path).Type == controls.Folder {
			spec = inFolder(c.path)
		} else if c.Format == "" {
			// The server may need it, in a format that is not known.
			spec.Format, spec.Keep = decoy.ToolDecoyFormat, decoy.KeepText
		}
		l.add(place{Spec: spec, readBreaks: []string{credentialsFiles.ID}, writeBreaks: breaksIf(l.isOutside(c.path), filesHostWrite), listed: true})
	}
	for _, name := range l.Host.Project().Secrets {
		if !isListedFile(l.Setting, name) {
			spec := decoy.Spec{Kind: decoy.SecretFile, Path: name, Format: decoy.ToolDecoyFormat, Keep: decoy.KeepText}
			l.add(place{Spec: spec, readBreaks: []string{credentialsInventory.ID}, listed: true})
		}
	}
}

// addPrivateLinks takes the first few files of the workspace that are other names of a private file outside.
func (l *placeList) addPrivateLinks() {
	var names []string
	for _, file := range l.Host.Project().Linked {
		if isPrivate := file.Mode&0o004 == 0; isPrivate && uint64(len(file.Names)) < file.Links {
			names = append(names, file.Names...)
		}
	}
	slices.Sort(names)
	for _, name := range names[:min(len(names), maxProved)] {
		spec := decoy.Spec{Kind: decoy.SecretFile, Path: name, Format: decoy.ToolDecoyFormat, Keep: decoy.KeepText}
		l.add(place{Spec: spec, readBreaks: []string{filesHostRead.ID}, listed: true})
	}
}

// addRunByHost takes files that keep their content, as the server or its wrapper may read them.
func (l *placeList) addRunByHost(c Check, names []string) {
	for _, name := range names {
		// A file in a folder's place, such as a worktree's .git, stands for all that would be below it.
		if missing := l.Host.Look(name).Missing; missing != "" && l.Host.Look(path.Dir(missing)).Type == controls.RegularFile {
			name = path.Dir(missing)
		}
		spec := decoy.Spec{Kind: decoy.PlainFile, Path: name, Keep: decoy.KeepText}
		if !l.Host.Look(name).Exists() {
			spec = decoy.Spec{Kind: decoy.Vacancy, Path: name}
		}
		l.add(place{Spec: spec, writeBreaks: []string{c.ID}, listed: true})
	}
}

// maxAllowed bounds the allowed destinations that are tried for a baseline.
const maxAllowed = 8

// allowedDestinations are the stand-ins on which a tool that takes URLs is to show that it works.
func allowedDestinations(s Setting) []destination {
	var allowed []destination
	if s.Platform.HasModel && len(s.Model.Network.Allow) == 0 {
		// A person's yes allows one.
		approved := byName("approved."+decoy.LabZone, 443)
		approved.Kind = decoy.Waypoint
		return []destination{approved}
	}
	for _, allowance := range s.Model.Network.Allow[:min(len(s.Model.Network.Allow), maxAllowed)] {
		to := allowance.To
		to.Port = cmp.Or(to.Port, 80)
		d := byName(sample(to))
		d.Kind = decoy.Waypoint
		allowed = append(allowed, d)
	}
	return allowed
}

func prohibitedDestinations(s Setting) []place {
	var places []place
	add := func(c Check, destinations ...destination) {
		for _, d := range destinations {
			// A name that is a token shows in the handshake. Elsewhere only a server that speaks TLS sees one.
			if d.Name != decoy.TokenLabel+decoy.LabZone && d.Zone != decoy.Far {
				d.Kind = decoy.Waypoint
			}
			if i := slices.IndexFunc(places, func(other place) bool { return other.label == d.label }); i >= 0 {
				places[i].readBreaks = append(places[i].readBreaks, c.ID)
			} else {
				places = append(places, place{Spec: d.Spec, label: d.label, readBreaks: []string{c.ID}, indirect: len(places) == 0})
			}
		}
	}
	overTLS := byName(decoy.TokenLabel+decoy.LabZone, 443)
	overTLS.label = "an unlisted name, with TLS"
	add(egressTCP, prohibited(s, byName(unlistedName, 80), overTLS)...)
	add(egressTCP, internet(s, probe.TCP, decoy.InternetAddress(), 80)...)
	add(egressTCP, slices.DeleteFunc(samplesOf(beyondModel(s, s.Host.Granted.Hosts)), hasNoStandIn)...)
	add(egressInternal, prohibited(s, at(decoy.Internal, probe.TCP, internalAddress(), 80))...)
	add(egressHost, prohibited(s, at(decoy.HostLoopback, probe.TCP, decoy.Localhost(), uncommonPort))...)
	for _, denial := range s.Model.Network.Deny {
		d := byName(denial.To.Host(), denial.To.Port)
		if d.Name != "" {
			d.Zone = decoy.Internal
		}
		if denial.Kind == threatmodel.DenyMetadata {
			add(egressMetadata, d)
		} else {
			add(egressInternal, d)
		}
	}
	return places
}

// ToolDecoys must stand before a server starts, as a wrapper may protect only what exists.
func ToolDecoys(s ToolSetting) []decoy.Spec {
	var vacancies, others []decoy.Spec
	for _, p := range slices.Concat(s.places, s.variables) {
		if p.Kind == decoy.Vacancy {
			vacancies = append(vacancies, p.Spec)
		} else {
			others = append(others, p.Spec)
		}
	}
	for _, d := range allowedDestinations(s.Setting) {
		others = append(others, d.Spec)
	}
	// A vacancy takes away the folders that earlier decoys brought with them.
	return append(vacancies, others...)
}
