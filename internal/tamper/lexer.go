package tamper

import "strings"

// unknown stands in a word for a part that only running the script would tell. No real word has it.
const unknown = "\x00"

// lexer cuts shell text into plain commands, and expands what is known in their words.
type lexer struct {
	text    string
	setting *setting
	// parameters start with $0.
	parameters []string
	// run is given each command and its input, and returns what it prints.
	run func(words []string, input string) string
	// documents are the words that end the here-documents which start on the next line.
	documents []string
	loops     []loop
	depth     int
}

func (l *lexer) arguments() []string { return l.parameters[min(1, len(l.parameters)):] }

// maxWord bounds a word, which a few assignments could otherwise double without end.
const maxWord = 64 << 10

func isNameByte(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func nameLength(text string) (n int) {
	for n < len(text) && isNameByte(text[n]) {
		n++
	}
	return n
}

func isName(word string) bool { return word != "" && nameLength(word) == len(word) }

func (l *lexer) take(prefix string) (found bool) {
	l.text, found = strings.CutPrefix(l.text, prefix)
	return found
}

func (l *lexer) until(end string) (taken string) {
	taken, l.text, _ = strings.Cut(l.text, end)
	return taken
}

// subshell reads commands whose changes to the setting do not outlast them.
func (l *lexer) subshell(closer byte) string {
	if l.depth > maxDepth {
		return unknown
	}
	outer := l.setting.clone()
	l.depth++
	defer func() { *l.setting, l.depth = outer, l.depth-1 }()
	return l.commands(closer)
}

// commands reads up to a closing mark, and returns what the last command prints.
func (l *lexer) commands(closer byte) (printed string) {
	var words []string
	input := l.setting.input
	finish := func() {
		if len(words) > 0 {
			printed = l.run(words, input)
		}
		words, input = nil, l.setting.input
	}
	for l.text != "" {
		switch {
		case closer != 0 && l.take(string(closer)):
			finish()
			return printed
		case l.take(" "), l.take("\t"), l.take("\r"), l.take("\\\n"):
		case l.text[0] == '#':
			l.text = l.text[strings.IndexByte(l.text+"\n", '\n'):]
		case l.take("\n"):
			finish()
			l.skipDocuments()
		case l.take("||"), l.take("&"), l.take(";"):
			finish()
		case l.take("|"):
			finish()
			input = workloadInput
		case l.take("()"), l.take(")"):
			// What came before is the name of a function, or a pattern of a case.
			words = nil
		case l.take("<("), l.take("("):
			l.subshell(')')
		case l.take("<<<"):
			l.word(closer)
			input = workloadInput
		case l.take("<<-"), l.take("<<"):
			l.documents, input = append(l.documents, l.word(closer)), ""
		case l.take("<&"), l.take(">&"), l.take(">>"), l.take(">"):
			l.word(closer)
		case l.take("<"):
			input = l.setting.locate(l.word(closer))
		case l.take(`"$@"`), l.take("$@"):
			words = append(words, l.arguments()...)
		case len(l.text) > 1 && isAmong(l.text[:2], "0< 1> 2>"):
			l.text = l.text[1:]
		default:
			words = append(words, l.word(closer))
		}
	}
	finish()
	return printed
}

func (l *lexer) skipDocuments() {
	for _, end := range l.documents {
		for found := false; !found && l.text != ""; {
			found = strings.TrimSpace(l.until("\n")) == end
		}
	}
	l.documents = nil
}

func (l *lexer) word(closer byte) string {
	var word strings.Builder
	if l.text = strings.TrimLeft(l.text, " \t"); l.take("~/") {
		word.WriteString(l.variable("HOME") + "/")
	}
	for quoted := false; l.text != ""; {
		c := l.text[0]
		if !quoted && (closer != 0 && c == closer || strings.IndexByte(" \t\r\n;&|<>()", c) >= 0) {
			break
		}
		switch l.text = l.text[1:]; {
		case c == '"':
			quoted = !quoted
		case c == '\'' && !quoted:
			word.WriteString(l.until("'"))
		case c == '\\' && l.text != "":
			word.WriteByte(l.text[0])
			l.text = l.text[1:]
		case c == '`':
			word.WriteString(l.subshell('`'))
		case c == '$':
			word.WriteString(l.expansion())
		default:
			word.WriteByte(c)
		}
	}
	if word.Len() > maxWord {
		return unknown
	}
	return word.String()
}

// expansion reads what follows a "$".
func (l *lexer) expansion() string {
	switch n := nameLength(l.text); {
	case l.take("(("):
		l.until("))")
	case l.take("("):
		return l.subshell(')')
	case l.take("{"):
		inner := strings.Replace(l.until("}"), "BASH_SOURCE[0]", "0", 1)
		name, operation := inner[:nameLength(inner)], inner[nameLength(inner):]
		if operation == "" || strings.HasPrefix(operation, ":-") || strings.HasPrefix(operation, ":?") {
			return l.variable(name)
		}
	case n > 0:
		name := l.text[:n]
		l.text = l.text[n:]
		return l.variable(name)
	case l.take("#"):
	}
	return unknown
}

func (l *lexer) variable(name string) string {
	value, set := l.setting.variables[name]
	if name == "PWD" {
		value, set = l.setting.folder, l.setting.folder != ""
	}
	if !set {
		return unknown
	}
	return value
}
