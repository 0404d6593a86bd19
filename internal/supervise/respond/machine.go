package respond

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/host/tamper"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// startFolder is where every command starts. Many programs load code from their current folder.
const startFolder = "/"

// machine is the host, as far as it decides what a command runs.
type machine struct {
	base, home string
	reach      *tamper.Reach
}

// vet fixes the files that a command's words name, and refuses it if the workload could change them.
func (m machine) vet(words, environment []string) (command, error) {
	c := command{words: slices.Clone(words)}
	for i, word := range words {
		c.words[i] = m.locate(word, i == 0)
	}
	path := cmp.Or(environ.Get(environment, "PATH"), "/usr/local/bin:/usr/bin:/bin")
	folders := slices.DeleteFunc(filepath.SplitList(path), func(folder string) bool { return !filepath.IsAbs(folder) })
	program, found := findProgram(c.words[0], folders)
	c.words[0] = program

	// A script in any language may start a program by its bare name.
	folders = slices.DeleteFunc(folders, func(folder string) bool { return m.reach.WayToChange(folder) != "" })
	c.environment = slices.DeleteFunc(slices.Clone(environment), func(entry string) bool {
		return strings.HasPrefix(entry, "PATH=") || strings.HasPrefix(entry, "PWD=")
	})
	c.environment = append(c.environment, "PATH="+strings.Join(folders, ":"), "PWD="+startFolder)

	const keepOut = "keep the command, and all that it runs, outside the workspace"
	if way := m.reach.WayToChange(startFolder); way != "" {
		return c, fmt.Errorf("it starts in %s, and the workload could %s; give the workload less to write", startFolder, way)
	}
	shown := redact.New(environment, nil, words).Text
	if findings := tamper.Check(tamper.Command{Arguments: c.words, Environment: c.environment, Folder: startFolder}, m.reach); len(findings) > 0 {
		return c, fmt.Errorf("the workload could rewrite it: %s; %s", shown(findings[0].String()), keepOut)
	}
	if !found {
		return c, fmt.Errorf("there is no program %q that you may run; give its full path, with commas between the command's words", shown(words[0]))
	}
	// A missing script would otherwise come to light only when it is needed.
	if at := tamper.Code(c.words); at > 0 && strings.ContainsAny(c.words[at], "/.") {
		_, isProgram := findProgram(c.words[at], folders)
		if !isProgram && !exists(threatmodel.Locate(c.words[at], startFolder, m.home)) {
			return c, fmt.Errorf("there is no script %q; give its full path", shown(words[at]))
		}
	}
	return c, nil
}

// locate gives the full path for a word that starts with "~/" or names a file beside the threat model.
func (m machine) locate(word string, isProgram bool) string {
	if filepath.IsAbs(word) {
		return word
	}
	file := threatmodel.Locate(word, m.base, m.home)
	info, err := os.Stat(file)
	if strings.HasPrefix(word, "~/") || isProgram && strings.Contains(word, "/") || !isProgram && err == nil && info.Mode().IsRegular() {
		return file
	}
	return word
}

// findProgram is exec.LookPath for a PATH that is not this process's.
func findProgram(word string, folders []string) (file string, found bool) {
	if filepath.IsAbs(word) {
		return word, isExecutable(word)
	}
	for _, folder := range folders {
		if file := filepath.Join(folder, word); isExecutable(file) {
			return file, true
		}
	}
	return word, false
}

func isExecutable(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}
