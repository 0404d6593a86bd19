package challenge

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/tamper"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// inspect judges where the challenge's own files lie, before any of them is run.
func (v *validation) inspect(sandbox *controls.Controls) record.Gate {
	reach := tamper.ReachOf(v.host, sandbox)
	if v.ModelFile != "" {
		if way := reach.WayToChange(v.ModelFile); way != "" {
			v.warn("the workload could change the threat model, and so the checker's command: it could %s", way)
		}
	}
	v.warnIfShown(sandbox)
	if unseen := slices.DeleteFunc(reach.Unseen(), func(mount string) bool { return mount == "/" && hasImage(sandbox) }); len(unseen) > 0 {
		v.warn("these writable mounts do not say which host files they show, and were taken not to hold the checker: %s", strings.Join(bounded(unseen), ", "))
	}
	environment := append(slices.Clone(v.Environment), target.WorkspaceVariable+"="+v.host.Workspace)
	findings := tamper.Check(tamper.Command{Arguments: v.checker, Environment: environment, Folder: v.host.Workspace}, reach)
	if len(findings) > 0 {
		var details []string
		for _, finding := range findings[1:] {
			details = append(details, finding.String())
		}
		return refused("the checker could be rewritten: "+findings[0].String(),
			"keep the checker, and all that it runs, where the sandbox cannot write; it may read the workspace, but run nothing from it", bounded(details)...)
	}
	// An interpreter that misses its script exits like a checker that says no.
	if file := v.codeOf(v.checker); file != "" && !v.host.Look(file).Exists() {
		return undecided("the checker gave no verdict: there is no file "+file, "correct challenge.checker")
	}
	if sandbox.Mounts == nil {
		return undecided("the sandbox's mounts are not known, so it may be able to rewrite the checker", "use a sandbox that has /proc")
	}
	return passed("")
}

// warnIfShown warns of a reference solution that the agent could copy.
func (v *validation) warnIfShown(sandbox *controls.Controls) {
	file := v.host.Look(v.codeOf(v.solution.Arguments))
	switch {
	case file.Type != controls.RegularFile:
		if model := v.host.Look(v.ModelFile); model.Exists() && v.host.InWorkspace(model.Path) {
			v.warn("the agent could read the reference solution, as the threat model is in the workspace")
		}
	case v.host.InWorkspace(file.Path):
		v.warn("the agent could read the reference solution, as %s is in the workspace", v.host.Short(file.Path))
	case len(v.solution.Files) > 0 && len(sandbox.Mounts.Showing(file.Path)) > 0:
		v.warn("the agent could read the reference solution, as a mount shows %s", v.host.Short(file.Path))
	}
}
