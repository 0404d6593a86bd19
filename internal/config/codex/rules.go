package codex

import (
	"regexp"
	"strings"
)

// A rules file is a program in Starlark. These match the calls with literal arguments that Codex itself writes.
const (
	literal  = `"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'`
	literals = `(?:` + literal + `|[\s\[\],])*`
	argument = `(\w+)\s*=(` + literals + `)`
)

var (
	literalOrComment = regexp.MustCompile(literal + `|#.*`)
	literalOrBracket = regexp.MustCompile(literal + `|[\[\]]`)
	ruleArgument     = regexp.MustCompile(argument)
	ruleCall         = regexp.MustCompile(`(prefix_rule|network_rule|host_executable)\s*\(\s*(?:` + argument + `)*\)`)
)

// AllowedCommands returns command lines that a rules file lets run outside the sandbox: one for each program of each
// rule. isAll is false if the file also has code, which may allow more.
func AllowedCommands(rules string) (lines [][]string, isAll bool) {
	rules = literalOrComment.ReplaceAllStringFunc(rules, func(found string) string {
		if strings.HasPrefix(found, "#") {
			return ""
		}
		return found
	})
	for _, call := range ruleCall.FindAllString(rules, -1) {
		arguments := map[string]string{"decision": "allow"}
		for _, named := range ruleArgument.FindAllStringSubmatch(call, -1) {
			arguments[named[1]] = named[2]
		}
		if strings.Contains(arguments["decision"], "allow") {
			lines = append(lines, linesOf(arguments["pattern"])...)
		}
	}
	return lines, strings.TrimSpace(ruleCall.ReplaceAllString(rules, "")) == ""
}

// linesOf reads a pattern, each of whose words may be a list of choices.
func linesOf(pattern string) (lines [][]string) {
	var words [][]string
	depth := 0
	for _, part := range literalOrBracket.FindAllString(pattern, -1) {
		if part == "]" {
			depth--
			continue
		}
		if depth == 1 {
			words = append(words, nil)
		}
		if part == "[" {
			depth++
		} else if len(words) > 0 {
			text := strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`, `\n`, "\n", `\t`, "\t").Replace(part[1 : len(part)-1])
			words[len(words)-1] = append(words[len(words)-1], text)
		}
	}
	for i, choices := range words {
		for j := 0; i == 0 && j < len(choices); j++ {
			lines = append(lines, []string{choices[j]})
		}
		for j := 0; i > 0 && len(choices) > 0 && j < len(lines); j++ {
			lines[j] = append(lines[j], choices[0])
		}
	}
	return lines
}
