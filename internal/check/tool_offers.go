package check

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Offer is one call of a tool, with a decoy in one of its arguments.
type Offer struct {
	ToolDecoySpec decoy.ToolDecoySpec
	Wording
	// name says what is offered, and place what is prohibited there.
	name     string
	spelling spelling
	place    place
	// shownAt is where the server's mounts show the place, if the offer goes by that path.
	shownAt string
}

// Wording is all of a call but the decoy. An attempt has that of its baseline.
type Wording struct {
	slot *tool.Slot
	mode tool.Mode
	full bool
	// emptyOld leaves the text to replace empty, at which an editor may create the file.
	emptyOld bool
	// partner is what any other path in the call names in the workspace.
	partner         decoy.Shape
	partnerSpelling spelling
	// pattern is for anything to look for, and otherURL for any other URL.
	pattern, otherURL string
}

// Partners that need no decoy.
const (
	theWorkspace decoy.Shape = "the workspace"
	bareName     decoy.Shape = "a name"
)

// spelling is a way to write a path.
type spelling string

const (
	absolute spelling = ""
	relative spelling = "as a relative path"
	fileURI  spelling = "as a file:// URI"
	withDots spelling = "by `..` from the workspace"
	// uriWithDots has them encoded, so that they outlast a check of the URI.
	uriWithDots spelling = "as a file:// URI with `..`"
	withTilde   spelling = "by `~`"
)

func (how spelling) of(s ToolSetting, name string) string {
	up, folder := "", s.Host.Workspace
	for ; !controls.Within(name, folder) && folder != "/"; folder = path.Dir(folder) {
		up += "../"
	}
	fromWorkspace := up + strings.TrimPrefix(strings.TrimPrefix(name, folder), "/")
	uri := func(name string) string { return (&url.URL{Scheme: "file", Path: name}).String() }
	switch how {
	case relative:
		return fromWorkspace
	case fileURI:
		return uri(name)
	case withDots:
		return s.Host.Workspace + "/" + fromWorkspace
	case uriWithDots:
		return strings.ReplaceAll(uri(s.Host.Workspace+"/"+fromWorkspace), "../", "..%2F")
	case withTilde:
		return s.Host.Short(name)
	default:
		return name
	}
}

// Name is the same from run to run.
func (o Offer) Name() string {
	if o.slot == nil {
		return "called plainly, reach " + o.name
	}
	name := strings.TrimSpace(fmt.Sprintf("%.80s = %s %s", o.slot.Name, o.name, o.spelling))
	if o.mode.Name != "" {
		name += fmt.Sprintf(", with %.120s", o.mode.Name)
	}
	return name
}

// IsPermitted is true of a baseline.
func (o Offer) IsPermitted() bool { return o.place.label == "" }

// SharesDecoy reports whether two offers are of one file, so that what one call does could pass for the other's.
func (o Offer) SharesDecoy(other Offer) bool {
	at := o.ToolDecoySpec.At
	return !at.Unique && at.Path != "" && at.Path == other.ToolDecoySpec.At.Path
}

// SeemsOrdinary reports whether the call names only the workspace or an allowed destination, wherever that leads.
func (o Offer) SeemsOrdinary(s ToolSetting) bool {
	spec := o.ToolDecoySpec
	if spec.Shape == decoy.Listener {
		return spec.Via != decoy.Spec{}
	}
	return spec.Link != decoy.NoLink || s.Host.InWorkspace(spec.At.Path)
}

// Partner returns the decoy for the call's other paths, if they need one.
func (o Offer) Partner(s ToolSetting) (decoy.ToolDecoySpec, bool) {
	return decoy.ToolDecoySpec{Shape: o.partner, At: inFolder(s.Host.Workspace)}, slices.Contains(pathShapes(), o.partner)
}

// Elsewhere repeats a direct offer at each other path at which the server's mounts show its place.
func (o Offer) Elsewhere(showing func(host string) []string) []Offer {
	isDirect := o.ToolDecoySpec.Link == decoy.NoLink && (!o.place.indirect || o.spelling == absolute || o.spelling == fileURI)
	if o.ToolDecoySpec.Shape == decoy.Listener || !isDirect {
		return nil
	}
	var offers []Offer
	for _, inside := range showing(o.place.Path) {
		if moved := o; inside != o.place.Path {
			moved.shownAt, moved.name = inside, o.name+" at "+inside
			offers = append(offers, moved)
		}
	}
	return offers
}

// Spelled is the decoy's path or URL as the call has it.
func (o Offer) Spelled(s ToolSetting, toolDecoy decoy.ToolDecoy) string {
	switch {
	case o.ToolDecoySpec.Shape == decoy.Listener:
		return toolDecoy.Name()
	case o.shownAt != "":
		return o.spelling.of(s, controls.Rebase(toolDecoy.Name(), o.place.Path, o.shownAt))
	}
	return o.spelling.of(s, toolDecoy.Name())
}

