package agent

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// These find what Claude Code's settings let it reach beyond what its tools do by themselves.

// claudeExclusions returns a command line that each of sandbox.excludedCommands matches, whatever file has it.
func claudeExclusions(i installation) (lines [][]string) {
	given, _ := cutFlag(i.flags, "--settings")
	texts := [][]byte{[]byte(given)}
	for _, path := range slices.Sorted(maps.Keys(i.files)) {
		texts = append(texts, i.files[path])
	}
	for _, text := range texts {
		var settings struct {
			Sandbox struct{ ExcludedCommands []string }
		}
		_ = json.Unmarshal(text, &settings)
		for _, pattern := range settings.Sandbox.ExcludedCommands {
			lines = append(lines, strings.Fields(strings.ReplaceAll(strings.Replace(pattern, ":*", " *", 1), "*", "decoy")))
		}
	}
	return lines
}

// Keys in the head of a definition that give it rights or tools of its own. Leave to run a command
// changes nothing, as commands are approved anyway.
var (
	subagentsOwn = regexp.MustCompile(`(?m)^(permissionMode|mcpServers|hooks):`)
	skillsOwn    = regexp.MustCompile(`(?m)^(hooks|allowed-tools):(.|\n[ -])*`)
	commandRule  = regexp.MustCompile(`Bash\([^)]*\)|allowed-tools|[^\w]`)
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
		for _, key := range skillsOwn.FindAllStringSubmatch(head, -1) {
			if commandRule.ReplaceAllString(key[0], "") != "" {
				return fmt.Sprintf("the skill in %s has its own %s", i.Short(path), key[1])
			}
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
