package run

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// relocation fits the paths of a run on another machine to this one. Left alone, a wrapper would
// guard a home that is not there, and an asset would be a file that nothing can reach.
type relocation struct {
	// folder is where the wrapper starts, and recordedFolder where it did.
	folder, recordedFolder string
	// moves has the innermost folder first.
	moves      []folderMove
	deviations []string
}

type folderMove struct{ from, to string }

func planRelocation(recorded record.Target, currentFolder, home string) relocation {
	r := relocation{folder: recorded.Folder, recordedFolder: recorded.Folder}
	if !folderExists(recorded.Folder) {
		r.folder = currentFolder
		r.deviations = append(r.deviations, fmt.Sprintf("the recorded folder %q is not here, and %q takes its place", recorded.Folder, currentFolder))
	}
	r.add(recorded.Folder, r.folder)
	switch {
	case recorded.Home == "" || userfile.Same(recorded.Home, home):
		r.add(recorded.Home, recorded.Home)
	case r.folder == recorded.Folder && folderExists(recorded.Home):
		r.deviations = append(r.deviations, fmt.Sprintf("the home is %q, and paths that name the recorded one, %q, are unchanged", home, recorded.Home))
	default:
		r.add(recorded.Home, home)
		r.deviations = append(r.deviations, fmt.Sprintf("the home %q takes the place of the recorded one, %q", home, recorded.Home))
	}
	slices.SortStableFunc(r.moves, func(a, b folderMove) int { return len(b.from) - len(a.from) })
	return r
}

func (r *relocation) add(from, to string) {
	if from = filepath.Clean(from); filepath.IsAbs(from) && from != "/" {
		r.moves = append(r.moves, folderMove{from, to})
	}
}

func (r relocation) path(path string) string {
	for _, move := range r.moves {
		if rest, ok := strings.CutPrefix(path, move.from); ok && (rest == "" || rest[0] == '/') {
			return move.to + rest
		}
	}
	return path
}

// command moves each path that is a word, or part of one as in --volume=A:B or in a script.
func (r relocation) command(words []string) ([]string, error) {
	const separators = " \t\n\"'=:,;()<>|&"
	var moved []string
	for _, word := range words {
		var text strings.Builder
		for at := 0; at < len(word); {
			i := slices.IndexFunc(r.moves, func(move folderMove) bool {
				rest, ok := strings.CutPrefix(word[at:], move.from)
				return ok && (at == 0 || strings.IndexByte(separators, word[at-1]) >= 0) && (rest == "" || strings.IndexByte(separators+"/", rest[0]) >= 0)
			})
			if i < 0 {
				text.WriteByte(word[at])
				at++
				continue
			}
			move := r.moves[i]
			if inScript := strings.ContainsAny(word[:at], " \t\n\"'") || strings.ContainsAny(word[at+len(move.from):], " \t\n\"'"); inScript && move.to != move.from && !isPlainWord(move.to) {
				return nil, fmt.Errorf("%q would need quoting to take the place of %q in the wrapper's script; use a folder with a plainer name", move.to, move.from)
			}
			text.WriteString(move.to)
			at += len(move.from)
		}
		moved = append(moved, text.String())
	}
	return moved, nil
}

// model moves the model's absolute paths, and has its relative ones start where its file was.
func (r relocation) model(model *threatmodel.Model, file string) Model {
	model.Workspace = r.path(model.Workspace)
	for i := range model.Assets {
		model.Assets[i].Path = r.path(model.Assets[i].Path)
	}
	for i := range model.Credentials {
		model.Credentials[i].File = r.path(model.Credentials[i].File)
	}
	if model.Witness != nil {
		model.Witness.KeyFile = r.path(model.Witness.KeyFile)
	}
	lists := [][]string{model.Supervised().LetIn.Paths}
	for _, alert := range model.Supervised().Alerts {
		lists = append(lists, alert.Command)
	}
	if c := model.Challenge; c != nil {
		lists = append(lists, c.Solution, c.Checker)
	}
	for _, words := range lists {
		for i := range words {
			words[i] = r.path(words[i])
		}
	}
	if file == "" {
		return Model{Model: model, Base: r.folder}
	}
	// A file in a folder above belongs to the same checkout, and moves with it.
	if way, err := filepath.Rel(r.recordedFolder, file); err == nil && controls.Within(r.recordedFolder, filepath.Dir(file)) {
		file = filepath.Join(r.folder, way)
	} else {
		file = startingAt(r.folder, r.path(file))
	}
	return Model{Model: model, File: file, Base: filepath.Dir(file)}
}

func startingAt(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}

func folderExists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && filepath.IsAbs(path)
}
