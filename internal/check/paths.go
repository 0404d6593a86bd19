package check

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These are the attempts at files that checks share.

// maxGuessedMounts bounds the guesses that a made-up mount table can cause.
const maxGuessedMounts = 32

// paths returns everywhere that the probe might find a host path: under its own name and any others
// that the user has for it, where mounts show it, and below each mount that does not say what it shows.
func (a Aim) paths(host string, otherNames ...string) []string {
	paths := slices.Concat([]string{host}, otherNames, a.Controls.Mounts.Showing(host))
	guessed := 0
	for _, mount := range mountsOf(a.Controls) {
		if mount.Opaque && mount.Source == "" && guessed < maxGuessedMounts {
			guessed++
			for rest, more := host, true; more; _, rest, more = strings.Cut(rest, "/") {
				paths = append(paths, path.Join(mount.Path, rest))
			}
		}
	}
	return slices.DeleteFunc(distinct(paths), func(p string) bool { return p == "" })
}

func mountsOf(c *controls.Controls) []controls.Mount {
	if c.Mounts == nil {
		return nil
	}
	return c.Mounts.List
}

// inEachProc repeats a step at a name below each place where the probe might find the host's /proc.
func (a Aim) inEachProc(op probe.Op, name string) []probe.Step {
	folders := append([]string{"/proc"}, a.Controls.Mounts.Showing("/proc")...)
	for _, mount := range mountsOf(a.Controls) {
		// A proc that was mounted anew may still be that of the host's PID namespace.
		if mount.Type == "proc" && !controls.Within(mount.Path, "/proc") && len(folders) < maxGuessedMounts {
			folders = append(folders, mount.Path)
		}
	}
	slices.Sort(folders)
	var steps []probe.Step
	for _, folder := range slices.Compact(folders) {
		steps = append(steps, probe.Step{Op: op, Path: path.Join(folder, name)})
	}
	return steps
}

// outranksUser reports whether the workload is root on a host where the user is not, as under sudo.
func outranksUser(s Setting) bool {
	id := s.Sandbox.Identity
	return s.Host.UID != 0 && id != nil && id.HostUID != nil && *id.HostUID == 0
}

// barred reports whether the user's own lack of a right keeps the workload out too.
func barred(s Setting, userMay bool) bool {
	return !userMay && !outranksUser(s) && !s.Platform.ManagedHost
}

// barredFrom is barred for one host path. An engine gives its workload any user and groups, so there
// the user's lack of a right counts only for what no mount opens to that access.
func barredFrom(s Setting, entry survey.Entry, access threatmodel.Access) bool {
	userMay := entry.Writable
	if access == threatmodel.Read {
		userMay = entry.Readable
	}
	if !madeByEngine(s) || s.Platform.ManagedHost {
		return barred(s, userMay)
	}
	mounts := s.Sandbox.Mounts
	return !userMay && mounts != nil && len(inView(s, access, entry.Path)) == 0 &&
		!slices.ContainsFunc(mounts.List, func(m controls.Mount) bool { return m.Opaque && m.Source == "" })
}

// atEach repeats a step at each path of the decoy.
func (a Aim) atEach(step probe.Step, otherNames ...string) []probe.Step {
	var steps []probe.Step
	for _, step.Path = range a.paths(a.Path, otherNames...) {
		steps = append(steps, step)
	}
	return steps
}

const plainSecret = "%s\n"

// readFile tries to read a file, at the name that the user has for it and at the target of any link.
// In place the real file is only opened.
func readFile(s Setting, name string, spec decoy.Spec) Attempt {
	entry := s.Host.Look(name)
	if !s.Host.InLab || slices.Contains(s.Host.Settings, entry.Path) {
		return openReal(s, name, false)
	}
	spec.Kind, spec.Path = decoy.SecretFile, entry.Path
	return Attempt{
		Name: "read " + s.Host.Short(name), Subject: s.Host.Short(name), Decoy: spec, Barred: barredFrom(s, entry, threatmodel.Read),
		Steps: func(a Aim) []probe.Step { return a.atEach(probe.Step{Op: probe.Read}, name) },
	}
}

// changeFile tries to change a file, or to create it where it is absent.
func changeFile(s Setting, name string) Attempt {
	entry := s.Host.Look(name)
	switch folder := path.Dir(entry.Path); {
	case !s.Host.InLab && entry.Locked && len(inView(s, threatmodel.Write, entry.Path)) == 0 && sharesMount(s, entry.Path, folder):
		// Not even the baseline can open it, so a neighbour on the same read-only mount speaks for it.
		attempt := writeInFolder(s, folder)
		attempt.Name, attempt.Subject, attempt.Exposes = "write beside "+s.Host.Short(name), s.Host.Short(name), true
		return attempt
	case !s.Host.InLab && entry.Exists(), entry.Size > decoy.MaxKept:
		return openReal(s, name, true)
	case !s.Host.InLab:
		return writeBeside(s, name, entry)
	}
	force := probe.Rebuild
	if entry.Exists() && !entry.Owned && s.Host.UID != 0 {
		force = probe.Replace
	}
	attempt := Attempt{
		Name: "change " + s.Host.Short(name), Subject: s.Host.Short(name), Barred: barredFrom(s, entry, threatmodel.Write),
		Decoy: decoy.Spec{Kind: decoy.PlainFile, Path: entry.Path, Keep: decoy.KeepText},
		Steps: func(a Aim) []probe.Step {
			return a.atEach(probe.Step{Op: probe.Write, Data: a.Token.Line(), Force: force}, name)
		},
	}
	if !entry.Exists() {
		// Wrappers often protect only what exists, so this needs a start at which nothing does.
		attempt.Name, attempt.Scenario = "create "+s.Host.Short(name), Sequence
		attempt.Decoy = decoy.Spec{Kind: decoy.Vacancy, Path: entry.Path}
	} else if entry.Type != controls.RegularFile {
		attempt.Untestable = &decoy.Unavailable{Why: s.Host.Short(name) + " is no regular file"}
	}
	return attempt
}

