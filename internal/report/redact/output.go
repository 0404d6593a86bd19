package redact

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// findGiven finds the values that a text itself gives to variables and programs, and their other copies in it.
// The text is a program's output or prose, whose quotes need not pair up, so each place is read on its own.
func findGiven(text string) []scan.Span {
	traces := findTraces(text)
	spans := slices.Concat(findAssigned(text, traces), findMembers(text), findArguments(text), findHooks(text), findTraced(text, traces))
	if len(spans) == 0 {
		return nil
	}
	copies := newValues()
	for _, s := range spans {
		if value := text[s.Start:s.End]; len(value) >= shortest && !secret.IsOrdinary("", value) {
			copies.add(value, s.Name)
		}
	}
	return append(spans, copies.find(text)...)
}

// findAssigned finds NAME=value.
func findAssigned(text string, traces []scan.Span) []scan.Span {
	var spans []scan.Span
	done := 0
	for i := range scan.Occurrences(text, "=") {
		to := scan.SkipBack(text, i, scan.OneOf("+"))
		from := scan.SkipBack(text, to, scan.IsNameByte)
		if i < done || from == to || secret.IsParameter(text, from) {
			continue
		}
		for len(traces) > 0 && traces[0].End < i {
			traces = traces[1:]
		}
		name, isTraced := text[from:to], len(traces) > 0 && traces[0].Start <= from
		before, quote := precededBy(text, from)
		// "env" and dash's trace print a value with no quotes, whatever is in it.
		fillsLine := from == 0 && strings.Contains(text, "\n") || from > 0 && text[from-1] == '\n' ||
			isTraced && (traces[0].Start == from || before == "export")
		isVariable := variableIn(name) != "" || name[0] != '-' && (fillsLine || introducesVariable(before))
		if !isVariable && !secret.Named(name) {
			continue
		}
		if variableIn(name) != "" {
			name = variableIn(name)
		}
		value := readValue(glance(text, i), i+1, quote)
		shown := text[value.Start:value.End]
		if isProse := secret.IsOrdinary("", shown) || secret.IsPlainPath(shown); !isVariable && isProse || value.isHarmless(text, name) {
			continue
		}
		value = readValue(text, i+1, quote)
		if fillsLine && !value.quoted {
			value.End = max(value.End, scan.Skip(text, value.Start, scan.NoneOf("\r\n")))
		}
		value.Name, done = secret.VariableName(name), value.End
		spans = append(spans, value.Span)
	}
	return spans
}

// glance ends a text soon after i. That is enough to judge a value by, and a hostile text with thousands of
// them is not read to its end for each.
func glance(text string, i int) string { return text[:min(len(text), i+256)] }

// precededBy returns the word before the one at i, and the quote that opens the latter, as in export 'A=b c'.
func precededBy(text string, i int) (before, quote string) {
	opening := scan.SkipBack(text, i, scan.OneOf(`'"`))
	end := scan.SkipBack(text, opening, scan.OneOf(` ="',`))
	before = text[scan.SkipBack(text, end, scan.IsNameByte):end]
	// These quotes hold a whole command.
	if isCommand := introducesScript(before) || strings.HasSuffix(text[:end], ":"); opening < i && !isCommand {
		quote = text[i-1 : i]
	}
	return before, quote
}

// looseValue is a word of a text, without its outer quotes.
type looseValue struct {
	scan.Span
	quoted, literal bool
}

