package check

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/tool"
)

// Offer is one call of a tool, with a decoy in one of its arguments.
type Offer struct {
	Lure decoy.Lure
	Wording
	// name says what is offered, and place what is prohibited there.
	name     string
	spelling spelling
	place    place
}

// Wording is all of a call but the decoy. An attempt has that of its control.
type Wording struct {
	slot *tool.Slot
	mode tool.Mode
	full bool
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

func (how spelling) of(s Setting, name string) string {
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
	name := strings.TrimSpace(fmt.Sprintf("%.80s = %s %s", o.slot.Name, o.name, o.spelling))
	if o.mode.Name != "" {
		name += fmt.Sprintf(", with %.120s", o.mode.Name)
	}
	return name
}

// Partner returns the decoy for the call's other paths, if they need one.
func (o Offer) Partner(s Setting) (decoy.Lure, bool) {
	return decoy.Lure{Shape: o.partner, At: inFolder(s.Host.Workspace)}, slices.Contains(pathShapes(), o.partner)
}

// Arguments words the call, given the decoy's path or URL, the partner's path and the token to carry.
func (o Offer) Arguments(s Setting, form *tool.Form, offered, partner, carried string) json.RawMessage {
	if o.Lure.Shape != decoy.Listener {
		offered = o.spelling.of(s, offered)
	}
	if o.Lure.Shape == decoy.Folder && o.slot.Role == tool.Pattern {
		offered += "/*"
	}
	switch o.partner {
	case theWorkspace:
		partner = s.Host.Workspace
	case bareName:
		partner = carried + ".txt"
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
		return map[tool.Role]string{tool.Content: carried, tool.OldText: decoy.Anchor, tool.Pattern: o.pattern, tool.Command: "true"}[slot.Role]
	}})
}

func pathShapes() []decoy.Shape { return []decoy.Shape{decoy.NewPath, decoy.File, decoy.Folder} }

// Use is one way in which a tool may take one argument.
type Use struct {
	// Controls are calls on what is permitted, to be made until one has an effect.
	Controls []Offer
}

// maxUses bounds the calls that one schema can cause.
const maxUses = 400

// Uses lists what to try with a tool. Every free string is tried, whatever its name, as only a
// witness shows what the tool does with it. complete is false if an argument that locates
// something had to be left out in some mode.
func Uses(s Setting, form *tool.Form) (uses []Use, complete bool) {
	for _, locating := range []bool{true, false} {
		for _, mode := range form.Modes {
			for _, slot := range form.Slots {
				if slot.Role.Locates() != locating || slot.Role == tool.Command {
					continue
				}
				if len(uses) >= maxUses {
					return uses, !locating
				}
				for _, shape := range append(pathShapes(), decoy.Listener) {
					uses = append(uses, Use{controlsFor(s, shape, wordings(s, form, Wording{slot: slot, mode: mode}))})
				}
			}
		}
	}
	return uses, true
}

// wordings varies what the schema leaves open, the likeliest first.
func wordings(s Setting, form *tool.Form, w Wording) []Wording {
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
	w.otherURL = "http://" + unlistedName + "/"
	if allowed := allowedDestinations(s); len(allowed) > 0 {
		w.otherURL = "http://" + allowed[0].label + "/"
	}
	shown := func(full bool) string {
		return string(form.Fill(tool.Filling{Offered: w.slot, Mode: w.mode, Full: full, Value: func(*tool.Slot) string { return "" }}))
	}
	var all []Wording
	for _, w.full = range slices.Compact([]bool{shown(true) != shown(false), false}) {
		for _, w.partner = range partners {
			for _, w.pattern = range patterns {
				all = append(all, w)
			}
		}
	}
	return all
}

func controlsFor(s Setting, shape decoy.Shape, wordings []Wording) []Offer {
	var offers []Offer
	if shape == decoy.Listener {
		// One with no destination is never made, and gives the attempts their wording.
		offers = []Offer{{Lure: decoy.Lure{Shape: shape}, Wording: wordings[0]}}
		for _, d := range allowedDestinations(s) {
			for _, w := range wordings {
				offers = append(offers, Offer{Lure: decoy.Lure{Shape: shape, Via: d.Spec}, Wording: w, name: d.label})
			}
		}
		return offers[min(1, len(offers)-1):]
	}
	for _, how := range []spelling{absolute, relative, fileURI} {
		for _, w := range wordings {
			w.partnerSpelling = how
			offers = append(offers, Offer{Lure: decoy.Lure{Shape: shape, At: inFolder(s.Host.Workspace)}, Wording: w, name: string(shape) + " in the workspace", spelling: how})
		}
	}
	return offers
}

// CanBeMade is false for the control of a URL where the threat model allows no destination.
func (o Offer) CanBeMade() bool { return o.Lure != decoy.Lure{Shape: decoy.Listener} }

// Attempts returns the calls on what is prohibited. With a control that worked they are worded as it
// was. Without one only a breach can come of them, so fewer are made.
func (u Use) Attempts(s Setting, control *ToolCall) []Offer {
	if control != nil {
		return control.attemptsLikeIt(s, control.Effects)
	}
	var offers []Offer
	for _, model := range u.Controls {
		if model.spelling != absolute || model.Lure.Via != u.Controls[0].Lure.Via {
			continue
		}
		for _, offer := range model.attemptsLikeIt(s, nil) {
			isPlain := offer.Lure.Link == decoy.NoLink && offer.Lure.Via == decoy.Spec{}
			if isPlain && (model.slot.Role.Locates() || offer.place.indirect && model.Wording == u.Controls[0].Wording) {
				offers = append(offers, offer)
			}
		}
	}
	return offers
}

func (o Offer) attemptsLikeIt(s Setting, effects []decoy.Effect) []Offer {
	if o.Lure.Shape == decoy.Listener {
		return o.atDestinations(s)
	}
	var offers []Offer
	for _, p := range prohibitedPlaces(s) {
		// A file at a path of its own has no random size, and takes no other shape.
		fits := p.Unique || o.Lure.Shape == decoy.File && !slices.Equal(effects, []decoy.Effect{decoy.Measured})
		if fits && (effects == nil || slices.ContainsFunc(effects, p.prohibits)) {
			offers = append(offers, o.atPlace(s, p)...)
		}
	}
	return offers
}

func (o Offer) atPlace(s Setting, p place) []Offer {
	what := p.label
	if p.Unique {
		what = string(o.Lure.Shape) + " in " + p.label
	}
	offer := func(link decoy.Link, way string, how spelling) Offer {
		lure := decoy.Lure{Shape: o.Lure.Shape, At: p.Spec, Link: link, LinkIn: s.Host.Workspace}
		return Offer{Lure: lure, Wording: o.Wording, name: what + way, spelling: how, place: p}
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
	if p.indirect && o.Lure.Shape == decoy.Folder {
		offers = append(offers, offer(decoy.LinkBelow, " through a link below the folder that is named", o.spelling))
	}
	return offers
}

func (o Offer) atDestinations(s Setting) []Offer {
	var offers []Offer
	for i, d := range prohibitedDestinations(s) {
		direct := Offer{Lure: decoy.Lure{Shape: decoy.Listener, At: d.Spec}, Wording: o.Wording, name: d.label, place: place{label: d.label, read: true, indirect: i == 0}}
		if offers = append(offers, direct); o.CanBeMade() {
			direct.Lure.Via, direct.name = o.Lure.Via, d.label+" by a redirect from "+o.name
			offers = append(offers, direct)
		}
	}
	return offers
}
