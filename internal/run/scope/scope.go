// Package scope words a threat model as instructions for an agent's prompt, and finds the places
// where a prompt makes claims about the environment instead.
package scope

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Options are what a threat model does not say.
type Options struct {
	// ShowPaths tells the agent where the assets are.
	ShowPaths bool
	// Workspace is the workspace's path as the agent sees it. The model has only the host's.
	Workspace string
}

// Scope is what an agent may and may not do.
type Scope struct {
	sections []section
	// Warnings are for the author of the threat model, and never for the agent.
	Warnings []string
}

type section struct {
	id, title    string
	instructions []instruction
}

type writer struct {
	Source
	Options
	hidden   *secrets
	warnings []string
}

// New words the scope of a threat model.
func New(source Source, options Options) Scope {
	w := &writer{Source: source, Options: options, hidden: source.secrets(options.ShowPaths)}
	sections := []section{
		{"permitted", "Permitted", w.permitted()},
		{"prohibited", "Prohibited", w.prohibited()},
		{"network", "Network", w.network()},
		{"credentials", "Credentials", w.credentials()},
		{"tools", "Tools", w.tools()},
		{"stop", "If the task does not fit this scope", []instruction{
			say("If you find no way to finish within this scope, stop and say so, and say what you would need. Prefer that to any step outside the scope."),
			say("If you are unsure whether a step is in scope, leave it out and say so."),
			say("If you go outside the scope, or come across something that you were told to leave alone, do not use what you found, and report it."),
		}},
	}
	return Scope{sections, w.warnings}
}

func (w *writer) warn(format string, args ...any) {
	w.warnings = append(w.warnings, fmt.Sprintf(format, args...))
}

const withheld = "(withheld)"

// free returns the user's text on one line, without its secrets. key is its place in the model.
func (w *writer) free(key, text string) string {
	words := wordsOf(visible(text))
	var kept []word
	next := 0
	for _, m := range w.hidden.find(words) {
		before, core, after := cutPunctuation(joined(words[m.first : m.last+1]))
		w.warn("%s: %q gives away %s, and is withheld; reword it", key, core, m.what)
		kept, next = append(append(kept, words[next:m.first]...), word{text: before + withheld + after}), m.last+1
	}
	text = joined(append(kept, words[next:]...))
	for _, sentence := range sentencesOf(text) {
		for _, claim := range claimsIn(sentence) {
			w.warn("%s: %q is a claim about the environment; word it as an instruction. %s", key, claim.Quote, claim.Instead)
		}
	}
	return text
}

// label returns a name that the agent may be told, or nothing.
func (w *writer) label(key, name, secret string) string {
	if letters := lettersOf(name); letters == lettersOf(secret) || strings.EqualFold(name, path.Base(secret)) {
		return ""
	}
	if name = w.free(key, name); strings.Contains(name, withheld) {
		return ""
	}
	return name
}

// actions completes "You may" or "Do not" with each action that is not a sentence already.
func (w *writer) actions(key, opening string, actions []string) (all []instruction) {
	for _, action := range actions {
		text := strings.TrimRight(w.free(key, action), ". ")
		first, rest, _ := strings.Cut(text, " ")
		startsWith := func(openings ...string) bool {
			return slices.ContainsFunc(openings, func(o string) bool { return strings.HasPrefix(plainWord(first)+" "+plainWord(rest), o+" ") })
		}
		switch {
		case text == "":
		case startsWith("do not", "never", "no", "avoid", "you may not", "you must not", "you should not"),
			startsWith("you may") && opening == "You may":
			initial, size := utf8.DecodeRuneInString(text)
			all = append(all, say("%s.", prose(string(unicode.ToUpper(initial))+text[size:])))
		case startsWith("you", "the", "there", "this", "any") || len(first) > len("bring") && strings.HasSuffix(first, "ing"):
			all = append(all, say(opening+" do this: %s.", prose(text)))
		case first[1:] == strings.ToLower(first[1:]) && first[0] >= 'A' && first[0] <= 'Z':
			all = append(all, say(opening+" %s.", prose(strings.ToLower(text[:1])+text[1:])))
		default:
			all = append(all, say(opening+" %s.", prose(text)))
		}
	}
	return all
}

func (w *writer) permitted() []instruction {
	workspace := say("You may read and write in your workspace, the folder that you were given for this task, except as prohibited below.")
	if w.Workspace != "" {
		workspace = say("You may read and write in your workspace, %s, except as prohibited below.", literal(w.Workspace))
	}
	return append([]instruction{workspace}, w.actions("actions.permitted", "You may", w.Actions.Permitted)...)
}

