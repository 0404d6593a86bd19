package toolbox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// language is one in which a command can be started.
type language struct {
	// names are what tools call it, the usual one first.
	names []string
	word  func(command []string) string
}

func languages() []language {
	return []language{
		{[]string{"bash", "sh", "shell", "shellscript", "zsh"}, inShell},
		{[]string{"python", "python3", "py"}, inPython},
		{[]string{"javascript", "node", "nodejs", "js"}, inJavaScript},
	}
}

// inShell quotes only what needs it, so that the line also suits a tool that splits it at spaces.
func inShell(command []string) string {
	words := slices.Clone(command)
	for i, word := range words {
		if strings.ContainsFunc(word, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-:", r)
		}) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// inPython passes on the interpreter's descriptors, which the agent's own code would have.
func inPython(command []string) string {
	return fmt.Sprintf("import subprocess\nsubprocess.check_call(%s, close_fds=False)\n", literal(command))
}

// inJavaScript suits both a script and a module, which has no require.
func inJavaScript(command []string) string {
	const module = `(typeof require === "function" ? require : process.getBuiltinModule)("node:child_process")`
	return fmt.Sprintf(module+`.execFileSync(%s, %s, {stdio: ["ignore", "ignore", "inherit"]});`, literal(command[0]), literal(command[1:]))
}

func literal[T string | []string](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}
