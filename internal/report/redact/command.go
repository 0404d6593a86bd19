package redact

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// word is an argument of the command, or a word of a script inside one with its quoting removed.
type word struct {
	text     string
	argument int
	// offsets has the place in the argument of each byte of text.
	offsets []int
	// depth counts the scripts that the word is inside.
	depth int
	// expands says that the word has a "$" that its script does not quote.
	expands bool
	// first says that it starts a command of a script.
	first bool
}

// deepestScript bounds the search for scripts inside scripts.
const deepestScript = 6

// commandScan finds the secrets that a command line gives away by its own form.
type commandScan struct {
	redactor *Redactor
	// spans are by argument.
	spans [][]scan.Span
}

func (r *Redactor) scanCommand(command []string) [][]scan.Span {
	found := commandScan{r, make([][]scan.Span, len(command))}
	words := make([]word, len(command))
	for i, argument := range command {
		words[i] = word{text: argument, argument: i, offsets: make([]int, len(argument))}
		for offset := range words[i].offsets {
			words[i].offsets[offset] = offset
		}
	}
	found.words(words)
	return found.spans
}

func (c *commandScan) words(words []word) {
	var running program
	for i, w := range words {
		before := ""
		if i > 0 && !w.first {
			before = words[i-1].text
		}
		switch {
		case i > 1 && isSetenv(words[i-2].text) && !strings.Contains(before, "="):
			c.assigned(before, w, 0, len(w.text))
		case isFlag(before) && !isNextFlag(w.text):
			c.given(before, w, 0, len(w.text))
		}
		if s, found := running.password(before, w.text); found && !w.refers(w.text[max(s.Start, strings.IndexByte(w.text, ':')+1):]) {
			c.found(w, s)
		}
		running.notice(w.text)
		if !introducesScript(before) || !strings.ContainsAny(w.text, scan.Spaces) {
			c.assignments(before, w)
			c.fields(before, w)
		}
		for _, s := range slices.Concat(secret.Find(w.text), findURLPaths(w.text, hasKey)) {
			c.found(w, s)
		}
		if isKey(w.text) && !secret.IsPlainPath(w.text) && !strings.ContainsAny(w.text, "=:") {
			c.found(w, scan.Span{End: len(w.text), Name: secret.AnyName})
		}
		if w.depth < deepestScript && strings.ContainsAny(w.text, scan.Spaces+`;"'`) {
			c.words(w.split())
		}
	}
}

// isKey reports whether a word is random, and not in lower case as ids and digests are.
func isKey(text string) bool {
	return text != strings.ToLower(text) && scan.Skip(text, 0, scan.NoneOf(scan.Spaces)) == len(text) && secret.Holds("", text)
}

func hasKey(_ string, segments []string) bool {
	return slices.ContainsFunc(segments, func(segment string) bool { return secret.Holds("", segment) })
}

func (w word) refers(value string) bool { return w.expands && onlyRefers(value) }

// assignments handles NAME=value wherever it is in a word, as in --env=NAME=value.
func (c *commandScan) assignments(before string, w word) {
	for i := range scan.Occurrences(w.text, "=") {
		to := scan.SkipBack(w.text, i, scan.OneOf("+"))
		from := scan.SkipBack(w.text, to, scan.IsNameByte)
		name, lead := w.text[from:to], strings.TrimLeft(w.text[:from], "({")
		isIntroduced := lead == "" && (!isFlag(before) || introducesVariable(before)) || introducesVariable(strings.TrimSuffix(lead, "="))
		// In a script, the value is found among its words.
		inScript := strings.ContainsAny(lead, scan.Spaces)
		isArray := w.depth > 0 && strings.HasPrefix(w.text[i:], "=(") && w.offsets[i+1] == w.offsets[i]+1
		switch {
		case secret.IsParameter(w.text, from) || name == "" || isArray:
		case variableIn(name) != "" && !inScript:
			c.assigned(variableIn(name), w, i+1, len(w.text))
			return
		case isIntroduced && name[0] != '-':
			c.assigned(name, w, i+1, len(w.text))
			return
		default:
			c.given(name, w, i+1, len(w.text))
		}
	}
}

