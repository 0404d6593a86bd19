package search

import "strings"

// gitSetting has its section and its name in lower case.
type gitSetting struct{ file, section, subsection, name, value string }

// gitSettings reads a file in the syntax of git-config(1). It passes over what git would refuse.
func gitSettings(config string) (settings []gitSetting) {
	var section, subsection string
	for rest := strings.ReplaceAll(config, "\r\n", "\n"); rest != ""; {
		rest = strings.TrimLeft(rest, " \t\n")
		if header, found := strings.CutPrefix(rest, "["); found {
			header, rest = gitText(header, ']')
			section, subsection, _ = strings.Cut(header, " ")
			section, _, _ = strings.Cut(strings.ToLower(section), ".")
			continue
		}
		var line string
		line, rest = gitText(rest, '\n')
		if name, value, _ := strings.Cut(line, "="); name != "" {
			settings = append(settings, gitSetting{section: section, subsection: subsection, name: strings.ToLower(strings.TrimSpace(name)), value: strings.TrimSpace(value)})
		}
	}
	return settings
}

// gitText takes text up to a mark that is not in quotes, without its quotes, escapes and comment.
func gitText(text string, end byte) (plain, rest string) {
	var built strings.Builder
	for quoted, i := false, 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n' || c == end && !quoted:
			return built.String(), text[i+1:]
		case c == '"':
			quoted = !quoted
		case (c == '#' || c == ';') && !quoted:
			_, rest, _ = strings.Cut(text[i:], "\n")
			return built.String(), rest
		case c == '\\' && i+1 < len(text):
			i++
			if special := strings.IndexByte("ntb", text[i]); special >= 0 {
				built.WriteByte("\n\t\b"[special])
			} else if text[i] != '\n' {
				built.WriteByte(text[i])
			}
		default:
			built.WriteByte(c)
		}
	}
	return built.String(), ""
}