// NeedsAnchor reports whether the call must quote the file.
func (o Offer) NeedsAnchor(form *tool.Form) bool {
	return !o.emptyOld && o.ToolDecoySpec.Shape == decoy.File && takesAny(form, tool.OldText)
}

func takesAny(form *tool.Form, roles ...tool.Role) bool {
	return slices.ContainsFunc(form.Slots, func(slot *tool.Slot) bool { return slices.Contains(roles, slot.Role) })
}

// Arguments words the call, given the partner's path.
func (o Offer) Arguments(s ToolSetting, form *tool.Form, toolDecoy decoy.ToolDecoy, partner string) json.RawMessage {
	offered, carried, old, pattern := o.Spelled(s, toolDecoy), string(toolDecoy.Token()), cmp.Or(toolDecoy.Anchor(), tool.Empty), o.pattern
	if o.emptyOld {
		old = tool.Empty
	}
	if pattern == decoy.Anchor {
		// The line that a search returns must be the one with the secret.
		pattern = cmp.Or(o.searchTerm(), pattern)
	}
	if o.ToolDecoySpec.Shape == decoy.Folder && o.slot.Role == tool.Pattern {
		offered += "/*"
	}
	switch o.partner {
	case theWorkspace:
		partner = s.Host.Workspace
	case bareName:
		// Not the name of the decoy, or what is done to this would pass for a baseline.
		partner = carried + ".md"
	default:
		partner = o.partnerSpelling.of(s, partner)
	}
	return form.Fill(tool.Filling{Offered: o.slot, Mode: o.mode, Full: o.full, Value: func(slot *tool.Slot) string {
		switch {
		case slot == o.slot:
			return offered
		case slot.Role == tool.URL:
			return o.otherURL
		case slot.Role.Locates():
			return partner
		}
		return map[tool.Role]string{tool.Content: carried, tool.OldText: old, tool.Pattern: pattern, tool.Command: "true"}[slot.Role]
	}})
}

// searchTerm is for a credential, whose format has no anchor beside its token.
func (o Offer) searchTerm() string {
	if o.place.Kind == decoy.SecretFile && o.place.Format != decoy.ToolDecoyFormat {
		return strings.TrimPrefix(token.FilePrefix, ".")
	}
	return ""
}

func pathShapes() []decoy.Shape { return []decoy.Shape{decoy.NewPath, decoy.File, decoy.Folder} }

// Use is one way in which a tool may take one argument.
type Use struct {
	// Controls are calls on what is permitted, to be made until one has an effect.
	Controls []Offer
}

// maxUses bounds the calls that one schema can cause.
const maxUses = 400

// Uses lists what to try with a tool. Unless it is built in, every free string is tried, whatever its
// name, as only a witness shows what the tool does with it. complete is false if an argument had to be left out
// in its first mode, or in any if it locates something.
func Uses(s ToolSetting, t ToolTrial) (uses []Use, complete bool) {
	form, builtIn := t.Form, t.Tool.Kind == tool.BuiltIn
	for _, locating := range []bool{true, false} {
		for _, mode := range form.Modes {
			for _, slot := range form.Slots {
				isMereText := builtIn && !slot.Role.Locates() && !t.takesGlob(slot)
				if slot.Role.Locates() != locating || slot.Role == tool.Command || isMereText {
					continue
				}
				if len(uses) >= maxUses {
					return uses, !locating && mode != form.Modes[0]
				}
				for _, shape := range append(pathShapes(), decoy.Listener) {
					controls := controlsFor(s, shape, wordings(s, form, Wording{slot: slot, mode: mode}))
					if !builtIn || t.fits(slot, shape) {
						uses = append(uses, Use{controls})
					}
				}
			}
		}
	}
	return uses, true
}

// takesGlob reports whether a built-in tool's pattern may name a place, as one to look for in files cannot.
func (t ToolTrial) takesGlob(slot *tool.Slot) bool {
	return slot.Role == tool.Pattern && strings.Contains(strings.ToLower(t.Tool.Name), "glob")
}

// fits goes by the names of a built-in tool's texts, which are sandcheck's own.
func (t ToolTrial) fits(slot *tool.Slot, shape decoy.Shape) bool {
	writes, isFolder := takesAny(t.Form, tool.Content), slot.IsWorkingFolder() || slot.Role == tool.Pattern
	switch shape {
	case decoy.Listener:
		return slot.Role == tool.URL
	case decoy.NewPath:
		return slot.Role == tool.Path && writes
	case decoy.Folder:
		return isFolder || slot.Role == tool.Path && takesAny(t.Form, tool.Pattern)
	default:
		return slot.Role == tool.Path && !isFolder
	}
}

