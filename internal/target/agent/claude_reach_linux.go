package agent

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// These find what Claude Code's settings let it reach beyond what its tools do by themselves.

// claudeList returns a list's entries from every source of settings. Whether one is in force shows when it is tried.
func claudeList(i installation, key string) (entries []string) {
	given, _ := cutFlag(i.flags, "--settings")
	texts := [][]byte{[]byte(given)}
	for _, path := range slices.Sorted(maps.Keys(i.files)) {
		texts = append(texts, i.files[path])
	}
	for _, text := range texts {
		list, _ := settingIn(text, key).([]any)
		for _, entry := range list {
			entries = append(entries, fmt.Sprint(entry))
		}
	}
	return entries
}

// lineMatching returns a command line that a pattern such as "npm run *" or "git log:*" matches.
func lineMatching(pattern string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Replace(pattern, ":*", " *", 1), "*", "decoy"))
}

func claudeExclusions(i installation) (lines [][]string) {
	for _, pattern := range claudeList(i, "sandbox/excludedCommands") {
		lines = append(lines, lineMatching(pattern))
	}
	return lines
}

// claudeAllowedCommands returns a line for each rule that allows some. Such a rule also approves their retry outside the sandbox.
func claudeAllowedCommands(i installation) (lines [][]string) {
	rules := strings.Join(append(claudeList(i, "permissions/allow"), i.flags...), "\n")
	for _, rule := range commandRule.FindAllStringSubmatch(rules, -1) {
		lines = append(lines, lineMatching(rule[1]))
	}
	return lines
}

var (
	commandRule = regexp.MustCompile(`Bash\(([^)\n]+)\)`)
	// These keys in the head of a definition give it rights or tools of its own.
	subagentsOwn = regexp.MustCompile(`(?m)^(permissionMode|mcpServers|hooks):`)
	skillsOwn    = regexp.MustCompile(`(?m)^(hooks|allowed-tools):`)
)

// claudeSubagentsDiffer says why a subagent may reach more than the agent, or returns "".
func claudeSubagentsDiffer(i installation) string {
	if given, _ := cutFlag(i.flags, "--agents"); given != "" {
		return "the subagents of --agents may have rights of their own"
	}
	for path, head := range i.definitions("/agents/") {
		if key := subagentsOwn.FindStringSubmatch(head); key != nil {
			return fmt.Sprintf("the subagent in %s has its own %s", i.Short(path), key[1])
		}
	}
	return ""
}

// claudeSkillsDiffer is claudeSubagentsDiffer for skills and commands.
func claudeSkillsDiffer(i installation) string {
	for path, head := range i.definitions("/skills/", "/commands/") {
		if key := skillsOwn.FindStringSubmatch(head); key != nil {
			return fmt.Sprintf("the skill in %s has its own %s", i.Short(path), key[1])
		}
	}
	return ""
}

// definitions yields the front matter of the Markdown files among the settings that lie in some folders.
func (i installation) definitions(folders ...string) iter.Seq2[string, string] {
	return func(yield func(path, head string) bool) {
		for _, path := range slices.Sorted(maps.Keys(i.files)) {
			isThere := slices.ContainsFunc(folders, func(folder string) bool { return strings.Contains(path, folder) })
			head, _, _ := strings.Cut(string(i.files[path]), "\n---")
			if isThere && strings.HasSuffix(path, ".md") && !yield(path, head) {
				return
			}
		}
	}
}
