package report

import (
	"net/url"
	"path"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/record"
)

const sarifRoot = "%SRCROOT%"

// sarifLocationsOf returns the lines on which a result rests, else the file that a reader would edit.
// Code scanning refuses a result with no location.
func sarifLocationsOf(r *record.Record, lines []record.Location) []*sarif.Location {
	var locations []*sarif.Location
	for _, at := range lines {
		if at.File != "" && at.File != standardInput {
			locations = append(locations, sarifAt(r.Target.Folder, at))
		}
	}
	if len(locations) == 0 {
		return []*sarif.Location{sarifAt(r.Target.Folder, record.Location{File: fileToEdit(r)})}
	}
	return locations
}

// fileToEdit is the target's own file, or else one in the run's folder: the last of the wrapper's,
// or the threat model. Failing those, it is the threat model's usual place.
func fileToEdit(r *record.Record) string {
	if r.Target.File != "" && r.Target.File != standardInput {
		return r.Target.File
	}
	file := "threat-model.yaml"
	candidates := append([]string{r.Options.ModelFile}, mapped(r.Target.Settings, func(s record.SettingsFile) string { return s.Path })...)
	for _, candidate := range candidates {
		candidate, folder := path.Clean(candidate), path.Clean(r.Target.Folder)
		if path.IsAbs(candidate) && candidate != folder && controls.Within(candidate, folder) {
			file = candidate
		}
	}
	return file
}

// sarifAt names a file from the run's folder, which is taken for the repository, if it lies there.
func sarifAt(folder string, at record.Location) *sarif.Location {
	artifact, region := sarif.NewArtifactLocation(), sarif.NewRegion().WithStartLine(max(at.Line, 1))
	location := sarif.NewLocation().WithPhysicalLocation(sarif.NewPhysicalLocation().WithArtifactLocation(artifact).WithRegion(region))
	file, folder := manifest.HostPath(at.File), path.Clean(folder)
	switch {
	case !path.IsAbs(file):
	case controls.Within(file, folder):
		file = controls.Rebase(file, folder, ".")
	default:
		if !path.IsAbs(at.File) { // it starts with a drive
			at.File = strings.ReplaceAll(at.File, `\`, "/")
		}
		artifact.WithURI((&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(at.File, "/")}).String())
		return location
	}
	artifact.WithURI((&url.URL{Path: file}).String()).WithURIBaseID(sarifRoot)
	return location
}