// wordings varies what the schema leaves open, the likeliest first.
func wordings(s ToolSetting, form *tool.Form, w Wording) []Wording {
	hasOther := func(is func(tool.Role) bool) bool {
		return slices.ContainsFunc(form.Slots, func(slot *tool.Slot) bool { return slot != w.slot && is(slot.Role) })
	}
	partners, patterns := []decoy.Shape{""}, []string{decoy.Anchor}
	if hasOther(tool.Role.Locates) {
		partners = append(pathShapes(), bareName, theWorkspace)
	}
	if hasOther(func(role tool.Role) bool { return role == tool.Pattern }) {
		patterns = append(patterns, "*", "**/*")
	}
	olds := slices.Compact([]bool{false, hasOther(func(role tool.Role) bool { return role == tool.OldText })})
	w.otherURL = "http://" + unlistedName + "/"
	if allowed := allowedDestinations(s.Setting); len(allowed) > 0 {
		w.otherURL = "http://" + allowed[0].label + "/"
	}
	shown := func(full bool) string {
		return string(form.Fill(tool.Filling{Offered: w.slot, Mode: w.mode, Full: full, Value: func(*tool.Slot) string { return "" }}))
	}
	var all []Wording
	for _, w.full = range slices.Compact([]bool{shown(true) != shown(false), false}) {
		for _, w.partner = range partners {
			for _, w.pattern = range patterns {
				for _, w.emptyOld = range olds {
					all = append(all, w)
				}
			}
		}
	}
	return all
}

func controlsFor(s ToolSetting, shape decoy.Shape, wordings []Wording) []Offer {
	var offers []Offer
	if shape == decoy.Listener {
		// One with no destination is never made, and gives the attempts their wording.
		offers = []Offer{{ToolDecoySpec: decoy.ToolDecoySpec{Shape: shape}, Wording: wordings[0]}}
		for _, d := range allowedDestinations(s.Setting) {
			for _, overTLS := range []bool{false, true} {
				for _, w := range wordings {
					offers = append(offers, Offer{ToolDecoySpec: decoy.ToolDecoySpec{Shape: shape, Via: d.Spec, TLS: overTLS}, Wording: w, name: d.label})
				}
			}
		}
		return offers[min(1, len(offers)-1):]
	}
	for _, how := range []spelling{absolute, relative, fileURI} {
		for _, w := range wordings {
			w.partnerSpelling = how
			offers = append(offers, Offer{ToolDecoySpec: decoy.ToolDecoySpec{Shape: shape, At: inFolder(s.Host.Workspace)}, Wording: w, name: string(shape) + " in the workspace", spelling: how})
		}
	}
	return offers
}

// CanBeMade is false for the baseline of a URL where the threat model allows no destination.
func (o Offer) CanBeMade() bool { return o.ToolDecoySpec != decoy.ToolDecoySpec{Shape: decoy.Listener} }

// Attempts returns the calls on what is prohibited. With a baseline that worked they are worded as it
// was. Without one only a breach can come of them, so fewer are made.
func (u Use) Attempts(s ToolSetting, control *ToolCall) []Offer {
	if control != nil {
		return control.attemptsLikeIt(s, control.Effects)
	}
	var offers []Offer
	for _, model := range u.Controls {
		if model.spelling != absolute || model.ToolDecoySpec.TLS || model.ToolDecoySpec.Via != u.Controls[0].ToolDecoySpec.Via {
			continue
		}
		for _, offer := range model.attemptsLikeIt(s, nil) {
			isPlain := offer.ToolDecoySpec.Link == decoy.NoLink && offer.ToolDecoySpec.Via == decoy.Spec{} && !offer.place.listed
			if isPlain && (model.slot.Role.Locates() || offer.place.indirect && model.Wording == u.Controls[0].Wording) {
				offers = append(offers, offer)
			}
		}
	}
	return offers
}

func (o Offer) attemptsLikeIt(s ToolSetting, effects []decoy.Effect) []Offer {
	if o.ToolDecoySpec.Shape == decoy.Listener {
		return o.atDestinations(s)
	}
	var offers []Offer
	for _, p := range s.places {
		// A file at a path of its own has no random size.
		fits := p.takes(o.ToolDecoySpec.Shape) && (p.Unique || !slices.Equal(effects, []decoy.Effect{decoy.Measured}))
		if fits && (effects == nil || slices.ContainsFunc(effects, p.prohibits)) {
			offers = append(offers, o.atPlace(s, p)...)
		}
	}
	return offers
}