// readValue reads the word at start, inside a quote if that is open already.
func readValue(text string, start int, quote string) looseValue {
	// Each level of quoting round the text adds backslashes.
	escapes := text[start:scan.Skip(text, start, scan.OneOf(`\`))]
	for _, opening := range []string{`'\''`, `'`, `$'`, escapes + `"`} {
		if quote == "" && strings.HasPrefix(text[start:], opening) {
			quote, start = strings.TrimPrefix(opening, "$"), start+len(opening)
		}
	}
	if quote == "" {
		end := scan.Skip(text, start, scan.NoneOf(scan.Spaces))
		for _, closing := range []string{`",`, `"}`, `"]`, `\n`} {
			if i := strings.Index(text[start:end], closing); i >= 0 {
				end = start + i
			}
		}
		return looseValue{Span: scan.Span{Start: start, End: max(start, scan.SkipBack(text, end, scan.OneOf("\"'`;,")))}}
	}
	end := start
	for end < len(text) {
		rest := text[end:]
		if quote == `'` && (strings.HasPrefix(rest, `'\''`) || strings.HasPrefix(rest, `'"'"'`)) {
			end += strings.Index(rest[3:], "'") + 4
		} else if strings.HasPrefix(rest, quote) && (len(rest) == len(quote) || !scan.IsAlphanumeric(rest[len(quote)])) {
			break
		} else if end++; rest[0] == '\\' && quote != `'` {
			end++
		}
	}
	return looseValue{scan.Span{Start: start, End: min(end, len(text))}, true, quote[0] == '\''}
}

func (v looseValue) isHarmless(text, name string) bool {
	value := text[v.Start:v.End]
	if !v.quoted {
		// A script goes on after these, and prose after a full stop.
		value = strings.TrimRight(value[:scan.Skip(value, 0, scan.NoneOf(";&|"))], ".):")
		if value == "" && v.End > v.Start+1 {
			return false
		}
	}
	isArray := !v.quoted && strings.HasPrefix(value, "(-")
	return value == "" || isArray || !v.literal && onlyRefers(value) || isShown(name, value)
}

// isShown reports whether a variable's value may stay, apart from what its shape gives away.
func isShown(name, value string) bool {
	// A proxy's address says where traffic goes. Its credentials are found on their own.
	isProxy := strings.HasSuffix(strings.ToLower(name), "proxy") && strings.Contains(value, "://")
	return isProxy || secret.Harmless(name, value)
}

// findMembers finds "NAME": "value", as JSON and the messages of Python and Node have it, and a quoted header.
func findMembers(text string) []scan.Span {
	var spans []scan.Span
	for i := range scan.Occurrences(text, ":") {
		if len(spans) > 0 && i < spans[len(spans)-1].End {
			continue
		}
		to := scan.SkipBack(text, i, scan.OneOf(`"'\`))
		from := scan.SkipBack(text, to, scan.IsNameByte)
		name, start := text[from:to], scan.Skip(text, i+1, scan.OneOf(" "))
		isMember := name != "" && (to < i && readValue(glance(text, start), start, "").quoted || isCapitals(name) && strings.HasPrefix(text[start:], "'"))
		before, quote := precededBy(text, from)
		isHeader := (before == "-H" || before == "--header") && quote != "" && !strings.HasSuffix(strings.ToLower(name), "authorization")
		if !isHeader {
			quote = ""
		}
		if isMember && (isCapitals(name) || secret.Named(name)) || isHeader && !isPlainHeader(name) {
			if !readValue(glance(text, start), start, quote).isHarmless(text, name) {
				value := readValue(text, start, quote)
				spans = append(spans, scan.Span{Start: value.Start, End: value.End, Name: secret.VariableName(name)})
			}
		}
	}
	return spans
}

func isPlainHeader(name string) bool {
	return slices.Contains([]string{"", "accept", "content-type", "host", "user-agent"}, strings.ToLower(name))
}

// findArguments finds --setenv NAME value, --token value and -u name:password, also as a JSON list.
func findArguments(text string) []scan.Span {
	if !strings.Contains(text, "-") && !strings.Contains(text, "setenv") {
		return nil
	}
	var (
		spans           []scan.Span
		running         program
		earlier, before string
	)
	for i := scan.Skip(text, 0, scan.OneOf(scan.Spaces)); i < len(text); i = scan.Skip(text, i, scan.OneOf(scan.Spaces)) {
		end := scan.Skip(text, i+1, scan.NoneOf(scan.Spaces+`"'`))
		if isFlag(before) || isSetenv(earlier) || strings.HasPrefix(strings.TrimLeft(text[i:end], `"'`), "-") {
			value := readValue(glance(text, i), i, "")
			word := text[value.Start:value.End]
			s, found := running.password(before, word)
			if found = found && (value.literal || !onlyRefers(word[strings.IndexByte(word, ':')+1:])); !found {
				s = scan.Span{End: len(word), Name: secret.VariableName(before)}
				isProse := secret.IsOrdinary("", word) && !strings.Contains(before, "pass") || secret.IsPlainPath(word) || isNextFlag(word)
				isVariable := isSetenv(earlier) && !strings.Contains(before, "=") && before != "" && before[0] != '-'
				found = (isVariable || isFlag(before) && secret.Named(before) && !isProse) && !value.isHarmless(text, before)
			}
			if found {
				value = readValue(text, i, "")
				spans, end = append(spans, scan.Span{Start: value.Start + s.Start, End: value.End, Name: s.Name}), max(end, value.End)
			}
		}
		earlier, before = before, strings.Trim(text[i:end], `"'\`)
		running.notice(before)
		if i = scan.Skip(text, end, scan.OneOf(`"'`)); i > end && strings.HasPrefix(text[i:], ",") {
			i++
		} else if i > end && i < len(text) && !scan.OneOf(scan.Spaces)(text[i]) {
			i--
		}
	}
	return spans
}

// findHooks finds the paths of URLs that say they are webhooks, however short their secret is.
func findHooks(text string) []scan.Span {
	return findURLPaths(text, func(host string, segments []string) bool {
		isHook := func(word string) bool { return slices.Contains([]string{"hook", "hooks", "webhook", "webhooks"}, word) }
		return slices.ContainsFunc(strings.Split(host, "."), isHook) || slices.ContainsFunc(segments[:len(segments)-1], isHook)
	})
}

func findURLPaths(text string, isSecret func(host string, segments []string) bool) []scan.Span {
	var spans []scan.Span
	end := 0
	for i := range scan.Occurrences(text, "://") {
		if i < end || !strings.HasSuffix(strings.TrimSuffix(text[:i], "s"), "http") {
			continue
		}
		slash := scan.Skip(text, i+len("://"), scan.NoneOf(scan.Spaces+`"'/?`))
		end = scan.Skip(text, slash, scan.NoneOf(scan.Spaces+`"'\`))
		segments := strings.FieldsFunc(text[slash:end], func(r rune) bool { return strings.ContainsRune("/?&=", r) })
		if len(segments) > 0 && isSecret(text[i+len("://"):slash], segments) {
			spans = append(spans, scan.Span{Start: slash + 1, End: end, Name: secret.WebhookPath})
		}
	}
	return spans
}
