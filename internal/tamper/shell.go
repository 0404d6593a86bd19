package tamper

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strconv"
	"strings"
)

// shellScript follows a script once for each way in which it is called.
func (a *analysis) shellScript(file string, arguments []string, s setting) {
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", file, arguments, s))
	if file != "" && !a.called[key] {
		a.called[key] = true
		a.shellFile(file, arguments, s)
	}
}

func (a *analysis) shellFile(file string, arguments []string, s setting) setting {
	a.read[file] = true
	text := head(file, maxScript)
	if len(text) == maxScript {
		a.giveUp("it has a script that is too long to follow its commands")
	}
	return a.shellText(text, append([]string{file}, arguments...), s)
}

// positional is how many parameters have a variable, from $0.
const positional = 10

// shellText follows each plain command in turn, as if every branch were taken, and returns the
// setting that they leave.
func (a *analysis) shellText(text string, parameters []string, s setting) setting {
	if !a.mayFollow() {
		return s
	}
	a.depth++
	defer func() { a.depth-- }()
	s = s.clone()
	s.setParameters(parameters)
	a.follow(text, parameters, &s)
	return s
}

func (s setting) setParameters(parameters []string) {
	for i := range positional {
		delete(s.variables, strconv.Itoa(i))
		if i < len(parameters) {
			s.variables[strconv.Itoa(i)] = parameters[i]
		}
	}
}

func (a *analysis) follow(text string, parameters []string, s *setting) {
	l := lexer{text: text, setting: s, parameters: parameters}
	l.run = func(words []string, input string) string { return a.shellCommand(words, input, &l) }
	l.commands(0)
	for len(l.loops) > 0 {
		a.endLoop(&l)
	}
}

// adopt keeps what sourced or evaluated text has set.
func (a *analysis) adopt(left setting, l *lexer) {
	if !a.forgets {
		l.setting.folder, l.setting.variables = left.folder, left.variables
		l.setting.setParameters(l.parameters)
	}
}

// loop is one whose first turn is being read.
type loop struct {
	variable string
	// later are the variable's values in the other turns.
	later []string
	// text is all that comes after the loop's head.
	text string
}

// startLoop takes the words after "for".
func (l *lexer) startLoop(words []string) {
	started := loop{text: l.text}
	if len(words) > 0 {
		values := l.arguments()
		if len(words) > 1 && words[1] == "in" {
			values = words[2:]
		}
		if len(values) == 0 {
			values = []string{unknown}
		}
		started.variable, started.later = words[0], values[1:]
		l.setting.variables[started.variable] = values[0]
	}
	l.loops = append(l.loops, started)
}

// endLoop reads the innermost loop again for each of its other turns.
func (a *analysis) endLoop(l *lexer) {
	ended := l.loops[len(l.loops)-1]
	l.loops = l.loops[:len(l.loops)-1]
	for _, value := range ended.later {
		if !a.mayFollow() {
			return
		}
		l.setting.variables[ended.variable] = value
		a.follow(strings.TrimSuffix(ended.text, l.text), l.parameters, l.setting)
	}
}

// shellCommand returns what the command prints, where that is a path that scripts often compute.
func (a *analysis) shellCommand(words []string, input string, l *lexer) string {
	s := l.setting
	for len(words) > 0 && isAmong(words[0], "if then elif else while until do ! { exec command builtin export local readonly") {
		if isAmong(words[0], "while until") {
			l.startLoop(nil)
		}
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
		arguments := words[2:]
		if len(arguments) == 0 {
			arguments = l.arguments()
		}
		if file := s.locate(words[1]); file != "" && !a.depends(scriptRole, file) {
			a.adopt(a.shellFile(file, arguments, own), l)
		}
	case name == "eval" && strings.Contains(strings.Join(words, " "), unknown):
		a.report("eval runs text that is computed", "have a say in that text")
	case name == "eval":
		a.adopt(a.shellText(strings.Join(words[1:], " "), l.parameters, own), l)
	case name == "for" || name == "select":
		l.startLoop(words[1:])
	case name == "done":
		if len(l.loops) > 0 {
			a.endLoop(l)
		}
	case name == "set" && a.inputs != nil:
		// A launcher often builds its sandbox's arguments so.
		a.inputs.name(words, own)
	case isAmong(name, "fi esac } case function [ [[ test echo printf read set unset shift exit return break continue true false : trap wait umask"):
	default:
		a.command(words, own)
		if name == "dirname" && !strings.Contains(last, unknown) {
			return path.Dir(last)
		}
	}
	return unknown
}
