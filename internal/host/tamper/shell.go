package tamper

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
)

// shellState is one shell, whose commands are followed in turn as if every branch were taken.
type shellState struct {
	*analysis
	setting
	functions map[string]*function
	// locals are the variables to restore when the current function returns.
	locals []string
	// inBranch says that the current command may not run, or may run many times.
	inBranch bool
	// printed is the last command's output, where that is a path that scripts often compute.
	printed string
}

// shellScript follows a script once for each way in which it is called.
func (a *analysis) shellScript(file string, arguments []string, s setting) {
	if file != "" && a.isFirstCall(file, arguments, s) {
		s = s.clone()
		s.variables["BASH_SOURCE"] = file
		a.shellText(a.readScript(file), append([]string{file}, arguments...), s)
	}
}

func (a *analysis) isFirstCall(how ...any) bool {
	key := sha256.Sum256(fmt.Appendf(nil, "%#v", how))
	first := !a.called[key]
	a.called[key] = true
	return first
}

func (a *analysis) readScript(file string) string {
	a.read[file] = true
	text := userfile.Head(file, maxScript)
	if len(text) == maxScript {
		a.giveUp("it has a script that is too long to follow its commands")
	}
	return text
}

// shellText follows text in a new shell. Its parameters start with $0.
func (a *analysis) shellText(text string, parameters []string, s setting) {
	sh := shellState{analysis: a, setting: s.clone(), functions: map[string]*function{}}
	if len(parameters) == 0 {
		parameters = []string{unknown}
	}
	sh.variables["0"], sh.variables["@"] = parameters[0], asArray(parameters[1:])
	delete(sh.variables, "IFS")
	sh.follow(text)
}

func (sh *shellState) follow(text string) {
	if sh.mayFollow(text, sh.variables["@"]) {
		sh.depth++
		sh.statements(sh.parse(text))
		sh.depth--
	}
}

func (sh *shellState) statements(list []*syntax.Stmt) {
	for _, statement := range list {
		sh.statement(statement)
	}
}

// subshell follows commands whose changes do not outlast them, and returns what the last one prints.
func (sh *shellState) subshell(list ...*syntax.Stmt) string {
	inner := *sh
	inner.setting, inner.printed = sh.clone(), unknown
	inner.statements(list)
	return inner.printed
}

// walk follows the commands anywhere within a node.
func (sh *shellState) walk(node syntax.Node) {
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			sh.statement(node)
		case *syntax.CmdSubst:
			sh.subshell(node.Stmts...)
		case *syntax.ProcSubst:
			sh.subshell(node.Stmts...)
		default:
			return sh.spend(1)
		}
		return false
	})
}

func (sh *shellState) statement(statement *syntax.Stmt) {
	const maxNesting, statementWork = 1000, 32
	if sh.nesting > maxNesting {
		sh.giveUp(tooIntricate)
		return
	}
	// Most statements copy the variables.
	if !sh.spend(statementWork + len(sh.variables)) {
		return
	}
	sh.nesting++
	defer func(outer input, inBranch bool) { sh.input, sh.inBranch, sh.nesting = outer, inBranch, sh.nesting-1 }(sh.input, sh.inBranch)
	for _, redirection := range statement.Redirs {
		sh.redirect(redirection, statement.Cmd)
	}
	sh.printed = unknown
	switch command := statement.Cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		sh.simpleCommand(command)
	case *syntax.DeclClause:
		sh.declare(command)
	case *syntax.FuncDecl:
		sh.define(command)
	case *syntax.Block:
		sh.statements(command.Stmts)
	case *syntax.Subshell:
		sh.subshell(command.Stmts...)
	case *syntax.ForClause:
		sh.loop(command)
	case *syntax.BinaryCmd:
		if command.Op == syntax.Pipe || command.Op == syntax.PipeAll {
			sh.subshell(command.X)
			sh.input = input{fromWorkload: true}
		} else {
			sh.statement(command.X)
		}
		sh.inBranch = true
		sh.statement(command.Y)
	default:
		sh.inBranch = true
		sh.walk(command)
	}
}

func (sh *shellState) redirect(r *syntax.Redirect, command syntax.Command) {
	var from input
	switch word := sh.text(r.Word, assigned); r.Op {
	case syntax.RdrIn, syntax.RdrInOut:
		from.file = sh.locate(word)
		sh.inputs.name([]string{"<", word}, sh.setting)
	case syntax.WordHdoc:
		from = input{text: word, fromWorkload: !isKnown(word)}
	case syntax.Hdoc, syntax.DashHdoc:
		in := doubleQuoted
		if r.Word.Lit() != word {
			in = verbatim
		}
		from.text = sh.text(r.Hdoc, in)
	default:
		return
	}
	// A launcher may list its sandbox's arguments so. What it gives to cat is prose.
	if call, ok := command.(*syntax.CallExpr); !ok || len(call.Args) == 0 || call.Args[0].Lit() != "cat" {
		sh.inputs.name(strings.Fields("<< "+from.text), sh.setting)
	}
	if r.N == nil || r.N.Value == "0" {
		sh.input = from
	}
}

func (sh *shellState) loop(loop *syntax.ForClause) {
	sh.inBranch = true
	head, ok := loop.Loop.(*syntax.WordIter)
	if !ok {
		sh.walk(loop)
		return
	}
	values := membersOf(sh.variables["@"])
	if head.InPos.IsValid() {
		values = sh.fields(head.Items...)
	}
	if len(values) == 0 {
		values = []string{unknown}
	}
	for _, value := range values {
		if sh.variables[head.Name.Value] = value; sh.spend(1) {
			sh.statements(loop.Do)
		}
	}
}

