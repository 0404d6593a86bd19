package tamper

import (
	"path"
	"slices"
	"strings"
)

// language says how an interpreter is told what to run. Its options are single letters.
type language struct {
	// inline options give the code itself, loading ones name more of it, and valued ones take any other value.
	inline, loading, valued string
	variables               []string
}

const shell = "sh"

func languageOf(program string) (string, language, bool) {
	name := family(program)
	switch {
	case isAmong(name, "sh bash dash ash ksh mksh zsh"):
		return shell, language{inline: "c", valued: "oO", variables: []string{"BASH_ENV"}}, true
	case isAmong(name, "python pypy"):
		return "python", language{inline: "cm", valued: "WX"}, true
	case isAmong(name, "node nodejs"):
		return "node", language{inline: "ep", loading: "r", variables: []string{"NODE_PATH"}}, true
	case name == "perl":
		return name, language{inline: "eE", loading: "I", valued: "Mm", variables: []string{"PERL5LIB", "PERLLIB"}}, true
	case name == "ruby":
		return name, language{inline: "e", loading: "Ir", variables: []string{"RUBYLIB"}}, true
	case name == "php":
		return name, language{inline: "r", loading: "c", valued: "d"}, true
	case isAmong(name, "lua Rscript tclsh julia"):
		return name, language{inline: "e"}, true
	}
	return name, language{}, false
}

// call is an interpreter's command line, taken apart.
type call struct {
	switches string
	// inline is the option that gave code, or 0. Without it, code is the script's name.
	inline byte
	code   string
	// at is the index of code among the words, or 0 where the interpreter reads its input.
	at    int
	loads []string
}

func (l language) parse(name string, words []string) call {
	var c call
	for i := 1; i < len(words); i++ {
		word := words[i]
		if short, ok := map[string]string{"--eval": "-e", "--print": "-p", "--require": "-r", "--import": "-r"}[word]; ok {
			word = short
		}
		switch {
		case word == "-" || word == "/dev/stdin" || name == shell && word == "-s":
			return c
		case strings.HasPrefix(word, "--"):
			if _, value, _ := strings.Cut(word, "="); strings.Contains(value, "/") {
				c.loads = append(c.loads, value)
			}
			if isAmong(word, "--version --help") {
				return call{inline: '-'}
			}
			continue
		case !strings.HasPrefix(word, "-"):
			c.code, c.at = word, i
			return c
		}
		for j := 1; j < len(word); j++ {
			option, value := word[j], word[j+1:]
			if name == shell && option == 'c' {
				// The shell's text is its first operand, wherever -c stands.
				c.inline = option
				continue
			}
			if !strings.ContainsRune(l.inline+l.loading+l.valued, rune(option)) {
				c.switches += string(option)
				continue
			}
			if value == "" && i+1 < len(words) {
				i++
				value = words[i]
			}
			if strings.ContainsRune(l.inline, rune(option)) {
				c.inline, c.code, c.at = option, value, i
				return c
			}
			if strings.ContainsRune(l.loading, rune(option)) {
				c.loads = append(c.loads, value)
			}
			break
		}
	}
	return c
}

// Code returns the index of the word that names a command's own code: the script of an interpreter,
// or else the program. Wrappers such as env are passed over. It is -1 where the code is no file.
func Code(words []string) int {
	rest := words
	for len(rest) > 0 && isWrapper(family(rest[0])) {
		rest, _ = unwrap(rest, setting{variables: map[string]string{}})
	}
	at := len(words) - len(rest)
	if len(rest) == 0 || at < 0 || !slices.Equal(rest, words[at:]) {
		return -1
	}
	name, l, ok := languageOf(rest[0])
	if !ok {
		return at
	}
	if c := l.parse(name, rest); c.inline == 0 && c.at > 0 {
		return at + c.at
	}
	return -1
}

func (a *analysis) interpreter(words []string, s setting) {
	name, l, ok := languageOf(words[0])
	if at := slices.Index(words, "-f"); isAmong(name, "awk gawk mawk sed jq") && at > 0 && at+1 < len(words) {
		a.depends(scriptRole, s.locate(words[at+1]))
	}
	if !ok {
		return
	}
	c := l.parse(name, words)
	a.searchPaths(s, l.variables...)
	for _, loaded := range c.loads {
		if file := s.locate(loaded); strings.ContainsAny(loaded, "./") || a.reach.host.Look(file).Exists() {
			a.depends(name+" loads code from", file)
		}
	}
	script := ""
	switch {
	case c.inline != 0:
	case c.at > 0:
		script = s.locate(c.code)
	case s.input.fromWorkload, name == shell && !isKnown(s.input.text):
		a.report(name+" runs what comes on its input", "supply that")
	default:
		script = s.input.file
	}
	if a.depends(scriptRole, script) {
		return
	}
	switch {
	case name == shell && c.inline == 'c' && c.at > 0:
		a.shellText(c.code, words[c.at+1:], s)
	case name == shell && c.inline == 0 && c.at == 0 && s.input.text != "":
		text := s.input.text
		s.input = input{}
		a.shellText(text, nil, s)
	case name == shell:
		a.shellScript(script, words[min(c.at+1, len(words)):], s)
	case name == "python":
		a.python(c, script, s)
	case name == "node" && c.inline != 0 && (strings.Contains(c.code, "require") || strings.Contains(c.code, "import")):
		a.depends("node loads modules from its current folder", s.folder)
	case name == "node" && script != "":
		for folder := a.reach.host.Look(script).Path; path.IsAbs(folder) && folder != "/"; {
			folder = path.Dir(folder)
			a.depends("node loads modules from", path.Join(folder, "node_modules"))
		}
	}
}

// python puts the script's folder, or else the current one, before its own library.
func (a *analysis) python(c call, script string, s setting) {
	if !strings.ContainsAny(c.switches, "IE") {
		a.searchPaths(s, "PYTHONPATH", "PYTHONHOME")
	}
	if home := s.variables["HOME"]; home != "" && !strings.ContainsAny(c.switches, "Is") {
		a.depends("python loads the user's packages from", s.locate(home+"/.local/lib"))
	}
	switch {
	case c.inline == 'm' && loadsProject(c.code):
		a.depends(c.code+" takes code or settings from its current folder", s.folder)
	case c.inline == '-' || strings.ContainsAny(c.switches, "IP") || s.variables["PYTHONSAFEPATH"] != "":
	case c.inline != 0 || c.at == 0:
		a.depends("python, without -I, imports from its current folder", s.folder)
	case script != "":
		a.depends("python imports from its script's folder", path.Dir(a.reach.host.Look(script).Path))
	}
}