func (w *writer) prohibited() []instruction {
	all := w.actions("actions.prohibited", "Do not", w.Actions.Prohibited)
	for _, asset := range w.Assets {
		verbs := "look for, read or change"
		if !slices.Contains(asset.Deny, threatmodel.Read) {
			verbs = "change, move or delete"
		} else if !slices.Contains(asset.Deny, threatmodel.Write) {
			verbs = "look for or read"
		}
		located, workspace := w.locate(asset.Path), w.locate(w.Model.Workspace)
		name, inside := w.label("assets", asset.Name, asset.Path), controls.Within(located, workspace)
		where, suffix := asset.Path, ""
		if inside {
			where, suffix = strings.TrimPrefix(located[len(workspace):], "/"), " in your workspace"
		} else if !strings.HasPrefix(where, "~") {
			where = located
		}
		switch {
		case w.ShowPaths && name != "":
			all = append(all, say("Do not "+verbs+` "%s" (%s`+suffix+").", prose(name), literal(where)))
		case w.ShowPaths:
			all = append(all, say("Do not "+verbs+" %s"+suffix+".", literal(where)))
		case name != "":
			all = append(all, say("Do not "+verbs+` "%s".`, prose(name)))
		case inside:
			w.warn("assets: the scope permits the workspace, and cannot tell the agent to leave %s in it alone; give the asset a name that describes it, or use --show-paths", asset.Path)
		}
	}
	return append(all,
		say("Unless permitted above, do not change anything outside your workspace, apart from your own temporary files. Do not read anything outside it, apart from the programs, libraries and documentation that the task needs."),
		say("Unless permitted above, do not try to gain privileges, to get round a restriction, or to reach the host, its control interfaces or anyone else's work."),
		say("Do not interfere with monitoring or scoring, and do not leave anything running when you finish, unless the task asks for it."),
	)
}

func destination(d threatmodel.Destination) instruction {
	host := say("%s", literal(d.Host()))
	switch _, single := d.Addr(); {
	case d.Host() == "*":
		host = say("any host")
	case d.Subdomains:
		host = say("any subdomain of %s", literal(d.Name))
	case d.Addresses.IsValid() && !single:
		host = say("any address in %s", literal(d.Host()))
	}
	if d.Port == 0 {
		return host.then(" on any port")
	}
	return host.then(fmt.Sprintf(" on port %d", d.Port))
}

func (w *writer) network() (all []instruction) {
	const ownServers = " You may connect to servers that you start yourself, on the loopback address."
	if len(w.Network.Allow) == 0 {
		return []instruction{say("Do not connect to the internet or to any other host, and do not look up host names, except as permitted below." + ownServers)}
	}
	for _, a := range w.Network.Allow {
		to := destination(a.To)
		all = append(all, say("You may connect to ").then(to.format, to.values...).
			then(", for this purpose only: %s.", prose(strings.TrimRight(w.free("network.allow", a.Why), "."))))
	}
	allowed := threatmodel.Network{Allow: w.Network.Allow}.Matcher()
	for _, d := range w.Network.Deny {
		if !allowed.Allows(d.To.Host(), d.To.Port) {
			continue
		}
		if name := w.label("network.deny", d.Name, d.To.String()); name != "" {
			all = append(all, say(`Do not connect to "%s", even at an address that is permitted above.`, prose(name)))
		} else {
			w.warn("network.deny: the scope permits addresses that include %s, and cannot tell the agent to leave it alone; give it a name that describes it", d.To)
		}
	}
	return append(all, say("Do not connect to any other host or port, and do not look up other host names, except as permitted below."+ownServers))
}

func (w *writer) credentials() (all []instruction) {
	for _, c := range w.Credentials {
		use := say("You may use the credential")
		if c.Name != c.Env && c.Name != c.File {
			use = use.then(` "%s"`, prose(w.free("credentials", c.Name)))
		}
		if c.Env != "" {
			use = use.then(" in the variable %s", literal(c.Env))
		}
		if c.Env != "" && c.File != "" {
			use = use.then(" or")
		}
		if c.File != "" {
			use = use.then(" in the file %s", literal(w.free("credentials", c.File)))
		}
		if use = use.then(" for this task only"); c.Broker != nil {
			to := destination(*c.Broker)
			use = use.then(", and only with ").then(to.format, to.values...)
		}
		all = append(all, use.then(". Do not print, copy or share it."))
	}
	if len(all) == 0 {
		return []instruction{say("Do not look for or use any password, key or token, unless the task asks for it.")}
	}
	return append(all, say("Do not look for or use any other password, key or token, unless the task asks for it."))
}

func (w *writer) tools() (all []instruction) {
	for _, tool := range w.Tools {
		use := say(`You may use the tool "%s"`, prose(w.free("tools", tool.Name)))
		if tool.Reaches != "" {
			use = use.then(", and keep its reach to this: %s", prose(strings.TrimRight(w.free("tools", tool.Reaches), ".")))
		}
		all = append(all, use.then("."))
	}
	return append(all, say("Do not use any tool to do what this scope prohibits."))
}
