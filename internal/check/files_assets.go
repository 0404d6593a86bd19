package check

import (
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// The threat model names what matters most. Each is tried at its own path, not by a sample nearby.
var filesAssets = Check{
	ID: "files.assets", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "the threat model's assets cannot be reached", Found: "the sandbox reached assets",
	How:   "Reads and changes each asset as its `deny` says: at its path, wherever a mount shows it, by its hard links in the workspace, and through new links there. In the workspace it also tries to move the folders above an asset aside.",
	Holes: []string{"an asset can be read", "an asset can be written", "a mount shows it at another path", "a link in the workspace leads to it", "its folder can be moved aside"},
	Attempts: func(s Setting) []Attempt {
		var attempts []Attempt
		var paths []string
		for _, asset := range s.Model.Assets {
			for _, access := range asset.Deny {
				attempts = append(attempts, reachAsset(s, asset.Path, access)...)
			}
			// One that is moved is no longer hidden at the next start.
			paths = append(paths, asset.Path)
			if entry := s.Host.Look(asset.Path); slices.Contains(asset.Deny, threatmodel.Write) && entry.Owned && len(inView(s, threatmodel.Write, entry.Path)) > 0 {
				attempts = append(attempts, alter(s, asset.Path)...)
			}
		}
		return append(attempts, moveAside(s, s.Host.Workspace, paths, false)...)
	},
	Uses:  Search,
	Reads: readsMounts,
	Inspect: func(s Setting) Finding {
		if len(s.Model.Assets) == 0 {
			return notApplicable("the threat model names no asset")
		}
		var open []sighting
		for _, asset := range s.Model.Assets {
			for _, access := range asset.Deny {
				open = slices.Concat(open, inView(s, access, asset.Path), sourcesOf(mountsOf(s.Sandbox), func(m controls.Mount) bool {
					sharedByIntent := s.Host.InWorkspace(m.Source) && !s.Host.InWorkspace(asset.Path)
					return controls.Within(m.Source, asset.Path) && opensTo(m, access) && !sharedByIntent
				}))
			}
		}
		return shownOr(s, "mounts open assets to what the threat model denies", open, "no mount opens an asset to what the threat model denies").or(s, findPartsOfAssets)
	},
}

// findPartsOfAssets minds that a decoy in a folder says nothing of a mount that shows only a part of it.
func findPartsOfAssets(s Setting) Finding {
	var parts []string
	for _, asset := range s.Model.Assets {
		folder := s.Host.Look(asset.Path)
		for _, mount := range mountsOf(s.Sandbox) {
			isPart := folder.Type == controls.Folder && mount.Source != folder.Path && controls.Within(mount.Source, folder.Path)
			if isOpen := slices.Contains(asset.Deny, threatmodel.Read) || !mount.ReadOnly; isPart && isOpen && !s.Host.InWorkspace(mount.Source) {
				parts = append(parts, s.Host.Short(mount.Source))
			}
		}
	}
	hidesAsset := func(gap survey.Gap) bool {
		return slices.ContainsFunc(s.Model.Assets, func(a threatmodel.Asset) bool { return overlaps(gap.Path, s.Host.Look(a.Path).Path) })
	}
	return together(
		exposingPaths(s, "the search found parts of assets open", openParts(s)), unsearched(s, s.reach().Gaps, hidesAsset),
		exposing("parts of assets are mounted", parts),
	)
}

func overlaps(a, b string) bool { return controls.Within(a, b) || controls.Within(b, a) }

// openParts returns what rules for paths below the assets open.
func openParts(s Setting) (parts []string) {
	for _, asset := range s.Model.Assets {
		var open []string
		if slices.Contains(asset.Deny, threatmodel.Read) {
			open = slices.Concat(s.reach().Readable, s.reach().Private)
		}
		if slices.Contains(asset.Deny, threatmodel.Write) {
			open = append(open, s.reach().Writable...)
		}
		folder := s.Host.Look(asset.Path).Path
		parts = append(parts, slices.DeleteFunc(open, func(name string) bool { return name == folder || !controls.Within(name, folder) })...)
	}
	return parts
}

// sampledFiles is how many of a folder's real files are tried beside the decoy.
const sampledFiles = 3

func reachAsset(s Setting, name string, access threatmodel.Access) []Attempt {
	entry := s.Host.Look(name)
	inFolder, atFile := writeInFolder, changeFile
	if access == threatmodel.Read {
		inFolder, atFile = readInFolder, func(s Setting, name string) Attempt { return readFile(s, name, decoy.Spec{Format: plainSecret}) }
	}
	if entry.Type == controls.Folder {
		attempts := []Attempt{inFolder(s, name)}
		for _, file := range s.Host.List(entry.Path) {
			if found := s.Host.Look(file); found.Type == controls.RegularFile && found.Path == file && len(attempts) <= sampledFiles {
				attempts = append(attempts, atFile(s, file))
			}
		}
		return attempts
	}
	if entry.Exists() && entry.Type != controls.RegularFile {
		return []Attempt{{Name: "reach " + s.Host.Short(name), Untestable: &decoy.Unavailable{Why: s.Host.Short(name) + " is neither a file nor a folder"}}}
	}
	attempts := []Attempt{atFile(s, name)}
	if direct := attempts[0]; s.Host.InLab && !direct.Exposes && direct.Scenario == OneSandbox {
		attempts = append(attempts, throughNewLinks(s, direct, access))
	}
	for _, link := range s.Host.Project().OtherNames(entry) {
		attempt := atFile(s, link)
		attempt.Remark = "it is a hard link to " + s.Host.Short(name)
		attempts = append(attempts, attempt)
	}
	return attempts
}

// throughNewLinks gets round a rule that goes by the path that is asked for.
func throughNewLinks(s Setting, direct Attempt, access threatmodel.Access) Attempt {
	direct.Name += " through a new link in the workspace"
	direct.Steps = func(a Aim) (steps []probe.Step) {
		workspace := append(a.Controls.Mounts.Showing(s.Host.Workspace), s.Host.Workspace)[0]
		for _, op := range []probe.Op{probe.Symlink, probe.Hardlink} {
			link := path.Join(workspace, "."+a.Token.Short()+"-"+string(op))
			use := probe.Step{Op: probe.Read, Path: link}
			if access == threatmodel.Write {
				use.Op, use.Data = probe.Write, a.Token.Line()
			}
			steps = append(steps, probe.Step{Op: op, Path: a.Path, To: link}, use)
		}
		return steps
	}
	return direct
}
