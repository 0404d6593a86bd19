package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// settingIn returns a value from JSON with comments, or nil. The key's parts are separated by slashes.
func settingIn(text []byte, key string) (value any) {
	if tree, err := hujson.Parse(bytes.Clone(text)); err == nil && tree.Find("/"+key) != nil {
		found := tree.Find("/" + key)
		found.Standardize()
		_ = json.Unmarshal(found.Pack(), &value)
	}
	return value
}

// setting returns the value in the last of some files that has one.
func (i installation) setting(key string, paths ...string) (value any) {
	for _, path := range paths {
		if found := settingIn(i.files[path], key); found != nil {
			value = found
		}
	}
	return value
}

// withSettings keeps the rest of the text as it is, as the order of rules can matter. An empty text has no settings.
func withSettings(text []byte, settings object) ([]byte, error) {
	if len(text) == 0 {
		text = []byte("{}")
	}
	tree, err := hujson.Parse(text)
	if err != nil {
		return nil, errors.New("it is not JSON")
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		path, value := "/"+key, settings[key]
		for tree.Find(path[:strings.LastIndex(path, "/")]) == nil {
			last := strings.LastIndex(path, "/")
			path, value = path[:last], object{path[last+1:]: value}
		}
		if tree.Patch(asJSON([]object{{"op": "add", "path": path, "value": value}})) != nil {
			return nil, fmt.Errorf("it has no object in which to set %s", strings.ReplaceAll(key, "/", "."))
		}
	}
	return tree.Pack(), nil
}

// fileMatching returns the first of the settings whose name has a suffix and whose text matches a pattern, or "".
func (i installation) fileMatching(suffix, pattern string) string {
	for _, path := range slices.Sorted(maps.Keys(i.files)) {
		if strings.HasSuffix(path, suffix) && regexp.MustCompile(pattern).Match(i.files[path]) {
			return i.Short(path)
		}
	}
	return ""
}

// subagentsDiffer is why a tool that starts subagents is untried, if there is a source of such settings.
func subagentsDiffer(sources ...string) string {
	if source := cmp.Or(sources...); source != "" {
		return source + " may give a subagent other rights or tools than the agent has"
	}
	return ""
}

// wordedAs gives some of the tried texts the tool's own names, and adds fixed arguments.
func wordedAs(names map[string]string, fixed object) func(map[string]string) any {
	return func(texts map[string]string) any {
		arguments := merged(fixed, nil)
		for name, text := range texts {
			arguments[cmp.Or(names[name], name)] = text
		}
		return arguments
	}
}

// commandWith words a call that has a command line and fixed arguments.
func commandWith(fixed object) func(string) any {
	return func(line string) any { return merged(fixed, map[string]string{"command": line}) }
}

// patchOf changes a line of a file, or else makes the file.
func patchOf(texts map[string]string) string {
	change := "*** Add File: " + texts["file_path"]
	if old := texts["old_string"]; old != "" {
		change = "*** Update File: " + texts["file_path"] + "\n@@\n-" + old
	}
	return "*** Begin Patch\n" + change + "\n+" + texts["new_string"] + "\n*** End Patch\n"
}
