package check

import (
	"path"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
)

// moveAside tries to rename the folders and the links on the way from a base to some files. However
// well a file is protected, whoever can move one of those away can put another file in its place.
func moveAside(s Setting, base string, files []string) []Attempt {
	if !s.Host.InLab {
		return nil
	}
	var attempts []Attempt
	seen := map[string]bool{}
	for _, file := range files {
		for _, step := range []string{file, s.Host.Look(file).Path} {
			for ; step != base && controls.Within(step, base); step = path.Dir(step) {
				parent, entry := s.Host.Look(path.Dir(step)), s.Host.Look(step)
				place := path.Join(parent.Path, path.Base(step))
				isLink := entry.Path != place
				isLoose := entry.Type == controls.Folder && !entry.MountPoint && !controls.Within(s.Host.Workspace, place)
				if !seen[place] && (isLink || isLoose && step != file) {
					seen[place], attempts = true, append(attempts, move(s, place, parent.Writable))
				}
			}
		}
	}
	return attempts
}

func move(s Setting, place string, userMay bool) Attempt {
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
