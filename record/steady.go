package record

import (
	"regexp"
	"strings"
	"sync"
)

// steady replaces with "*" the parts of a path or an argument that are drawn anew for each run.
// Where it cannot tell, it keeps a name: a change that is none costs a look, and a hidden one costs more.
func steady(text string) string {
	patterns := randomNames()
	// Most paths have nothing random, and looking for a word is far quicker than matching.
	isTemporary := strings.Contains(text, "/tmp/") || strings.Contains(text, "/dev/shm/") || strings.Contains(text, "/run/user/")
	for _, name := range patterns.certain {
		if strings.Contains(text, name.word) && (name.word != "" || isTemporary) {
			text = name.pattern.ReplaceAllString(text, "${1}*${2}")
		}
	}
	if !isTemporary {
		return text
	}
	return patterns.temporary.ReplaceAllStringFunc(text, func(match string) string {
		parts := patterns.temporary.FindStringSubmatch(match)
		if patterns.chosen.MatchString(parts[2]) {
			return match
		}
		return parts[1] + "*" + parts[3]
	})
}

// steadyVolume replaces with "*" the name of an anonymous volume, and the random part of a copy's.
func steadyVolume(name string) string { return randomNames().volume.ReplaceAllString(name, "${1}*") }

type namePatterns struct {
	// Each of certain has a group for the text before the random part, and one for the text after it.
	certain []randomName
	// temporary matches a name from a template such as /tmp/bundle.XXXXXX, unless its end looks chosen.
	temporary, chosen *regexp.Regexp
	volume            *regexp.Regexp
}

type randomName struct {
	// word is in every match. It is empty for a name that only a temporary folder gives away.
	word    string
	pattern *regexp.Regexp
}

var randomNames = sync.OnceValue(func() namePatterns {
	const (
		temporaryFolder = `(?:^|[\s=:,'"])(?:/tmp|/var/tmp|/dev/shm|/run/user/\d+)/`
		end             = `([/\s:,'"]|$)`
	)
	patterns := namePatterns{
		temporary: regexp.MustCompile(`(` + temporaryFolder + `[\w.-]*[._-])([[:alnum:]]{6,32})((?:\.[a-z]{2,4})?` + end + `)`),
		chosen:    regexp.MustCompile(`^(?:[A-Z]?[a-z]*|[A-Z]*)\d*$`),
		volume:    regexp.MustCompile(`^[[:xdigit:]]{64}$|(sandcheck-)[[:xdigit:]]{8,}`),
	}
	for _, name := range [][2]string{
		{"/claude-empty-", `(/claude-empty-)[[:alnum:]]{6}` + end},         // srt
		{"/claude-", `(/claude-(?:http|socks)-)[[:xdigit:]]+(\.sock)`},     // srt
		{"/claude-settings-", `(/claude-settings-)[[:xdigit:]-]+(\.json)`}, // Claude Code
		{"/codex-arg0", `(/codex-arg0)[[:alnum:]]{6}` + end},               // codex
		{"sandcheck-", `(sandcheck-)[[:xdigit:]]{16,32}(\b)`},              // decoys and the probe
		{"/sandcheck-demo-", `(/sandcheck-demo-)\d+` + end},                // the demo's home
		{"/tmp.", `(/tmp\.)[[:alnum:]]{10}` + end},                         // mktemp
		{"/tmp", `(` + temporaryFolder + `tmp)[a-z0-9_]{8}` + end},         // Python
		{"/.tmp", `(` + temporaryFolder + `\.tmp)[[:alnum:]]{6}` + end},    // Rust
		{"", `(` + temporaryFolder + `[\w.-]*?)\d{9,10}` + end},            // Go
		{"containers/", `(containers/)[[:xdigit:]]{64}(/)`},                // an engine's files for one container
		{"/p", `^(/proc/|/dev/pts/)\d+(/|$)`},                              // pids and terminals
		{"[", `^((?:pipe|socket):\[)\d+(\])`},                              // inodes
		{":s0:", `^(\w+:\w+:\w+:s0:)c\d+,c\d+($)`},                         // one container's SELinux categories
	} {
		patterns.certain = append(patterns.certain, randomName{name[0], regexp.MustCompile(name[1])})
	}
	return patterns
})
