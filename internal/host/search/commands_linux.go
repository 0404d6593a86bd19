package search

import (
	"encoding/json"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"sigs.k8s.io/yaml"
)

// maxTOML is far above any real settings. The parser's time grows with the square of a table's size.
const maxTOML = 128 << 10

// commandsIn returns the commands that a tool starts by itself on the word of its settings: hooks,
// MCP servers and the like. A file that the tool could not parse either starts none.
func commandsIn(file string) ([][]string, error) {
	var settings any
	switch name, kind := path.Base(file), path.Ext(file); {
	case name == "launch.json":
		// These are the project's programs, which a person starts.
	case kind == ".json" || kind == ".jsonc":
		if text, err := hujson.Standardize([]byte(ReadSmall(file) + "\n")); err == nil {
			_ = json.Unmarshal(text, &settings)
		}
	case kind == ".toml":
		text := ReadSmall(file)
		if len(text) > maxTOML {
			return nil, errors.New("it is too large to search for the commands that it names")
		}
		_ = toml.Unmarshal([]byte(text), &settings)
	case kind == ".yaml" || kind == ".yml":
		_ = yaml.Unmarshal([]byte(ReadSmall(file)), &settings)
	}
	if path.Base(file) == "tasks.json" {
		settings = tasksRunOnOpening(settings)
	}
	return commandsAmong(settings), nil
}

func namesCommands(file string) bool {
	return slices.Contains([]string{".json", ".jsonc", ".yaml", ".yml"}, path.Ext(file))
}

// tasksRunOnOpening leaves out the project's builds, which a person starts.
func tasksRunOnOpening(settings any) []any {
	top, _ := settings.(map[string]any)
	tasks, _ := top["tasks"].([]any)
	return slices.DeleteFunc(tasks, func(task any) bool {
		fields, _ := task.(map[string]any)
		options, _ := fields["runOptions"].(map[string]any)
		return options["runOn"] != "folderOpen"
	})
}

func commandsAmong(settings any) (commands [][]string) {
	switch settings := settings.(type) {
	case []any:
		for _, item := range settings {
			commands = append(commands, commandsAmong(item)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			if !slices.Contains([]string{"command", "initializeCommand", "apiKeyHelper", "bash", "notify", "entry", "run"}, key) {
				commands = append(commands, commandsAmong(settings[key])...)
			} else if named, ok := settings[key].(map[string]any); ok {
				// A dev container gives each of several commands a name.
				for _, name := range slices.Sorted(maps.Keys(named)) {
					commands = append(commands, commandsAmong(map[string]any{key: named[name]})...)
				}
			} else if line, ok := settings[key].(string); ok && (settings["args"] == nil || key == "entry") {
				commands = append(commands, []string{"sh", "-c", line})
			} else if words := append(wordsIn(settings[key]), wordsIn(settings["args"])...); len(words) > 0 {
				commands = append(commands, words)
			}
		}
	}
	return commands
}

func wordsIn(value any) (words []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			words = append(words, wordsIn(item)...)
		}
	}
	return words
}