func (sh *shellState) assign(to setting, assignment *syntax.Assign) {
	name, value := assignment.Name.Value, sh.text(assignment.Value, assigned)
	if assignment.Array != nil {
		var members []string
		for _, element := range assignment.Array.Elems {
			if element.Value != nil {
				members = append(members, sh.fields(element.Value)...)
			}
		}
		// A later branch may replace the array before it is used.
		sh.inputs.name(append([]string{name}, members...), sh.setting)
		value = asArray(members)
	}
	switch before := to.variables[name]; {
	case assignment.Index != nil:
		// Wherever it belongs, the member is among them.
		sh.walk(assignment.Index)
		value = asArray(append(membersOf(before), value))
	case assignment.Append && assignment.Array != nil:
		value = asArray(membersOf(before)) + value
	case assignment.Append:
		value = before + value
	}
	if len(value) > maxWord {
		value = unknown
	}
	to.variables[name] = value
}

func (sh *shellState) declare(declaration *syntax.DeclClause) {
	for _, assignment := range declaration.Args {
		if assignment.Name == nil {
			// An option, or an assignment in quotes.
			if name, value, ok := strings.Cut(sh.text(assignment.Value, assigned), "="); ok {
				sh.variables[name] = value
			}
			continue
		}
		if declaration.Variant.Value == "local" {
			sh.locals = append(sh.locals, assignment.Name.Value)
		}
		if !assignment.Naked {
			sh.assign(sh.setting, assignment)
		}
	}
}

func (sh *shellState) simpleCommand(command *syntax.CallExpr) {
	words, own := sh.fields(command.Args...), sh.setting
	if len(words) > 0 {
		own = sh.clone()
	}
	var assigned []string
	for _, assignment := range command.Assigns {
		sh.assign(own, assignment)
		assigned = append(assigned, assignment.Name.Value)
	}
	if len(words) > 0 && sh.functions[words[0]] != nil {
		// It is followed as a program too, as its definition may lie in a branch that is not taken.
		defer sh.call(sh.functions[words[0]], words[1:], own, assigned)
	}
	// An "else" is a word where its "if" could not be parsed.
	for len(words) > 0 && isAmong(words[0], "exec command builtin else") {
		if words = words[1:]; len(words) > 0 && isAmong(words[0], "-v -V") {
			return
		}
	}
	if len(words) > 0 && !sh.builtin(words, own) {
		sh.command(words, own)
		sh.printed = sh.pathPrintedBy(words)
	}
}

// builtin follows a command of the shell's own, and reports whether it was one.
func (sh *shellState) builtin(words []string, own setting) bool {
	name, operands := words[0], words[1:]
	// Whether a branch is taken is not known, so each reading takes it one way.
	movesArguments := !sh.inBranch || !sh.forgets
	switch {
	case name == "cd" || name == "pushd":
		sh.folder = sh.locate(words[len(words)-1])
	case name == "pwd":
		sh.printed = cmp.Or(sh.folder, unknown)
	case isAmong(name, "dotenv dotenv_if_exists"):
		// These and source_env are direnv's. A variable such as PATH decides what the user's shell runs.
		sh.depends(scriptRole, sh.locate(append(operands, ".env")[0]))
	case isAmong(name, ". source source_env source_env_if_exists") && len(operands) > 0:
		file := sh.locate(operands[0])
		if info, err := os.Stat(file); err == nil && info.IsDir() && strings.HasPrefix(name, "source_env") {
			file += "/.envrc"
		}
		if file != "" && !sh.depends(scriptRole, file) {
			restored := []string{"BASH_SOURCE"}
			if own.variables["BASH_SOURCE"] = file; len(operands) > 1 {
				own.variables["@"], restored = asArray(operands[1:]), append(restored, "@")
			}
			sh.evaluate(sh.readScript(file), own, restored...)
		}
	case name == "eval" && !isKnown(strings.Join(operands, " ")):
		sh.report("eval runs text that is computed", "have a say in that text")
	case name == "eval":
		sh.evaluate(strings.Join(operands, " "), own)
	case name == "trap" && len(operands) > 1 && !strings.HasPrefix(operands[0], "-"):
		later := *sh
		later.setting = own
		later.follow(operands[0])
	case name == "set":
		// A launcher often builds its sandbox's arguments so.
		sh.inputs.name(words, own)
		if at := slices.Index(operands, "--"); at >= 0 && movesArguments {
			sh.variables["@"] = asArray(operands[at+1:])
		}
	case name == "shift" && movesArguments:
		arguments := membersOf(sh.variables["@"])
		if n, err := strconv.Atoi(cmp.Or(strings.Join(operands, ""), "1")); err == nil && n >= 0 && n <= len(arguments) {
			sh.variables["@"] = asArray(arguments[n:])
		}
	default:
		return isAmong(name, "[ test echo printf read unset shift exit return break continue true false : trap wait umask")
	}
	return true
}

// evaluate follows sourced or evaluated text, and keeps what it sets.
func (sh *shellState) evaluate(text string, own setting, restored ...string) {
	before := sh.setting
	sh.setting = own
	if sh.follow(text); sh.forgets {
		sh.setting = before
	}
	sh.restore(before, restored)
}

func (sh *shellState) pathPrintedBy(words []string) string {
	last := words[len(words)-1]
	switch name := words[0]; {
	case !isKnown(last):
	case name == "dirname":
		return path.Dir(last)
	case name == "basename" && (len(words) == 2 || len(words) == 3 && words[1] == "--"):
		return path.Base(last)
	case isAmong(name, "realpath readlink") && sh.locate(last) != "":
		return sh.reach.host.Look(sh.locate(last)).Path
	}
	return unknown
}
