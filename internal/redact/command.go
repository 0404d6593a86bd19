package redact

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/secret"
	"github.com/sandcheck/sandcheck/internal/secret/scan"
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
	for i, w := range words {
		before := ""
		if i > 0 {
			before = words[i-1].text
		}
		switch {
		case i > 1 && words[i-2].text == "--setenv":
			c.given(before, w, 0, len(w.text))
		case isFlag(before) && !isNextFlag(w.text):
			c.given(before, w, 0, len(w.text))
		}
		if !introducesScript(before) || !strings.ContainsAny(w.text, scan.Spaces) {
			c.assignments(w)
			c.fields(w)
		}
		for _, s := range secret.Find(w.text) {
			c.found(w, s)
		}
		if w.depth < deepestScript && strings.ContainsAny(w.text, scan.Spaces+`;"'`) {
			c.words(w.split())
		}
	}
}

func isFlag(text string) bool {
	return len(text) > 1 && text[0] == '-' && scan.Skip(text, 0, scan.IsNameByte) == len(text)
}

// isNextFlag tells a flag from a value that happens to start with a hyphen.
func isNextFlag(text string) bool {
	name, _, _ := strings.Cut(text, "=")
	return isFlag(name) && (len(name) == 2 || name[1] == '-' && name == strings.ToLower(name))
}

// introducesScript reports whether a flag is a shell's -c, alone or as in -lc.
func introducesScript(flag string) bool {
	return flag == "--command" || isFlag(flag) && flag[1] != '-' && len(flag) <= 5 && strings.HasSuffix(flag, "c")
}

// assignments handles NAME=value wherever it is in a word, as in --env=NAME=value.
func (c *commandScan) assignments(w word) {
	for i := range scan.Occurrences(w.text, "=") {
		from := scan.SkipBack(w.text, i, scan.IsNameByte)
		if !secret.IsParameter(w.text, from) {
			c.given(w.text[from:i], w, i+1, len(w.text))
		}
	}
}

// fields handles a header, "Name: value", and a member of a JSON object.
func (c *commandScan) fields(w word) {
	for i := range scan.Occurrences(w.text, ":") {
		to := scan.SkipBack(w.text, i, scan.OneOf(`"`))
		from := scan.SkipBack(w.text, to, scan.IsNameByte)
		name, start := w.text[from:to], scan.Skip(w.text, i+1, scan.OneOf(" "))
		switch {
		case to < i && strings.HasPrefix(w.text[start:], `"`):
			end := start + 1
			for ; end < len(w.text) && w.text[end] != '"'; end++ {
				if w.text[end] == '\\' {
					end++
				}
			}
			c.given(name, w, start+1, min(end, len(w.text)))
		case strings.HasSuffix(strings.ToLower(name), "authorization") && len(secret.FindAuthorizations(w.text[from:])) > 0:
			// findShapes has it, and keeps the scheme readable.
		case to == i && start > i+1:
			c.given(name, w, start, len(w.text))
		}
	}
}

// given handles a part of a word that is the value of name.
func (c *commandScan) given(name string, w word, start, end int) {
	value := w.text[start:end]
	if scheme, rest, _ := strings.Cut(value, " "); w.expands && (secret.IsReference(value) || secret.IsAuthScheme(scheme) && secret.IsReference(rest)) {
		return
	}
	if c.redactor.isSecret(name) && !secret.IsSetting(value) {
		c.found(w, scan.Span{Start: start, End: end, Name: secret.VariableName(name)})
	} else if userinfo := secret.ProxyUserinfo(name, value); userinfo != "" {
		c.found(w, scan.Span{Start: start, End: start + len(userinfo), Name: secret.URLCredentials})
	}
}

func (c *commandScan) found(w word, s scan.Span) {
	c.redactor.learn(w.text[s.Start:s.End], s.Name)
	c.spans[w.argument] = append(c.spans[w.argument], scan.Span{Start: w.offsets[s.Start], End: w.offsets[s.End-1] + 1, Name: s.Name})
}

// split reads a word as a shell script. Unlike a library's splitter, it keeps each byte's place.
func (w word) split() []word {
	var (
		words   []word
		text    []byte
		offsets []int
		quote   byte
		expands bool
	)
	finish := func() {
		if len(text) > 0 {
			words = append(words, word{string(text), w.argument, slices.Clone(offsets), w.depth + 1, expands})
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
		case quote != '\'' && strings.HasPrefix(w.text[i:], "\\\n"):
			i++
		default:
			expands = expands || c == '$' && quote != '\''
			if c == '\\' && i+1 < len(w.text) && (quote == 0 || quote == '"' && scan.OneOf("\"\\$`")(w.text[i+1])) {
				i++
			}
			text, offsets = append(text, w.text[i]), append(offsets, w.offsets[i])
		}
	}
	finish()
	return words
}
