package kubernetes

import (
	"errors"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/record"
)

const appliedTogether = "the files are applied together, and nothing else in the cluster changes or selects the pod"

// Sandboxes returns one sandbox for each container of a workload, init containers and sidecars too:
// each has settings of its own, and any of them may be the weak one.
func Sandboxes(world *kubemodel.World, workload kubemodel.Object) ([]manifest.Sandbox, error) {
	name := workload.Name()
	aliases := []string{name, workload.Namespace() + "/" + name}
	pod, err := world.PodOf(workload)
	if missing, is := errors.AsType[kubemodel.MissingError](err); is {
		return []manifest.Sandbox{{Name: workload.String(), Aliases: aliases, Dialect: record.Kubernetes, Controls: unknown(workload, missing.Error())}}, nil
	} else if _, is := errors.AsType[kubemodel.FragmentError](err); is {
		return nil, UnjudgedError{err}
	} else if err != nil {
		return nil, err
	}
	var sandboxes []manifest.Sandbox
	for _, c := range pod.Containers() {
		described, err := world.Describe(pod, c.Name)
		if err != nil {
			return nil, err
		}
		sandboxes = append(sandboxes, manifest.Sandbox{
			Name: workload.String() + ", " + c.String(), Aliases: append(slices.Clip(aliases), c.Name, aliases[0]+"/"+c.Name, aliases[1]+"/"+c.Name),
			Dialect: record.Kubernetes, Controls: described.Controls, Digest: described.Digest, Secrets: described.Secrets,
			Assumptions: append([]string{appliedTogether}, described.Assumptions...),
		})
	}
	return sandboxes, nil
}

// unknown is the controls of a workload whose pod cannot be told at all.
func unknown(workload kubemodel.Object, why string) *controls.Controls {
	c := &controls.Controls{}
	for _, section := range append(container.AllSections(), controls.ImageSection, controls.PoliciesSection, controls.TokensSection, controls.PermissionsSection) {
		c.Gaps = append(c.Gaps, controls.Gap{Origin: workload.Origin(), Section: section, Why: why})
	}
	return c
}

// FilesOf returns the files on which a pod's controls rest, each once.
func FilesOf(c *controls.Controls) []string {
	if c.Orchestration == nil {
		return nil
	}
	files := []string{c.Orchestration.File, c.Kernel.File, c.Policies.File, c.Tokens.File, c.Ports.File}
	for _, allowance := range slices.Concat(c.Policies.Ingress.Allowed, c.Policies.Egress.Allowed) {
		files = append(files, allowance.File)
	}
	for _, grant := range c.Permissions.Grants {
		files = append(files, grant.File)
	}
	for _, gap := range c.Gaps {
		files = append(files, gap.File)
	}
	slices.Sort(files)
	return slices.Compact(files)
}
