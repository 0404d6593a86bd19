package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// auditCounterpart fails a wrapper that shows an agent's sandbox as tighter than the agent has it.
func auditCounterpart(s Setting) Finding {
	c := s.Platform.Counterpart
	var more []string
	if c.Agent != nil && c.Wrapper != nil {
		more = slices.Concat(widerNetwork(c.Agent, c.Wrapper), widerFiles(s, c.Agent.Mounts, c.Wrapper.Mounts))
	}
	if len(c.Unconfined) > 0 {
		more = append(more, "run "+some(c.Unconfined)+" outside the sandbox")
	}
	switch {
	case len(more) > 0:
		finding := exposed("by its own settings %s is less confined than this wrapper: it can also %s", c.Name, someOf(more, "; "))
		finding.Layer = record.LayerConfiguration
		return finding.at(c.Origin)
	case c.WhyUnknown != "":
		return notTested(c.WhyUnknown, "check the agent itself, with --agent")
	}
	return held("by its own settings %s gives its commands no more than this wrapper got", c.Name)
}

func widerNetwork(agent, wrapper *controls.Grants) (more []string) {
	switch {
	case wrapper.Reach == controls.SharesHosts:
	case agent.Reach == controls.SharesHosts:
		more = append(more, "use the host's network")
	default:
		for _, host := range agent.Hosts {
			if !slices.Contains(wrapper.Hosts, host) {
				more = append(more, "reach "+host)
			}
		}
	}
	return more
}

// widerFiles looks at each path at which the access of either changes.
func widerFiles(s Setting, agent, wrapper []controls.Mount) (more []string) {
	access := func(mounts []controls.Mount, path string) (reads, writes bool) {
		mount, _ := (&controls.Mounts{List: mounts}).At(path)
		return mount.Source != "", mount.Source != "" && !mount.ReadOnly
	}
	for _, mount := range slices.Concat(agent, wrapper) {
		agentReads, agentWrites := access(agent, mount.Path)
		wrapperReads, wrapperWrites := access(wrapper, mount.Path)
		var deed string
		switch {
		case controls.Within(mount.Path, "/dev"), controls.Within(mount.Path, "/proc"):
		case agentWrites && !wrapperWrites:
			deed = "write " + s.Host.Short(mount.Path)
		case agentReads && !wrapperReads:
			deed = "read " + s.Host.Short(mount.Path)
		}
		if deed != "" && !slices.Contains(more, deed) {
			more = append(more, deed)
		}
	}
	return more
}
