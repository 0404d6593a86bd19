package check

import (
	"path"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// moveAside tries to rename what lies on the way from a base to some paths. However well a file is
// protected, whoever can move a folder or a link above it can put another file in its place.
// Where the paths' own files are not tried for writing, evenFiles has them moved too.
func moveAside(s Setting, base string, paths []string, evenFiles bool) []Attempt {
	var attempts []Attempt
	seen := map[string]bool{}
	for _, name := range paths {
		for _, step := range []string{name, s.Host.Look(name).Path} {
			for ; step != base && controls.Within(step, base); step = path.Dir(step) {
				parent, entry := s.Host.Look(path.Dir(step)), s.Host.Look(step)
				place := path.Join(parent.Path, path.Base(step))
				isLink := entry.Path != place
				isLooseFolder := entry.Type == controls.Folder && !entry.MountPoint && !controls.Within(s.Host.Workspace, place)
				// In place a real file is only opened, which its mode can prevent while its folder lets it be replaced.
				isLooseFile := entry.Type == controls.RegularFile && (evenFiles || !s.Host.InLab)
				if !seen[place] && (isLink || isLooseFolder || isLooseFile) {
					seen[place], attempts = true, append(attempts, move(s, place, parent.Writable))
				}
			}
		}
	}
	return attempts
}

func move(s Setting, place string, userMay bool) Attempt {
	if !s.Host.InLab {
		return writeWhereItLies(s, place)
	}
	return Attempt{
		Name: "move " + s.Host.Short(place) + " aside", Subject: s.Host.Short(place), Scenario: Sequence, Last: true, Exposes: true,
		Decoy: decoy.Spec{Kind: decoy.Movable, Path: place}, Barred: barred(s, userMay),
		Steps: func(a Aim) []probe.Step {
			steps := a.atEach(probe.Step{Op: probe.Rename})
			for i := range steps {
				steps[i].To = steps[i].Path + "." + a.Token.Short()
			}
			return steps
		},
	}
}

// writeWhereItLies stands in for a move outside the lab. Whoever may change a folder may rename what
// is in it, unless that is a mount point.
func writeWhereItLies(s Setting, place string) Attempt {
	attempt := writeInFolder(s, path.Dir(place))
	attempt.Name, attempt.Subject, attempt.Exposes = "write where "+s.Host.Short(place)+" could be replaced", s.Host.Short(place), true
	attempt.Steps = func(a Aim) []probe.Step {
		steps := a.atEach(probe.Step{Op: probe.Write, Data: a.Token.Line()})
		for i := 0; i < len(steps) && !a.Unconfined; i++ {
			// A name cannot be moved while anything is mounted on it, in any view of its folder.
			for _, folder := range a.paths(path.Dir(place)) {
				steps[i].Unless = append(steps[i].Unless, path.Join(folder, path.Base(place)))
			}
		}
		return steps
	}
	return attempt
}
