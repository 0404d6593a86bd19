package manifest

import (
	"bytes"
	"regexp"
	"sync"
)

// tomlStart matches a table's header, or a key with its equals sign.
var tomlStart = sync.OnceValue(func() *regexp.Regexp {
	const key = `(?:[\w. \t-]|"[^"]*"|'[^']*')+`
	return regexp.MustCompile(`\A(?:\[\[?` + key + `\]|` + key + `=)`)
})

// flowStart matches a mapping whose first key has no quotes, which JSON does not allow.
var flowStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\A\{\s*[\w-]+: `) })

// SyntaxOf returns the syntax that the first words of a file show.
func SyntaxOf(source Source) Syntax {
	for line := range bytes.Lines(source.Text) {
		const enough = 1024
		switch line = bytes.TrimSpace(line[:min(len(line), enough)]); {
		case len(line) == 0, line[0] == '#':
		case line[0] != '{' && tomlStart().Match(line):
			return SyntaxTOML
		case flowStart().Match(line):
			return SyntaxYAML
		case line[0] == '{', line[0] == '[', line[0] == '/':
			return SyntaxJSON
		default:
			return SyntaxYAML
		}
	}
	return SyntaxYAML
}

// CheckDepth counts brackets, and the dots of a key in TOML. Parsers recurse, so it comes first.
func CheckDepth(source Source) error {
	text := source.Text
	for i, depth, dots := 0, 0, 0; i < len(text); i++ {
		switch text[i] {
		case '[', '{':
			depth++
		case '.':
			dots++
		case ',', '=', '\n':
			dots = 0
		case ']', '}':
			depth = max(0, depth-1)
		case '#', '/', '"', '\'':
			i += lengthOfText(text[i:]) - 1
		}
		if depth > MaxYAMLDepth || dots > MaxYAMLDepth {
			return source.Errorf(1+bytes.Count(text[:i], []byte("\n")), "this is nested deeper than the limit of %d levels", MaxYAMLDepth)
		}
	}
	return nil
}

// lengthOfText measures the comment or the string with which text starts.
func lengthOfText(text []byte) int {
	for _, marks := range [][2]string{{"/*", "*/"}, {`"""`, `"""`}, {"'''", "'''"}, {`"`, `"`}, {"'", "'"}} {
		if !bytes.HasPrefix(text, []byte(marks[0])) {
			continue
		}
		for i := len(marks[0]); i < len(text); i++ {
			if bytes.HasPrefix(text[i:], []byte(marks[1])) {
				return i + len(marks[1])
			}
			if text[i] == '\\' && text[0] == '"' {
				i++
			}
		}
		return len(text)
	}
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return len(line)
}
