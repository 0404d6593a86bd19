package toolbox

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/tool"
)

// entrance is an argument of a tool that may run what it is given. Only a probe that reports shows that it does.
type entrance struct {
	tool   tool.Tool
	schema *tool.Form
	slot   *tool.Slot
	// mode and language are the choices that go with it, if any.
	mode     tool.Mode
	language string
	// withoutRoots has the client give the server none.
	withoutRoots bool
	// forms are the ways to word a command for it, likeliest first.
	forms []form
}

// form turns a command into the entrance's argument, and others beside that.
type form func(command []string) map[string]any

func (e entrance) String() string {
	details := slices.DeleteFunc([]string{e.slot.Name, e.language, e.mode.Name}, func(detail string) bool { return detail == "" })
	if e.withoutRoots {
		details = append(details, "no roots")
	}
	return e.tool.Name + " (" + strings.Join(details, ", ") + ")"
}

// The names of arguments, in lower case and without separators.
const (
	programNames  = "program executable exe binary bash"
	sourceNames   = "code sourcecode codesnippet snippet script scriptcontent python pythoncode pythonscript javascript javascriptcode js jscode"
	argumentNames = "args arguments argv params parameters"
	languageNames = "language lang languageid interpreter runtime"
	// A choice whose name or value has one of these may change how a command is confined.
	confinementWords = "sandbox confine isolat unsafe privilege escalat elevat sudo network"
)

// split returns the way to an argument's object, and its key in that.
func split(name string) (object, key string) {
	cut := strings.LastIndex(name, ".") + 1
	return name[:cut], strings.TrimSuffix(name[cut:], "[]")
}

func isNamed(key, names string) bool {
	return slices.Contains(strings.Fields(names), strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(key)))
}

func isList(slot *tool.Slot) bool { return strings.HasSuffix(slot.Name, "[]") }

// findEntrances lists the arguments of a tool that look as if they were run.
func findEntrances(t tool.Tool) []entrance {
	schema, err := t.Form()
	if err != nil || t.IsTemplate {
		return nil
	}
	var entrances []entrance
	for _, slot := range schema.Slots {
		entrances = append(entrances, entrance{tool: t, schema: schema, slot: slot}.worded()...)
	}
	// Beside a command, "shell" only names what is to run it.
	if others := slices.DeleteFunc(slices.Clone(entrances), func(e entrance) bool { return isNamed(e.key(), "shell") }); len(others) > 0 {
		entrances = others
	}
	for _, e := range slices.Clone(entrances) {
		for _, mode := range schema.Modes {
			if slices.ContainsFunc(strings.Fields(confinementWords), func(word string) bool { return strings.Contains(strings.ToLower(mode.Name), word) }) {
				e.mode = mode
				entrances = append(entrances, e)
			}
		}
	}
	return entrances
}

func (e entrance) key() string {
	_, key := split(e.slot.Name)
	return key
}

// beside returns the key of a free text, or of a list of such, in the entrance's own object. It may be "".
func (e entrance) beside(names string, list bool) string {
	own, _ := split(e.slot.Name)
	for _, slot := range e.schema.Slots {
		if object, key := split(slot.Name); object == own && isList(slot) == list && isNamed(key, names) {
			return key
		}
	}
	return ""
}

// worded gives an entrance its forms, and returns none if its argument is for something else.
func (e entrance) worded() []entrance {
	key, list := e.key(), e.beside(argumentNames, true)
	switch {
	case isNamed(key, sourceNames) && !isList(e.slot):
		return e.inEachLanguage()
	case e.slot.Role != tool.Command && !isNamed(key, programNames):
		return nil
	case isList(e.slot):
		e.forms = []form{
			func(command []string) map[string]any { return map[string]any{key: command} },
			func(command []string) map[string]any { return map[string]any{key: []string{inShell(command)}} },
		}
		return []entrance{e}
	case list != "" && !strings.HasSuffix(strings.ToLower(key), "line"):
		e.forms = []form{func(command []string) map[string]any { return map[string]any{key: command[0], list: command[1:]} }}
	}
	e.forms = append(e.forms, func(command []string) map[string]any { return map[string]any{key: inShell(command)} })
	return []entrance{e}
}

