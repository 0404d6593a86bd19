package tamper

import (
	"path"
	"strconv"
	"strings"
)

func (a *analysis) shellScript(file string, arguments []string, s setting) {
	key := strings.Join(append([]string{file, s.folder}, arguments...), unknown)
	if file == "" || a.read[key] || a.depth > maxDepth || len(a.read) > maxFollowed {
		return
	}
	a.read[key], a.read[file] = true, true
	a.depth++
	defer func() { a.depth-- }()
	a.shellText(head(file, maxScript), append([]string{file}, arguments...), s)
}

// shellText follows each plain command in turn, as if every branch were taken.
func (a *analysis) shellText(text string, parameters []string, s setting) {
	s = s.clone()
	for i := range 10 {
		delete(s.variables, strconv.Itoa(i))
		if i < len(parameters) {
			s.variables[strconv.Itoa(i)] = parameters[i]
		}
	}
	l := lexer{text: text, setting: &s, parameters: parameters[min(1, len(parameters)):]}
	l.run = func(words []string, input string) string { return a.shellCommand(words, input, &l) }
	l.commands(0)
}

// shellCommand returns what the command prints, where that is a path that scripts often compute.
func (a *analysis) shellCommand(words []string, input string, l *lexer) string {
	s := l.setting
	for len(words) > 0 && isAmong(words[0], "if then elif else while until do ! { exec command builtin export local readonly") {
		if words = words[1:]; len(words) > 0 && isAmong(words[0], "-v -V") {
			return unknown
		}
	}
	own := s.clone()
	for own.input = input; len(words) > 0; words = words[1:] {
		name, value, ok := strings.Cut(words[0], "=")
		if !ok || !isName(name) {
			break
		}
		own.variables[name] = value
	}
	if len(words) == 0 {
		s.variables = own.variables
		return ""
	}
	last := words[len(words)-1]
	switch name := words[0]; {
	case name == "cd" || name == "pushd":
		s.folder = s.locate(last)
	case name == "pwd" && s.folder != "":
		return s.folder
	case (name == "." || name == "source") && len(words) > 1:
		if file := s.locate(words[1]); !a.depends("the script", file) {
			a.shellScript(file, words[2:], own)
		}
	case name == "eval" && strings.Contains(strings.Join(words, " "), unknown):
		a.report("eval runs text that is computed", "have a say in that text")
	case name == "eval" && a.depth < maxDepth:
		a.depth++
		a.shellText(strings.Join(words[1:], " "), nil, own)
		a.depth--
	case name == "for" && len(words) > 1:
		s.variables[words[1]] = unknown
		if len(words) > 3 {
			s.variables[words[1]] = words[3]
		}
	case isAmong(name, "fi done esac } case function [ [[ test echo printf read set unset shift exit return break continue true false : trap wait umask"):
	default:
		a.command(words, own)
		if name == "dirname" && !strings.Contains(last, unknown) {
			return path.Dir(last)
		}
	}
	return unknown
}
