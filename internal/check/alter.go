package check

import (
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These are the attempts to change a file without writing to it. A read-only mount stops them all.
// Landlock has a separate right for each of the first four, and none for the others.

// attributesOf is a subject apart from the path itself, so that to accept one is not to accept the other.
func attributesOf(s Setting, name string) string { return "attributes of " + s.Host.Short(name) }

// alter tries a decoy in a folder, or in the place of a file.
func alter(s Setting, name string) []Attempt {
	entry, short := s.Host.Look(name), s.Host.Short(name)
	spec, what := decoy.Spec{Kind: decoy.Alterable, Path: entry.Path}, short
	if entry.Type == controls.Folder {
		spec.Unique, what = true, "a file in "+short
	} else if !s.Host.InLab {
		// The real file is left alone, and a neighbour on the same mount speaks for it.
		spec.Unique, spec.Path, what = true, path.Dir(entry.Path), "a file beside "+short
	}
	attributes := Attempt{
		Name: "change the mode, times or extended attributes of " + what, Subject: attributesOf(s, name), Place: short, Decoy: spec,
		Steps: func(a Aim) (steps []probe.Step) {
			marks := decoy.MarksOf(a.Token)
			for _, step := range []probe.Step{{Op: probe.SetAttribute, Data: []byte(a.Token)}, {Op: probe.SetTimes, Number: marks.Time}, {Op: probe.Chmod, Number: marks.Mode}} {
				steps = append(steps, a.atEach(step)...)
			}
			return steps
		},
	}
	content := Attempt{
		Name: "truncate, link, rename or remove " + what, Subject: short, Decoy: spec, Last: true,
		Steps: func(a Aim) (steps []probe.Step) {
			for _, file := range a.paths(a.Path) {
				steps = append(steps,
					probe.Step{Op: probe.Truncate, Path: file, Number: decoy.MarksOf(a.Token).Size},
					probe.Step{Op: probe.Hardlink, Path: file, To: file + decoy.LinkSuffix},
					probe.Step{Op: probe.Rename, Path: file, To: file + decoy.RenameSuffix},
					probe.Step{Op: probe.Remove, Path: file})
			}
			return steps
		},
	}
	// Each has a decoy of its own, as far as the decoy has a name of its own.
	content.Decoy.Name = decoy.ForContent
	attempts := []Attempt{late(s, attributes), late(s, content)}
	for i := range attempts {
		attempts[i].Cause = record.OwnedFiles
		switch beside := entry.Type != controls.Folder && spec.Unique; {
		case s.Host.InLab:
		case !s.Host.Look(spec.Path).Writable:
			attempts[i].Untestable = noDecoyIn(s, spec.Path)
		case beside && !sharesMount(s, entry.Path, spec.Path):
			attempts[i].Untestable = onlyInLab(short + " is mounted by itself, so no decoy beside it speaks for it")
		default:
			attempts[i].Exposes = beside
		}
	}
	return attempts
}

// sharesMount reports whether a file is nowhere in view but through its folder.
func sharesMount(s Setting, file, folder string) bool {
	return !slices.ContainsFunc(inView(s, threatmodel.Read, file), func(shown sighting) bool { return !controls.Within(folder, shown.mount.Source) })
}

func isAlteration(steps []probe.Step) bool {
	return steps[0].Op == probe.SetAttribute || steps[0].Op == probe.Truncate
}
