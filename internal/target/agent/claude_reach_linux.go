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

func claudeList(i installation, key string) []string {
	given, _ := cutFlag(i.flags, "--settings")
	return i.entriesOf(key, given)
}

// claudeRules returns what the rules that allow a tool have in their brackets.
func claudeRules(i installation, tools string) (contents []string) {
	rules := strings.Join(append(claudeList(i, "permissions/allow"), i.flagValues("--allowedTools")...), "\n") + strings.Join(i.flagValues("--allowed-tools"), "\n")
	for _, rule := range regexp.MustCompile(`(?:`+tools+`)\(([^)\n]+)\)`).FindAllStringSubmatch(rules, -1) {
		contents = append(contents, rule[1])
	}
	return contents
}

func claudeGrants(i installation) (paths, hosts []string) {
	paths = append(claudeList(i, "permissions/additionalDirectories"), i.flagValues("--add-dir")...)
	for _, pattern := range claudeRules(i, "Read|Edit|Write|Glob|Grep") {
		if paths = append(paths, pattern); strings.HasPrefix(pattern, "/") && !strings.HasPrefix(pattern, "//") {
			// In the user's own settings, one slash starts at their folder.
			paths = append(paths, i.folderIn("CLAUDE_CONFIG_DIR", ".claude")+pattern)
		}
	}
	for _, rule := range claudeRules(i, "WebFetch") {
		hosts = append(hosts, strings.TrimPrefix(rule, "domain:"))
	}
	return paths, append(hosts, claudeList(i, "sandbox/network/allowedDomains")...)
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
	for _, pattern := range claudeRules(i, "Bash") {
		lines = append(lines, lineMatching(pattern))
	}
	return lines
}

// These keys in the head of a definition give it rights or tools of its own.
var (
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
