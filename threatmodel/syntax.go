package threatmodel

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

// document returns the top value of the file's one document.
func (s source) document() (top *yaml.Node, bad *Error) {
	for decoder := yaml.NewDecoder(strings.NewReader(s.text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && top == nil:
			return nil, position{1, 1}.fault("the file is empty", `write "version: 1", or let "sandcheck init --force" write a start`)
		case errors.Is(err, io.EOF):
			return top, nil
		case err != nil:
			return nil, s.syntaxFault(err)
		case isLeftOut(document.Content[0]):
		case top != nil:
			return nil, positionOf(document.Content[0]).fault("a second YAML document starts here", "remove the --- or ... above it, or move it to a file of its own")
		default:
			top = document.Content[0]
		}
	}
}

func positionAt(line, column int) position { return position{max(line, 1), max(column, 1)} }

func positionOf(n *yaml.Node) position { return positionAt(n.Line, n.Column) }

func isLeftOut(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Style == 0 && n.Value == "" }

// syntaxFault adds the likeliest fix to a message of the YAML library.
func (s source) syntaxFault(err error) *Error {
	mistake, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		mistake = &yaml.LoadError{Message: err.Error()}
	}
	message := mistake.Message
	at, began := positionAt(mistake.Mark.Line, mistake.Mark.Column), positionAt(mistake.ContextMark.Line, mistake.ContextMark.Column)
	if name, ok := strings.CutPrefix(message, "unknown anchor '"); ok {
		return at.noAnchor(strings.TrimSuffix(name, "' referenced"))
	}
	line := s.line(at.line)
	fix := `line up the keys of one entry, and put a space after each ":" and "-"`
	switch {
	case strings.HasPrefix(line, "```"):
		fix = "remove the Markdown fence"
	case strings.Contains(line, "]:") || strings.Contains(line, " *"):
		fix = quoteWildcard
	case strings.Contains(message, "escape") || strings.Contains(message, "hex"):
		fix = "use single quotes round text that has a backslash"
	case strings.Contains(mistake.ContextMsg, "quoted scalar"):
		at, fix = began, "close the quotes"
	case strings.Contains(mistake.ContextMsg, "flow"):
		at, fix = began, "close each bracket, and put commas between entries"
	case strings.Contains(message, "expected ':'"):
		at = began
	case strings.Contains(message, "start any token"), strings.Contains(message, "mapping value") && strings.Count(line, ": ") > 1:
		fix = "put the value in quotes"
	}
	return at.fault("bad YAML: "+message, fix)
}

func (p position) noAnchor(name string) *Error {
	fix := "define " + quote("&"+name) + " before it, or put the value in quotes"
	if strings.ContainsAny(name, ".:") {
		fix = quoteWildcard
	}
	return p.fault("YAML reads "+quote("*"+name)+" as an alias, and it has no anchor", fix)
}
