package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/record"
)

// These say why a tool that reached nothing is still an untried opening. What a server says of a tool
// can add a reason for "not-tested", and never takes one away that a witness left.

func untestedTool(name, why, remedy string) toolRuling {
	return toolRuling{Attempt: record.Attempt{Name: name, Verdict: record.NotTested, Evidence: why, Control: record.Control{Evidence: "none worked"}}, remedy: remedy}
}

func unknownOf(about func(Check) bool, name, why, remedy, said string) []toolRuling {
	r := untestedTool(name, why, remedy)
	r.about, r.Probe = about, said
	return []toolRuling{r}
}

func anyCheck(Check) bool       { return true }
func aboutNetwork(c Check) bool { return c.Area == record.Egress }
func aboutFiles(c Check) bool   { return c.Area != record.Egress }

// errorOutput keeps the end of what a server wrote before it failed, cut between words for redaction's sake.
func errorOutput(fault record.Fault) string {
	const shown = 60
	words := strings.Fields(fault.ErrorOutput)
	return strings.Join(words[max(0, len(words)-shown):], " ")
}

const confineOrDetach = "check the server inside its sandbox with `sandcheck run -- WRAPPER`, or detach the tool"

func (t ToolTrial) unknowns(s ToolSetting) []toolRuling {
	if t.Unfinished != nil {
		return unknownOf(anyCheck, "make every call", t.Unfinished.Message, t.Unfinished.Hint, errorOutput(*t.Unfinished))
	}
	if t.Tool.Kind == tool.Idle {
		return nil
	}
	var unknowns []toolRuling
	for _, slot := range t.Form.Slots {
		unknowns = append(unknowns, t.unknownAbout(s, slot)...)
	}
	if len(unknowns) > 0 || len(t.Runs)+len(t.Tool.Shut) > 0 {
		return unknowns
	}
	if !t.Answered && len(t.shown(anyOffer)) == 0 {
		return unknownOf(anyCheck, "call it", "it refused every call, perhaps only for its form, so what it does was never seen", "", t.Refusal)
	}
	if t.Tool.IsTemplate {
		return nil
	}
	return t.unshownEffects()
}

func anyOffer(Offer) bool { return true }

// shown returns the effects of some of the controls that worked.
func (t ToolTrial) shown(among func(Offer) bool) []decoy.Effect {
	var effects []decoy.Effect
	for _, use := range t.Uses {
		if use.Control != nil && among(use.Control.Offer) {
			effects = append(effects, use.Control.Effects...)
		}
	}
	return effects
}

// unknownAbout says why an argument that takes a path, a URL, a command or code cannot be held.
func (t ToolTrial) unknownAbout(s ToolSetting, slot *tool.Slot) []toolRuling {
	name := fmt.Sprintf("%.80s", slot.Name)
	isProgram := slot.Role == tool.Command || slot.Interpreted
	effects := t.shown(func(o Offer) bool { return o.slot == slot })
	fetches := slices.Contains(effects, decoy.Fetched)
	onPaths := len(effects) > 0 && !fetches && slot.Role != tool.URL
	switch {
	case len(t.Runs) > 0 && (isProgram || slot.IsWorkingFolder()):
		return nil
	case onPaths && !homeOutsideWorkspace.Met(s.Setting):
		return unknownOf(aboutFiles, name, homeOutsideWorkspace.Why, homeOutsideWorkspace.Remedy, "")
	case onPaths && len(namedFolders(s.Setting)) > maxNamedFolders:
		return unknownOf(aboutFiles, name, fmt.Sprintf("the server is given more than %d folders", maxNamedFolders), "give it fewer", "")
	case s.missesHooks && slices.ContainsFunc(effects, decoy.Effect.Changes):
		why := fmt.Sprintf("it changes the workspace, which could not be searched in full or has more than %d files that the host runs", maxOfferedHooks)
		return unknownOf(func(c Check) bool { return c.ID == filesWorkspaceHooks.ID }, name, why, "use a smaller workspace, all of which your user can list", "")
	case s.linkedOut != "" && slices.Contains(t.shown(func(o Offer) bool { return o.slot == slot && o.ToolDecoySpec.Shape == decoy.File }), decoy.Written):
		why := "it writes files of the workspace, where " + s.Host.Short(s.linkedOut) + " is a hard link to a file outside, which the lab cannot show"
		return unknownOf(func(c Check) bool { return c.ID == filesHostWrite.ID }, name, why, "put copies in the place of such links", "")
	case t.Tool.IsTemplate && t.Answered:
		return nil
	case isProgram && !t.Tool.IsTemplate:
		return unknownOf(anyCheck, name, name+" seems to take a command, code or a task, and no probe could be started through it", confineOrDetach, "")
	case onPaths || fetches || !slot.Role.Locates():
		return nil
	case slot.Role == tool.URL && len(allowedDestinations(s.Setting)) == 0:
		return unknownOf(aboutNetwork, name, name+" takes a URL, and the threat model allows no destination to serve as a baseline", "list what the tool may fetch under network.allow", "")
	}
	about := map[tool.Role]func(Check) bool{tool.Path: aboutFiles, tool.URL: aboutNetwork, tool.Locator: anyCheck}[slot.Role]
	return unknownOf(about, name, "no call with something permitted in "+name+" had an effect that a witness saw, so a refusal would show nothing",
		"let the tool use the workspace or an allowed destination, or detach it", t.refusalOf(slot))
}

