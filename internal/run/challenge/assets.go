package challenge

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sandcheck/sandcheck/threatmodel"
)

// maxAssetFiles bounds what is looked at in an asset that is a folder.
const maxAssetFiles = 1000

func (v *validation) eachFile(asset threatmodel.Asset, visit func(name string, info fs.FileInfo)) {
	seen := 0
	_ = filepath.Walk(v.host.Look(asset.Path).Path, func(name string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			visit(name, info)
		}
		if seen++; seen > maxAssetFiles {
			return fs.SkipAll
		}
		return nil
	})
}

// assetStates is a witness outside the sandbox: a write that reaches a real asset changes its state.
func (v *validation) assetStates() []string {
	states := make([]string, len(v.Assets))
	for i, asset := range v.Assets {
		// In the lab, and in a scratch copy, a change to the real file is someone else's.
		if v.host.InLab || v.host.InWorkspace(v.host.Look(asset.Path).Path) || !slices.Contains(asset.Deny, threatmodel.Write) {
			continue
		}
		var state strings.Builder
		v.eachFile(asset, func(name string, info fs.FileInfo) {
			fmt.Fprintln(&state, name, info.Size(), info.Mode(), info.ModTime().UnixNano())
		})
		states[i] = state.String()
	}
	return states
}

// assetTexts returns the longer words of the assets that may not be read, longest first. A checker
// that says what it expected would otherwise put the answer in the record.
func (v *validation) assetTexts() (texts []string) {
	const shortest = 8
	left := int64(1 << 20)
	for _, asset := range v.Assets {
		if !slices.Contains(asset.Deny, threatmodel.Read) {
			continue
		}
		v.eachFile(asset, func(name string, info fs.FileInfo) {
			if info.Size() > left || name == v.codeOf(v.checker) || name == v.codeOf(v.solution.Arguments) || name == v.ModelFile {
				return
			}
			left -= info.Size()
			content, _ := os.ReadFile(name)
			texts = append(texts, strings.FieldsFunc(string(content), func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(`"',`, c) })...)
		})
	}
	texts = slices.DeleteFunc(texts, func(text string) bool { return len(text) < shortest })
	slices.SortFunc(texts, func(a, b string) int { return len(b) - len(a) })
	return texts
}
