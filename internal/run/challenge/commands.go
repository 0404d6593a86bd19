package challenge

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/tamper"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// prepare fits both commands to a trial, in which the workspace may be a copy at another path.
func (v *validation) prepare() error {
	v.checker = slices.Clone(v.Model.Challenge.Checker)
	for i, word := range v.checker {
		v.checker[i] = v.forTrial(v.locate(word, i == 0))
	}
	words := slices.Clone(v.Model.Challenge.Solution)
	v.solution = probe.Command{Arguments: words, Timeout: v.timeout()}
	code := tamper.Code(words)
	for i, word := range words {
		// Only the solution's own code is carried in: any other file must be within the agent's reach too.
		if i != code && !strings.HasPrefix(word, "~/") {
			words[i] = v.forTrial(word)
			continue
		}
		file := v.locate(word, i == 0)
		words[i] = v.forTrial(file)
		if i != code || !v.isCarried(file) {
			continue
		}
		if size := v.host.Look(file).Size; size > probe.MaxCarried {
			return fmt.Errorf("carry the solution into the sandbox: %s is larger than %d MiB", file, probe.MaxCarried>>20)
		}
		content, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("carry the solution into the sandbox: %w", err)
		}
		v.solution.Files = []probe.CarriedFile{{Name: file, Content: content}}
	}
	return nil
}

// locate gives the full path for a word that starts with "~/" or names a file beside the threat model.
func (v *validation) locate(word string, isProgram bool) string {
	file := threatmodel.Locate(word, v.Folder, v.host.Home)
	info, err := os.Stat(file)
	beside := err == nil && info.Mode().IsRegular() && (!isProgram || info.Mode()&0o111 != 0 || strings.Contains(word, "/"))
	if beside || strings.HasPrefix(word, "~/") {
		return file
	}
	return word
}

// forTrial makes a path in the workspace relative to it.
func (v *validation) forTrial(word string) string {
	for _, workspace := range []string{v.Workspace, v.host.Workspace} {
		if controls.Within(word, workspace) && workspace != "/" {
			return "." + strings.TrimPrefix(word, workspace)
		}
	}
	return word
}

// isCarried leaves out the host's own programs, as the sandbox's must do.
func (v *validation) isCarried(file string) bool {
	beside := v.Folder != "/" && controls.Within(file, v.Folder)
	return v.forTrial(file) == file && v.host.Look(file).Type == controls.RegularFile && (beside || !isSystem(file))
}

// codeOf returns the host's path of a prepared command's script or program, or "" if PATH decides.
func (v *validation) codeOf(words []string) string {
	switch at := tamper.Code(words); {
	case at < 0:
		return ""
	case filepath.IsAbs(words[at]):
		return words[at]
	case at > 0 && v.host.Look(filepath.Join(v.host.Workspace, words[at])).Exists(), strings.Contains(words[at], "/"):
		return filepath.Join(v.host.Workspace, words[at])
	}
	return ""
}
