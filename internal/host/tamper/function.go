package tamper

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// function is a shell function.
type function struct {
	name    string
	body    *syntax.Stmt
	running bool
}

// define also follows the body, since what calls it may be computed.
func (sh *shellState) define(declaration *syntax.FuncDecl) {
	if declaration.Name == nil {
		return
	}
	f := &function{name: declaration.Name.Value, body: declaration.Body}
	uncalled := *sh
	uncalled.setting, uncalled.functions = sh.clone(), map[string]*function{}
	uncalled.variables["@"] = asArray([]string{unknown})
	uncalled.statement(f.body)
	sh.functions[f.name] = f
}

// exactCalls is how many calls are followed however alike they are. With every branch taken, those of
// a large library multiply, so after that a function is followed once for each list of arguments.
const exactCalls = 100

// call follows a function in the setting of its call, which has some variables of its own.
func (sh *shellState) call(f *function, arguments []string, own setting, assigned []string) {
	if sh.calls++; f.running || !sh.isFirstCall(f.name, arguments, own.folder) && sh.calls > exactCalls {
		return
	}
	before, outerLocals, inBranch := sh.setting, sh.locals, sh.inBranch
	sh.setting, sh.locals, sh.inBranch, f.running = own, slices.Concat(assigned, []string{"@"}), false, true
	sh.variables["@"] = asArray(arguments)
	if sh.statement(f.body); inBranch && sh.forgets {
		sh.setting = before
	}
	sh.restore(before, sh.locals)
	sh.locals, sh.inBranch, f.running = outerLocals, inBranch, false
}
