// Package shell quotes commands for people to read and paste.
package shell

import (
	"strings"
)

// Quote returns a word so that it can be pasted into a shell. syntax.Quote would also quote every --flag=value.
func Quote(word string) string {
	const bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%"
	if word != "" && strings.Trim(word, bare) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Join quotes a command.
func Join(command ...string) string {
	var line strings.Builder
	for _, word := range command {
		line.WriteString(" " + Quote(word))
	}
	return strings.TrimPrefix(line.String(), " ")
}