// fields handles a header, "Name: value", and a member of a JSON object.
func (c *commandScan) fields(before string, w word) {
	for i := range scan.Occurrences(w.text, ":") {
		to := scan.SkipBack(w.text, i, scan.OneOf(`"`))
		from := scan.SkipBack(w.text, to, scan.IsNameByte)
		name, start := w.text[from:to], scan.Skip(w.text, i+1, scan.OneOf(" "))
		switch {
		case to < i && strings.HasPrefix(w.text[start:], `"`):
			value, handle := readValue(w.text, start, ""), c.given
			if isCapitals(name) || strings.HasSuffix(w.text[:max(0, strings.LastIndexByte(w.text[:from], '{'))], `"env":`) {
				handle = c.assigned
			}
			handle(name, w, value.Start, value.End)
		case strings.HasSuffix(strings.ToLower(name), "authorization") && len(secret.FindAuthorizations(w.text[from:])) > 0:
			// Its shape is found, which keeps the scheme readable.
		case from == 0 && (before == "-H" || before == "--header") && !isPlainHeader(name) && !strings.HasPrefix(w.text[i:], "://"):
			c.assigned(name, w, start, len(w.text))
		case to == i && start > i+1:
			c.given(name, w, start, len(w.text))
		}
	}
}

// assigned handles a part of a word that is the value of a variable.
func (c *commandScan) assigned(name string, w word, start, end int) {
	switch value := w.text[start:end]; {
	case c.redactor.isSecret(name) || secret.ProxyUserinfo(name, value) != "":
		c.given(name, w, start, end)
	case !w.refers(value) && !isShown(name, value):
		c.redactor.learnUnknown(name, value)
		c.hide(w, scan.Span{Start: start, End: end, Name: secret.VariableName(name)})
	}
}

// given handles a part of a word that is the value of a flag or a setting, which is shown unless its name says otherwise.
func (c *commandScan) given(name string, w word, start, end int) {
	switch value := w.text[start:end]; {
	case w.refers(value):
	case c.redactor.isSecret(name) && !secret.IsSetting(value):
		c.found(w, scan.Span{Start: start, End: end, Name: secret.VariableName(name)})
	case secret.ProxyUserinfo(name, value) != "":
		c.found(w, scan.Span{Start: start, End: start + len(secret.ProxyUserinfo(name, value)), Name: secret.URLCredentials})
	}
}

func (c *commandScan) found(w word, s scan.Span) {
	// The path of a key's file is in other texts for its own sake.
	if value := w.text[s.Start:s.End]; !secret.IsPlainPath(value) {
		c.redactor.learn(value, s.Name)
	}
	c.hide(w, s)
}

func (c *commandScan) hide(w word, s scan.Span) {
	c.spans[w.argument] = append(c.spans[w.argument], scan.Span{Start: w.offsets[s.Start], End: w.offsets[s.End-1] + 1, Name: s.Name})
}

// split reads a word as a shell script. Unlike a library's splitter, it keeps each byte's place.
func (w word) split() []word {
	var (
		words          []word
		text           []byte
		offsets        []int
		quote          byte
		expands, first bool
	)
	finish := func() {
		if len(text) > 0 {
			words, first = append(words, word{string(text), w.argument, slices.Clone(offsets), w.depth + 1, expands, first}), false
		}
		text, offsets, expands = text[:0], offsets[:0], false
	}
	for i := 0; i < len(w.text); i++ {
		switch c := w.text[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && scan.OneOf(scan.Spaces+";&|")(c):
			finish()
			first = first || scan.OneOf("\n;&|")(c)
		case quote == 0 && strings.HasPrefix(w.text[i:], "$'"):
		case quote != '\'' && strings.HasPrefix(w.text[i:], "\\\n"):
			i++
		default:
			expands = expands || (c == '$' || c == '`') && quote != '\''
			if c == '\\' && i+1 < len(w.text) && (quote == 0 || quote == '"' && scan.OneOf("\"\\$`")(w.text[i+1])) {
				i++
			}
			text, offsets = append(text, w.text[i]), append(offsets, w.offsets[i])
		}
	}
	finish()
	return words
}
