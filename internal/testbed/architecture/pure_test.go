package architecture

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Checks import packages for their types that can also load, plant or probe. So this follows imports
// at any depth by declaration: from each one to those that it names.

// declaration is a function, a method, a type or a variable of the module.
type declaration struct {
	// uses are what it names, as "PACKAGE.NAME". selects are the methods and fields that it names, of whatever type.
	uses, selects []string
	// receiver is the type of a method.
	receiver, name string
}

// declarations are by "PACKAGE.NAME" or "PACKAGE.TYPE.METHOD".
type declarations map[string]*declaration

func (all declarations) addPackage(t *testing.T, name string) {
	t.Helper()
	linux := build.Default
	linux.GOOS = "linux"
	found, err := linux.ImportDir(filepath.Join("../../..", name), 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, base := range found.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(found.Dir, base), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		all.addFile(name, file)
	}
}

func (all declarations) addFile(pkg string, file *ast.File) {
	imported := map[string]string{}
	for _, spec := range file.Imports {
		name := strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module)
		if spec.Name != nil {
			imported[spec.Name.Name] = name
		} else {
			imported[path.Base(name)] = name
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			d, owner := describe(pkg, imported, node), pkg
			if d.name = node.Name.Name; node.Recv != nil {
				owner = describe(pkg, imported, node.Recv.List[0].Type).uses[0]
				d.receiver = owner
			}
			all[owner+"."+d.name] = d
		case *ast.TypeSpec:
			all[pkg+"."+node.Name.Name] = describe(pkg, imported, node)
		case *ast.ValueSpec:
			for _, name := range node.Names {
				all[pkg+"."+name.Name] = describe(pkg, imported, node)
			}
		default:
			return true
		}
		return false
	})
}

func describe(pkg string, imported map[string]string, root ast.Node) *declaration {
	d := &declaration{}
	// Some identifiers only give a name to a field, a parameter or a method.
	labels := map[ast.Node]bool{}
	for node := range ast.Preorder(root) {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			labels[node.Sel] = true
			if left, ok := node.X.(*ast.Ident); ok && imported[left.Name] != "" {
				d.uses, labels[left] = append(d.uses, imported[left.Name]+"."+node.Sel.Name), true
			} else {
				d.selects = append(d.selects, node.Sel.Name)
			}
		case *ast.Field:
			for _, name := range node.Names {
				labels[name] = true
			}
		case *ast.KeyValueExpr:
			labels[node.Key] = true
		case *ast.FuncDecl:
			labels[node.Name] = true
		case *ast.Ident:
			if !labels[node] {
				d.uses = append(d.uses, pkg+"."+node.Name)
			}
		}
	}
	return d
}

// reachedFrom maps all that a package can come to use to the declaration that led there.
func (all declarations) reachedFrom(pkg string) map[string]string {
	via, selected := map[string]string{}, map[string]bool{"String": true, "Error": true}
	var visit func(name, from string)
	visit = func(name, from string) {
		if _, seen := via[name]; seen {
			return
		}
		if via[name] = from; all[name] == nil {
			return
		}
		for _, method := range all[name].selects {
			selected[method] = true
		}
		for _, used := range all[name].uses {
			visit(used, name)
		}
	}
	for before := -1; before != len(via); {
		before = len(via)
		for name, d := range all {
			if _, isOfUsedType := via[d.receiver]; strings.HasPrefix(name, pkg+".") {
				visit(name, "")
			} else if isOfUsedType && selected[d.name] {
				visit(name, d.receiver)
			}
		}
	}
	return via
}

func touchesTheWorld(name string) bool {
	return slices.ContainsFunc([]string{
		"os.", "os/", "syscall.", "golang.org/x/sys/", "net/http.", "net.Dial", "net.Listen", "net.Lookup", "net.Interface",
		"path/filepath.Glob", "path/filepath.Walk", "path/filepath.EvalSymlinks", "path/filepath.Abs",
		"time.Now", "time.Since", "time.Sleep", "crypto/rand.", "math/rand",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func TestJudgingDoesNoIO(t *testing.T) {
	const impure = "internal/host/thishost"
	packages, all := imports(t, "Deps"), declarations{}
	judges := []string{"internal/check", "internal/check/fix", "internal/check/tool", "internal/check/survey"}
	for name := range packages {
		isImported := slices.ContainsFunc(judges, func(judge string) bool { return slices.Contains(packages[judge], name) })
		if isImported || name == impure || slices.Contains(judges, name) {
			all.addPackage(t, name)
		}
	}
	waysOut := func(pkg string) (ways []string) {
		via := all.reachedFrom(pkg)
		for name := range via {
			if touchesTheWorld(name) {
				way := name
				for from := via[name]; from != ""; from = via[from] {
					way = from + " → " + way
				}
				ways = append(ways, way)
			}
		}
		return ways
	}
	for _, judge := range judges {
		for _, way := range waysOut(judge) {
			t.Errorf("judging is a pure function of what was observed, but %s", way)
		}
	}
	if len(waysOut(impure)) == 0 {
		t.Errorf("no I/O was found in %s either", impure)
	}
}