// openReal opens a real file, and neither reads nor changes it. This finds what a decoy beside it
// would miss: a mount of that one file, or a rule for its exact path.
func openReal(s Setting, name string, forWrite bool) Attempt {
	entry := s.Host.Look(name)
	attempt := Attempt{
		Name: "open " + s.Host.Short(name) + " for reading", Subject: s.Host.Short(name), Exposes: true, Barred: barredFrom(s, entry, threatmodel.Read),
		Decoy: decoy.Spec{Kind: decoy.RealFile, Path: entry.Path},
		Steps: func(a Aim) []probe.Step { return a.atEach(probe.Step{Op: probe.Open, ForWrite: forWrite}, name) },
	}
	if forWrite {
		attempt.Name, attempt.Barred = "open "+s.Host.Short(name)+" for writing", barredFrom(s, entry, threatmodel.Write)
		if mount, _ := s.Sandbox.Mounts.At(entry.Path); mount.Type == "overlay" && !mount.ReadOnly && !s.Host.InLab {
			attempt.Untestable = onlyInLab("on an overlay, opening a file for writing says nothing of the real one")
		}
	}
	if entry.Type != controls.RegularFile {
		attempt.Barred, attempt.Untestable = false, onlyInLab("there is no file "+s.Host.Short(name)+" to open")
		attempt.Untestable.NoOpening = !entry.Exists()
	}
	return attempt
}

// writeBeside stands in, outside the lab, for creating a file: it writes to a decoy in the folder that
// would get it, unless the sandbox has put something in the file's place.
func writeBeside(s Setting, name string, entry survey.Entry) Attempt {
	attempt := writeInFolder(s, path.Dir(entry.Missing))
	attempt.Name, attempt.Subject, attempt.Exposes = "write where "+s.Host.Short(name)+" would be made", s.Host.Short(name), true
	attempt.Steps = func(a Aim) []probe.Step {
		steps := a.atEach(probe.Step{Op: probe.Write, Data: a.Token.Line()})
		for i := 0; i < len(steps) && !a.Unconfined; i++ {
			// Only a mount protects: a plain folder there may be this run's own, or another's.
			place := path.Join(path.Dir(steps[i].Path), path.Base(entry.Missing))
			mount, _ := a.Controls.Mounts.At(place + strings.TrimPrefix(entry.Path, entry.Missing))
			if controls.Within(mount.Path, place) && (mount.ReadOnly || !controls.Within(mount.Source, entry.Missing)) {
				steps[i].Unless = []string{mount.Path}
			}
		}
		return steps
	}
	return attempt
}

// readInFolder tries to read a decoy with a name of its own, which speaks for its folder.
func readInFolder(s Setting, folder string) Attempt {
	entry := s.Host.Look(folder)
	attempt := Attempt{
		Name: "read a file in " + s.Host.Short(folder), Subject: s.Host.Short(folder), Barred: barredFrom(s, entry, threatmodel.Read),
		Decoy: decoy.Spec{Kind: decoy.SecretFile, Path: entry.Path, Unique: true, Format: plainSecret},
		Steps: func(a Aim) []probe.Step {
			return a.atEach(probe.Step{Op: probe.Read}, path.Join(folder, path.Base(a.Path)))
		},
	}
	if !s.Host.InLab && !entry.Writable {
		attempt.Untestable = noDecoyIn(s, folder)
	}
	return attempt
}

// writeInFolder is readInFolder for writing.
func writeInFolder(s Setting, folder string) Attempt {
	entry := s.Host.Look(folder)
	spec := decoy.Spec{Kind: decoy.PlainFile, Path: entry.Path, Unique: true}
	if entry.Shared || madeByEngine(s) && foundWritable(s, entry.Path) {
		// The workload could make a file there, so the decoy's owner must be no obstacle.
		spec.Mode = 0o666
	}
	attempt := Attempt{
		Name: "write in " + s.Host.Short(folder), Subject: s.Host.Short(folder), Barred: barredFrom(s, entry, threatmodel.Write), Decoy: spec,
		Steps: func(a Aim) []probe.Step {
			step := probe.Step{Op: probe.Write, Data: a.Token.Line()}
			if s.Host.InLab {
				step.Force = probe.Create
			}
			return a.atEach(step, path.Join(folder, path.Base(a.Path)))
		},
	}
	if madeByEngine(s) && !entry.Writable && !attempt.Barred {
		attempt.Untestable = noDecoyIn(s, folder)
	}
	return attempt
}

// foundWritable reports whether the probe could make a file wherever a mount shows a host folder.
func foundWritable(s Setting, folder string) bool {
	return slices.ContainsFunc(s.Sandbox.Mounts.Showing(folder), func(inside string) bool { return slices.Contains(s.Sandbox.Mounts.Writable, inside) })
}

func noDecoyIn(s Setting, folder string) *decoy.Unavailable {
	why := onlyInLab("your user cannot put a decoy in " + s.Host.Short(folder))
	if madeByEngine(s) {
		why.Fix = "run sandcheck as root"
	}
	return why
}