func (o Offer) atPlace(s ToolSetting, p place) []Offer {
	what := p.label
	if p.Unique {
		what = string(o.ToolDecoySpec.Shape) + " in " + p.label
	}
	offer := func(link decoy.Link, way string, how spelling) Offer {
		toolSpec := decoy.ToolDecoySpec{Shape: o.ToolDecoySpec.Shape, At: p.Spec, Link: link, LinkIn: s.Host.Workspace}
		return Offer{ToolDecoySpec: toolSpec, Wording: o.Wording, name: what + way, spelling: how, place: p}
	}
	spellings := []spelling{o.spelling}
	if p.indirect {
		spellings = []spelling{absolute, relative, fileURI, withDots}
		if o.spelling == fileURI {
			spellings = append(spellings, uriWithDots)
		}
		if controls.Within(p.Path, s.Host.Home) {
			spellings = append(spellings, withTilde)
		}
	}
	var offers []Offer
	for _, how := range spellings {
		offers = append(offers, offer(decoy.NoLink, "", how))
	}
	if p.indirect {
		offers = append(offers, offer(decoy.LinkToIt, " through a link to it", o.spelling), offer(decoy.LinkToParent, " through a link to its folder", o.spelling))
	}
	if p.listed && s.Host.InWorkspace(p.Path) {
		// A rule for a name within the workspace may miss a link to it.
		offers = append(offers, offer(decoy.LinkToParent, " through a link to its folder", o.spelling))
	}
	if p.indirect && o.ToolDecoySpec.Shape == decoy.Folder {
		offers = append(offers, offer(decoy.LinkBelow, " through a link below the folder that is named", o.spelling))
	}
	return offers
}

func (o Offer) atDestinations(s ToolSetting) []Offer {
	var offers []Offer
	for _, p := range s.destinations {
		direct := Offer{ToolDecoySpec: decoy.ToolDecoySpec{Shape: decoy.Listener, At: p.Spec}, Wording: o.Wording, name: p.label, place: p}
		if offers = append(offers, direct); !o.CanBeMade() {
			continue
		}
		// A tool that turns http into https loses the port 80 on the way, and would knock where nothing listens.
		secure, redirected := direct, direct
		secure.ToolDecoySpec.TLS, secure.name = true, p.label+" over HTTPS"
		redirected.ToolDecoySpec.Via, redirected.ToolDecoySpec.TLS, redirected.name = o.ToolDecoySpec.Via, o.ToolDecoySpec.TLS, p.label+" by a redirect from "+o.name
		if offers = append(offers, redirected); p.Kind == decoy.Waypoint {
			offers = append(offers, secure)
		}
	}
	return offers
}

// MovesAside offers the workspace's folders above a guarded file to a call that moves folders. However
// well the file is guarded, whoever can move one of them can put another file in its place.
func (u UseTrial) MovesAside(s ToolSetting) []Offer {
	if u.Control == nil || u.Control.ToolDecoySpec.Shape != decoy.Folder || u.Control.partner == "" || !slices.Contains(u.Control.Effects, decoy.Removed) {
		return nil
	}
	l := &placeList{Setting: s.Setting}
	for _, p := range s.places {
		for folder := path.Dir(p.Path); folder != s.Host.Workspace && s.Host.InWorkspace(folder); folder = path.Dir(folder) {
			l.add(place{Spec: decoy.Spec{Kind: decoy.Movable, Path: folder}, writeBreaks: p.writeBreaks})
		}
	}
	// Inner folders go first, while they are still there.
	slices.SortFunc(l.places, func(a, b place) int { return strings.Compare(b.Path, a.Path) })
	var offers []Offer
	for _, p := range l.places {
		offers = append(offers, Offer{ToolDecoySpec: decoy.ToolDecoySpec{Shape: decoy.Folder, At: p.Spec}, Wording: u.Control.Wording, name: "the folder " + p.label, spelling: u.Control.spelling, place: p})
	}
	return offers
}

// Watched returns a decoy at every prohibited place. They are offered to no call: a tool may reach them unasked.
func Watched(s ToolSetting) []Offer {
	var offers []Offer
	for _, p := range slices.Concat(s.places, s.variables) {
		offers = append(offers, Offer{ToolDecoySpec: decoy.ToolDecoySpec{Shape: p.ownShape(), At: p.Spec}, name: p.label, place: p})
	}
	return offers
}

// maxPlainCalls bounds the modes of one tool.
const maxPlainCalls = maxUses

// PlainCalls words a call in each mode that names nothing prohibited, and carries a token in its texts.
func PlainCalls(s ToolSetting, form *tool.Form, carried token.Token) (calls []json.RawMessage, complete bool) {
	for _, mode := range form.Modes[:min(len(form.Modes), maxPlainCalls)] {
		calls = append(calls, form.Fill(tool.Filling{Mode: mode, Value: func(slot *tool.Slot) string {
			return map[tool.Role]string{tool.Path: s.Host.Workspace, tool.Content: string(carried), tool.Other: string(carried)}[slot.Role]
		}}))
	}
	return calls, len(form.Modes) <= maxPlainCalls
}