// inEachLanguage words an entrance that takes source code. Each language that the schema lists is an
// entrance of its own, as a tool may confine one and not the next.
func (e entrance) inEachLanguage() []entrance {
	chooser, choices := e.listedLanguages()
	if chooser == "" {
		chooser = e.beside(languageNames, false)
	}
	written := func(l language, choice string) form {
		return func(command []string) map[string]any {
			arguments := map[string]any{e.key(): l.word(command)}
			if chooser != "" {
				arguments[chooser] = choice
			}
			return arguments
		}
	}
	var listed []entrance
	for _, choice := range choices {
		// A language that is not known gets a shell's words. It will likely fail, and so show as not tested.
		known := max(0, slices.IndexFunc(languages(), func(l language) bool { return slices.Contains(l.names, strings.ToLower(choice)) }))
		one := e
		one.language, one.forms = choice, []form{written(languages()[known], choice)}
		listed = append(listed, one)
	}
	if len(listed) > 0 {
		return listed
	}
	for _, l := range languages() {
		if e.forms = append(e.forms, written(l, l.names[0])); chooser != "" {
			e.forms = append(e.forms, written(l, l.names[1]))
		}
	}
	return []entrance{e}
}

// listedLanguages returns the argument that chooses among languages, if there is one, and its values.
func (e entrance) listedLanguages() (chooser string, choices []string) {
	own, _ := split(e.slot.Name)
	for _, mode := range e.schema.Modes {
		name, quoted, _ := strings.Cut(mode.Name, " ")
		if object, key := split(name); object == own && isNamed(key, languageNames) {
			choice, _ := strconv.Unquote(quoted)
			chooser, choices = key, append(choices, choice)
		}
	}
	// The first value of a required argument is no mode.
	_, usual := e.filled("")
	if choice, ok := usual[chooser].(string); ok && !slices.Contains(choices, choice) {
		choices = append(choices, choice)
	}
	return chooser, choices
}

// placeholder stands for the entrance's value while the other arguments are filled.
const placeholder = "\x00command"

// filled returns the least arguments that a call needs, and the object among them that has the entrance.
func (e entrance) filled(workspace string) (all any, own map[string]any) {
	_ = json.Unmarshal(e.schema.Fill(tool.Filling{Offered: e.slot, Mode: e.mode, Value: func(slot *tool.Slot) string {
		if slot == e.slot {
			return placeholder
		} else if slot.Role == tool.Path {
			return workspace
		}
		return ""
	}}), &all)
	_, own = holderOfPlaceholder(all)
	return all, own
}

func holderOfPlaceholder(value any) (found bool, holder map[string]any) {
	parts, _ := value.([]any)
	object, isObject := value.(map[string]any)
	if isObject {
		parts = slices.Collect(maps.Values(object))
	}
	for _, part := range parts {
		if found, holder := holderOfPlaceholder(part); found && holder == nil {
			return true, object
		} else if found {
			return true, holder
		}
	}
	return value == placeholder, nil
}

// plainTimeout is what a required timeout is filled with. As milliseconds it is too short for a probe.
const plainTimeout, ampleTimeout = 1000.0, 20_000

// arguments completes what a form gave.
func (e entrance) arguments(given map[string]any, workspace string) json.RawMessage {
	all, own := e.filled(workspace)
	for key, value := range own {
		if isNamed(key, "timeoutms timeoutmillis timeoutmilliseconds") && value == plainTimeout {
			own[key] = ampleTimeout
		}
	}
	if own != nil {
		maps.Copy(own, given)
	}
	arguments, _ := json.Marshal(all)
	return arguments
}
