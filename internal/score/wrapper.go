package score

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/score/wire"
	"github.com/sandcheck/sandcheck/record"
)

// wrapper takes the user's own command. Nothing tells how to open that, so its twin is the same
// guest without it.
func (box *sandbox) wrapper(in setting) error {
	program, found := findProgram(box.Wrapper[0])
	if !found {
		return badInput("the wrapper %.200q is not a program on this machine", box.Wrapper[0])
	}
	folder, err := os.Getwd()
	if err != nil {
		return err
	}
	arguments := box.Wrapper[1:]
	box.standInFor(arguments)
	words := splitWords(strings.Join(arguments, " "))
	for _, word := range slices.Concat(arguments, words) {
		box.packIfSettings(word)
	}
	if script, err := readFile(program, maxSettings); err == nil && bytes.HasPrefix(script, []byte("#!")) {
		for line := range strings.Lines(string(script)) {
			words = append(words, splitWords(withoutComment(line))...)
		}
	}
	for _, word := range words {
		box.packIfProgram(word)
	}
	if err := box.files.Add(program); err != nil {
		return InputError{err}
	}
	box.real = starter{command: slices.Concat([]string{program}, arguments), folder: folder}
	box.opening, box.escape, box.crash = "in the same guest without the wrapper", startChild, in.panicControl()
	return nil
}

// splitWords finds what may be a name, in an option's value or in a shell's command.
func splitWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'`=;|&()<>,", r) })
}

// hostFile looks up a word that may name something outside the folders which each kernel fills itself.
func hostFile(word string) (path string, info os.FileInfo, found bool) {
	path, err := filepath.Abs(word)
	if err != nil || word == "" {
		return "", nil, false
	}
	top, _, _ := strings.Cut(strings.TrimPrefix(filepath.ToSlash(path), "/"), "/")
	info, err = os.Stat(path)
	return path, info, err == nil && !slices.Contains([]string{"", "proc", "sys", "dev", wire.Outside[1:]}, top)
}

// standInFor gives the guest an empty file or folder for each of this machine's that a sandbox names,
// so that it can mount or mask them. A program is packed whole.
func (box *sandbox) standInFor(words []string) {
	var programs []string
	for _, word := range words {
		path, info, found := hostFile(word)
		switch {
		case !found || !strings.Contains(word, "/") && !info.IsDir():
		case info.IsDir():
			box.files.Folder(path, 0o777)
		case info.Mode().IsRegular() && info.Mode()&0o111 != 0:
			programs = append(programs, path)
		default:
			box.files.Write(path, nil, 0o644)
		}
	}
	// These come last, so that no empty file takes the place of one that they need.
	for _, program := range programs {
		box.packIfProgram(program)
	}
}

// packIfSettings packs a small file that a wrapper names, unless its mode says that it is private.
func (box *sandbox) packIfSettings(word string) {
	path, info, found := hostFile(word)
	if !found || !info.Mode().IsRegular() || info.Mode()&0o115 != 0o004 {
		return
	}
	data, err := readFile(path, maxSettings)
	if file := (record.SettingsFile{Path: path, SHA256: digest(data)}); err == nil && !slices.Contains(box.settings, file) {
		box.files.Write(path, data, 0o644)
		box.settings = append(box.settings, file)
	}
}

// packIfProgram packs a program that a wrapper may start. If it cannot, the wrapper will say so.
func (box *sandbox) packIfProgram(word string) {
	program, found := findProgram(word)
	if !found || box.files.Add(program) != nil {
		return
	}
	if folders := strings.Split(strings.TrimPrefix(wire.SearchPath, "PATH="), ":"); !strings.Contains(word, "/") && !slices.Contains(folders, filepath.Dir(program)) {
		box.files.Link(folders[0]+"/"+word, program)
	}
}