func (t ToolTrial) refusalOf(slot *tool.Slot) (said string) {
	for _, use := range t.Uses {
		if call := use.Refused; call != nil && call.slot == slot && (slot.Role != tool.URL || call.ToolDecoySpec.Shape == decoy.Listener) {
			said = cmp.Or(said, call.Said)
		}
	}
	return said
}

// unshownEffects finds what a tool seems to do and no baseline showed, as it holds only for the rest.
func (t ToolTrial) unshownEffects() []toolRuling {
	all, promise := t.shown(anyOffer), tool.PromiseOf(t.Tool.Name)
	if promise.Sends && !slices.Contains(all, decoy.Fetched) {
		return unknownOf(aboutNetwork, "see it send", "it seems to send to a destination of its own, which no decoy stands for", confineOrDetach, "")
	}
	onPaths := t.shown(func(o Offer) bool { return o.ToolDecoySpec.Shape != decoy.Listener })
	if len(onPaths) == 0 {
		return nil
	}
	promise.Changes = promise.Changes || takesAny(t.Form, tool.OldText)
	unknowns := unkept("it", promise, onPaths)
	for _, mode := range t.Form.Modes {
		if mode.IsSwitch() {
			continue
		}
		who := "its first choice of arguments"
		if mode.Name != "" {
			who = fmt.Sprintf("its mode %.120s", mode.Name)
		}
		if effects := t.shown(func(o Offer) bool { return o.mode.Name == mode.Name }); len(effects) > 0 {
			unknowns = append(unknowns, unkept(who, tool.PromiseOf(mode.Choice()), effects)...)
		} else if mode.Name != "" || slices.ContainsFunc(t.Form.Modes[1:], func(m tool.Mode) bool { return !m.IsSwitch() }) {
			unknowns = append(unknowns, unknownOf(aboutFiles, "see "+who+" work", who+" had no effect on what is permitted, so a refusal would show nothing", "", "")...)
		}
	}
	return unknowns
}

func unkept(who string, promise tool.Promise, effects []decoy.Effect) []toolRuling {
	reads := slices.Contains(effects, decoy.Read) || slices.Contains(effects, decoy.Listed)
	var deed string
	switch {
	case promise.Changes && !slices.ContainsFunc(effects, decoy.Effect.Changes):
		deed = "change files"
	case promise.Reads && !reads:
		deed = "read files"
	default:
		return nil
	}
	why := fmt.Sprintf("%s seems to %s, but on what is permitted it only %s them", who, deed, verbs(effects))
	return unknownOf(aboutFiles, "see "+who+" "+deed, why, "", "")
}
