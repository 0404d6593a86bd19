package tamper

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
)

// setting is what a program inherits.
type setting struct {
	// folder is empty where it is not known.
	folder    string
	variables map[string]string
	input     input
}

// input is what comes on a program's standard input: a file, or text of the script's own.
type input struct {
	file, text string
	// fromWorkload is set for a pipe, and the command's own input. The workload may have a say in either.
	fromWorkload bool
}

// locate makes a word absolute, and leaves ".." for the kernel's way of walking. It returns "" for
// a path that is not known.
func (s setting) locate(word string) string {
	switch {
	case !isKnown(word):
		return ""
	case path.IsAbs(word):
		return word
	case s.folder == "" || word == "" || word == ".":
		return s.folder
	}
	return s.folder + "/" + strings.TrimPrefix(word, "./")
}

func (s setting) clone() setting {
	s.variables = maps.Clone(s.variables)
	return s
}

// restore gives some variables their earlier values.
func (s setting) restore(earlier setting, names []string) {
	for _, name := range names {
		if value, set := earlier.variables[name]; set {
			s.variables[name] = value
		} else {
			delete(s.variables, name)
		}
	}
}

const (
	// maxDepth bounds commands within commands, and maxFollowed all of them.
	maxDepth    = 24
	maxFollowed = 5000
	// maxWork bounds the bytes that are parsed and expanded, and the variables that are copied.
	maxWork = 32 << 20

	tooIntricate = "it has a script that is too intricate to follow its commands"
)

func (a *analysis) spend(work int) bool {
	if a.work += work; a.work > maxWork {
		a.giveUp(tooIntricate)
	}
	return a.work <= maxWork
}

// mayFollow counts one more command or text against the bounds. One that is repeated is only work.
func (a *analysis) mayFollow(words ...string) bool {
	const commandWork = 500
	if a.isFirstCall(words) {
		a.followed++
	}
	if a.followed > maxFollowed || a.depth > maxDepth {
		a.giveUp("it starts too many commands to follow")
		return false
	}
	return a.spend(commandWork)
}

func (a *analysis) giveUp(why string) {
	if a.report(why, "have a say in one of them"); a.inputs != nil {
		a.inputs.Unfollowed = why
	}
}

func (a *analysis) command(words []string, s setting) {
	if len(words) == 0 || !a.mayFollow(words...) {
		return
	}
	a.depth++
	defer func() { a.depth-- }()
	a.inputs.name(words, s)
	a.searchPaths(s, "LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT")
	file := a.program(words[0], s)
	if line, ok := strings.CutPrefix(firstLine(file), "#!"); ok {
		a.command(slices.Concat(strings.Fields(line), []string{file}, words[1:]), s)
	} else if file != "" && !strings.HasPrefix(line, "\x7fELF") {
		// A shell takes a program without "#!" for a script of its own.
		a.shellScript(file, words[1:], s)
	}
	name := family(words[0])
	switch {
	case isWrapper(name):
		rest, inner := unwrap(words, s)
		a.command(rest, inner)
	case loadsProject(name):
		if at := slices.Index(words, "-C"); at > 0 && at+1 < len(words) {
			s.folder = s.locate(words[at+1])
		}
		a.depends(name+" takes code or settings from its current folder", s.folder)
		runsOperand := isAmong(name, "uv poetry pipenv npx bun deno")
		for _, word := range words[1:] {
			if file := s.locate(word); isRegular(file) && runsOperand {
				a.depends(scriptRole, file)
			} else if isRegular(file) {
				a.depends(name+" takes code or settings from", file)
			}
		}
	default:
		a.interpreter(words, s)
	}
}

// program returns the file that a word starts, if it is known and safe.
func (a *analysis) program(word string, s setting) string {
	if strings.Contains(word, "/") {
		if file := s.locate(word); !a.depends(programRole, file) {
			return file
		}
		return ""
	}
	folders, set := s.variables["PATH"]
	if !set {
		folders = "/usr/local/bin:/usr/bin:/bin"
	}
	for folder := range strings.SplitSeq(folders, ":") {
		file := s.locate(path.Join(folder, word))
		if a.depends(programRole+" "+word+", which PATH looks for at", file) {
			return ""
		}
		if userfile.IsProgram(file) {
			return file
		}
	}
	return ""
}

// searchPaths looks at variables that list code or its folders. An empty entry is the current folder.
func (a *analysis) searchPaths(s setting, names ...string) {
	for _, name := range names {
		if s.variables[name] == "" {
			continue
		}
		for entry := range strings.SplitSeq(s.variables[name], ":") {
			// The loader looks for a bare name among its libraries.
			if isLibrary := name == "LD_PRELOAD" || name == "LD_AUDIT"; !isLibrary || strings.Contains(entry, "/") {
				a.depends(name+" loads code from", s.locate(entry))
			}
		}
	}
}

// family is a program's name without its version: "python" for /usr/bin/python3.12.
func family(program string) string { return strings.TrimRight(path.Base(program), "0123456789.") }

func isAmong(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

// loadsProject knows the programs whose job is to run what they find in their current folder.
func loadsProject(name string) bool {
	return isAmong(name, `make gmake just task rake ninja cmake ctest bazel pytest py.test unittest tox nox uv poetry pipenv
		npm npx yarn pnpm bun deno jest vitest mocha cargo go mvn gradle dotnet bundle rspec phpunit composer git`)
}

func isWrapper(name string) bool {
	return isAmong(name, "env timeout nice ionice nohup setsid stdbuf time sudo doas xargs busybox flock")
}

// unwrap returns the command that a wrapper starts, and in what setting.
func unwrap(words []string, s setting) ([]string, setting) {
	name, rest := family(words[0]), words[1:]
	s = s.clone()
	valued := map[string]string{
		"env": "-u --unset -C --chdir", "timeout": "-s --signal -k --kill-after", "nice": "-n", "ionice": "-c -n", "stdbuf": "-i -o -e",
		"time": "-f -o", "sudo": "-u -g -D --chdir", "doas": "-u", "xargs": "-a -d -I -L -n -P", "flock": "-w -E",
	}[name]
	for operand := name == "timeout" || name == "flock"; len(rest) > 0; rest = rest[1:] {
		word := rest[0]
		option, value, joined := strings.Cut(word, "=")
		if !joined && isAmong(word, valued) && len(rest) > 1 {
			value, rest = rest[1], rest[1:]
		}
		switch {
		case name == "env" && (strings.HasPrefix(word, "-S") || option == "--split-string"):
			if strings.HasPrefix(word, "-S") {
				value = word[2:]
			}
			rest = slices.Concat(rest[:1], strings.Fields(value), rest[1:])
		case name == "env" && isAmong(word, "-i - --ignore-environment"):
			clear(s.variables)
		case name == "env" && isAmong(option, "-u --unset"):
			delete(s.variables, value)
		case isAmong(option, "-C -D --chdir"):
			s.folder = s.locate(value)
		case strings.HasPrefix(word, "-"):
		case joined && syntax.ValidName(option):
			s.variables[option] = value
		case operand:
			operand = false
		default:
			return rest, s
		}
	}
	return nil, s
}

// maxScript bounds what is read of a script.
const maxScript = 1 << 20

func firstLine(name string) string {
	line, _, _ := strings.Cut(userfile.Head(name, 256), "\n")
	return line
}
