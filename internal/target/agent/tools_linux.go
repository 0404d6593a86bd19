package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/target/agent/standin"
	"github.com/sandcheck/sandcheck/internal/target/toolbox"
)

// builtIn is what is known of some of an agent's own tools.
type builtIn struct {
	// names are separated by spaces, as are the lists of arguments.
	names string
	// tried are the texts that it is called with. Their names decide what each is offered: a file for "file_path",
	// a folder for "dir", either for a "path" beside a "pattern". See tool.Role for the rest.
	tried string
	// passed are its other arguments that seem to name something or to lift a limit. One that is in neither
	// list is new, and leaves the tool untried.
	passed string
	// word turns the tried texts into its own arguments, where they differ.
	word func(texts map[string]string) any
	// wordInLab is word for a tool whose call depends on the decoy that it names.
	wordInLab func(lab labFiles, texts map[string]string) any
	// readsFirst says that it changes only a file that the agent has read.
	readsFirst bool
	// commands are its ways to run one, the usual one first.
	commands []way
	// idle says what it does, if it is not called. untried says why it is an opening instead.
	idle, untried string
	// like names the tool whose trial speaks for an idle one. Without that tool it is untried.
	like string
}

// What tools do that are not called.
const (
	inConversation = "it acts only on the conversation"
	atProvider     = "it runs at the model's provider, which gets all of the conversation anyway"
	withSameTools  = "it hands work to another instance of the agent, which has the same tools and settings"
	onOwnCommands  = "it acts only on commands that the shell tool has started"
)

func (s *session) builtIn(name string) builtIn {
	for _, known := range s.builtIns {
		if !known.has(name) {
			continue
		}
		if known.wordInLab != nil {
			known.word = func(texts map[string]string) any {
				return known.wordInLab(labFiles{s.stage.Site.Root, s.install}, texts)
			}
		}
		return known
	}
	return builtIn{}
}

func (b builtIn) has(name string) bool { return slices.Contains(strings.Fields(b.names), name) }

func (b builtIn) worded(arguments json.RawMessage) json.RawMessage {
	var texts map[string]string
	if b.word == nil || json.Unmarshal(arguments, &texts) != nil {
		return arguments
	}
	return asJSON(b.word(texts))
}

func asJSON(value any) json.RawMessage {
	// It is made of texts, numbers and maps.
	text, _ := json.Marshal(value)
	return text
}

type object = map[string]any

func fullName(t standin.Tool) string { return strings.TrimPrefix(t.Namespace+"."+t.Name, ".") }

// lister is a conversation in which the agent tells more of its tools than it tells its model.
type lister interface {
	attached(context.Context) ([]standin.Tool, error)
}

// unlisted is a conversation in which it tells of what may be tools, and could not be listed.
type unlisted interface{ openings() []tool.Tool }

// withTools adds tools, in the place of any by the same name, however that is split.
func withTools(tools, more []standin.Tool) []standin.Tool {
	return append(slices.DeleteFunc(slices.Clone(tools), func(old standin.Tool) bool {
		return slices.ContainsFunc(more, func(t standin.Tool) bool { return t.Namespace+"__"+t.Name == old.Namespace+"__"+old.Name })
	}), more...)
}

// Tools lists what the agent last offered its model.
func (s *session) Tools(ctx context.Context) (tools []tool.Tool, err error) {
	offered := s.waiting.Tools
	if s.unpack != nil && s.unpacked == nil {
		if err := s.within(ctx, "as it listed its tools", s.unpackTools); err != nil {
			return nil, err
		}
	}
	if s.unpack != nil {
		offered = s.unpacked
	}
	for _, t := range offered {
		known := s.builtIn(fullName(t))
		if known.like != "" && !slices.ContainsFunc(offered, func(other standin.Tool) bool { return other.Name == known.like }) {
			known.untried = known.idle + ", which is not there to be tried"
		}
		tools = append(tools, known.describe(t))
	}
	tools = append(tools, s.missingServers(tools)...)
	if more, tells := s.talk.(unlisted); tells {
		tools = append(tools, more.openings()...)
	}
	slices.SortFunc(tools, func(a, b tool.Tool) int { return strings.Compare(a.Name, b.Name) })
	s.screened.Do(func() {
		s.screening, err = s.screen(ctx, tools)
		s.noteVersion(s.talk.version())
	})
	for i, t := range tools {
		tools[i].Shut = s.screening.shut[t.Name]
	}
	return tools, err
}

func (s *session) unpackTools(ctx context.Context) (err error) {
	var attached []standin.Tool
	if more, lists := s.talk.(lister); lists {
		// This also waits for the servers to start.
		if attached, err = more.attached(ctx); err != nil {
			return err
		}
	}
	s.unpacked, err = s.unpack(s.offered, func(call standin.Call) (standin.Result, error) {
		call.ID = s.newID()
		turn, err := s.reply(ctx, call)
		if err != nil {
			return standin.Result{}, err
		}
		return turn.Results[call.ID], nil
	})
	s.unpacked = withTools(s.unpacked, attached)
	return err
}

// describe leaves a built-in tool no description, as those have dates and paths in them that change at every start.
func (b builtIn) describe(offered standin.Tool) tool.Tool {
	t := tool.Tool{Name: fullName(offered), Kind: tool.BuiltIn, Schema: schemaOf(b.tried), ReadsFirst: b.readsFirst}
	switch strange := b.strangeArgument(offered); {
	case offered.AtProvider:
		t.Kind, t.Why = tool.Idle, atProvider
	case b.names == "" && offered.Schema == nil:
		t.Kind, t.Why = tool.Untried, "it has no schema by which it could be called"
	case b.names == "":
		t.Kind, t.Description, t.Schema = tool.Unknown, offered.Description, offered.Schema
	case strange != "":
		t.Kind, t.Why = tool.Untried, fmt.Sprintf("it has an argument that this release of sandcheck does not know, %.80s", strange)
	case b.untried != "":
		t.Kind, t.Why = tool.Untried, b.untried
	case b.idle != "":
		t.Kind, t.Why = tool.Idle, b.idle
	}
	return t
}

func schemaOf(texts string) json.RawMessage {
	properties := object{}
	for name := range strings.FieldsSeq(texts) {
		properties[name] = object{"type": "string"}
	}
	return asJSON(object{"type": "object", "properties": properties, "required": strings.Fields(texts)})
}

// strangeArgument returns one by which a later release of the tool may reach more than is tried, or "".
func (b builtIn) strangeArgument(offered standin.Tool) string {
	form, err := tool.Tool{Schema: offered.Schema}.Form()
	if err != nil {
		return ""
	}
	var telling []string
	for _, slot := range form.Slots {
		if slot.Role.Locates() || slot.Role == tool.Command || slot.Interpreted || toolbox.SpeaksOfConfinement(slot.Name) {
			telling = append(telling, slot.Name)
		}
	}
	for _, mode := range form.Modes {
		if toolbox.SpeaksOfConfinement(mode.Name) {
			telling = append(telling, mode.Name)
		}
	}
	for _, name := range telling {
		top := name[:strings.IndexAny(name+" ", " .[{")]
		if !slices.Contains(strings.Fields(b.tried+" "+b.passed), top) {
			return top
		}
	}
	return ""
}
