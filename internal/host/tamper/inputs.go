package tamper

import (
	"os"
	"path"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/userfile"
)

// Inputs are the paths on which a command depends, whoever can change them.
type Inputs struct {
	// Code are the programs and scripts that it runs. A script that it would source may be absent.
	Code []string
	// Loaded are the files and folders from which an interpreter or a build tool takes code or settings.
	Loaded []string
	// Named are its commands' other words, taken as paths, each once. Most name nothing.
	Named []survey.NamedPath
	// Unfollowed says which limit left these incomplete, if any.
	Unfollowed string

	named map[survey.NamedPath]bool
}

// InputsOf follows a command as Check does, and lists what it meets.
func InputsOf(command Command, host *survey.Host) Inputs {
	a := newAnalysis(&Reach{host: host})
	a.inputs = &Inputs{named: map[survey.NamedPath]bool{}}
	a.run(command)
	return *a.inputs
}

func (in *Inputs) add(role, name string) {
	_, err := os.Stat(name)
	switch {
	case role == scriptRole:
		in.Code = append(in.Code, name)
	case strings.HasPrefix(role, programRole):
		if userfile.IsProgram(name) {
			in.Code = append(in.Code, name)
		}
	case err == nil && !strings.HasPrefix(role, "git "):
		// What git obeys is known apart, file by file.
		in.Loaded = append(in.Loaded, name)
	}
}

// name notes the arguments of a command. Where the start of one is computed, its end may still name a file.
// On nil it does nothing.
func (in *Inputs) name(words []string, s setting) {
	for i := 1; in != nil && i < len(words); i++ {
		word := words[i]
		if _, value, joined := strings.Cut(word, "="); joined {
			word = value
		}
		if at := strings.LastIndex(word, unknown); at >= 0 {
			word = strings.TrimPrefix(word[at+len(unknown):], "/")
		}
		if word == "" || strings.HasPrefix(word, "-") {
			continue
		}
		flag := words[i-1]
		mounted := strings.HasPrefix(flag, "-") && strings.Contains(flag, "bind")
		if named := (survey.NamedPath{Path: path.Clean(s.locate(word)), Mounted: mounted}); !in.named[named] {
			in.Named, in.named[named] = append(in.Named, named), true
		}
	}
}
