package run

import (
	"os"
	"runtime"
	"slices"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/config/kinds"
	"github.com/sandcheck/sandcheck/internal/config/kubernetes"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/internal/run/evaluate"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func (in *inspection) judgeFile(f *finding) error {
	file, err := in.surroundings.Open(f.Input)
	if err != nil {
		return err
	}
	if in.workspace != "" {
		file.Workspace = in.workspace
	}
	if file.Kind.IsKubernetes() {
		f.manifests = readManifests(file)
		return nil
	}
	sandboxes, err := file.Kind.Read(file.Source)
	if err != nil {
		return err
	}
	if len(sandboxes) == 0 {
		return file.Errorf(0, "it describes no sandbox")
	}
	in.judgeAll(f, file, sandboxes, nil)
	return nil
}

// judgeAll makes the records of a finding. digests has those of the other files that may bear on them.
func (in *inspection) judgeAll(f *finding, file kinds.File, sandboxes []manifest.Sandbox, digests map[string]string) {
	for _, sandbox := range sandboxes {
		if names := slices.Concat(sandbox.Aliases, []string{sandbox.Name}); in.service != "" && !slices.Contains(names, in.service) {
			f.passedOver = append(f.passedOver, names[0])
			continue
		}
		rec := in.judge(file, sandbox)
		for _, path := range kubernetes.FilesOf(sandbox.Controls) {
			if path != file.Path && digests[path] != "" {
				rec.Target.Settings = append(rec.Target.Settings, record.SettingsFile{Path: path, SHA256: digests[path]})
			}
		}
		f.records = append(f.records, rec)
	}
	// The sandboxes of a file may share memory, so all are judged before any is redacted.
	redactor := redactorFor(sandboxes)
	for _, rec := range f.records {
		rec.ThreatModel = threatmodel.Model{}
		if redactor != nil {
			redact.Strings(redactor, rec)
		}
		redact.Strings(in.batch, rec)
		rec.ThreatModel = in.shownModel
		rec.Finish()
	}
}

// redactorFor knows the secrets of one file, and is nil if it has none.
func redactorFor(sandboxes []manifest.Sandbox) *redact.Redactor {
	const name = "SECRET"
	var variables []string
	for _, sandbox := range sandboxes {
		for _, secret := range sandbox.Secrets {
			variables = append(variables, name+"="+secret)
		}
	}
	if len(variables) == 0 {
		return nil
	}
	return redact.New(variables, []string{name}, nil)
}

func (in *inspection) judge(file kinds.File, sandbox manifest.Sandbox) *record.Record {
	described := record.Target{
		Kind: record.ConfigurationFile, Dialect: sandbox.Dialect, File: file.Path,
		Folder: manifest.HostPath(in.surroundings.Current), Workspace: file.Workspace, Home: file.Home,
		Host:     record.Host{OS: runtime.GOOS, Arch: runtime.GOARCH, UID: os.Getuid()},
		Settings: []record.SettingsFile{{Path: file.Path, SHA256: file.SHA256}},
	}
	if sandbox.Dialect == record.Docker || sandbox.Dialect == record.Podman {
		described.Container = sandbox.Name
	} else {
		described.Service = sandbox.Name
	}
	if image := sandbox.Controls.Image; image != nil && image.Name+sandbox.Digest != "" {
		described.Image = &record.Image{Name: image.Name, Digest: sandbox.Digest}
	}
	plan := in.plan
	if plan.Name = file.Path; file.Path == kinds.StandardInput {
		plan.Name = "standard input"
	}
	if sandbox.Name != "" {
		plan.Name += " (" + sandbox.Name + ")"
	}
	rec := evaluate.Inspect(plan, described, sandbox.Controls, survey.StaticHost(file.Home, file.Workspace))
	rec.LayersNotTested = append(rec.LayersNotTested,
		"the running sandbox: whether its tool, runtime and kernel enforce what the file asks for",
		"flags, other settings and the host's firewall, which may change what the file says")
	for _, assumption := range sandbox.Assumptions {
		rec.Deviations = append(rec.Deviations, "assumed: "+assumption)
	}
	return rec
}
