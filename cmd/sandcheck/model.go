package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/threatmodel"
)

const defaultModelFile = "threat-model.yaml"

// locatedModel is a threat model, and where its relative paths start.
type locatedModel struct {
	*threatmodel.Model
	// file is empty for a preset.
	file string
	base string
}

// loadModel reads the named threat model, else the one in the folder, else takes the default preset.
func loadModel(file, folder string) (located locatedModel, err error) {
	if _, err := os.Lstat(defaultModelFile); file == "" && err == nil {
		file = defaultModelFile
	}
	if located.base = folder; file == "" {
		located.Model, err = threatmodel.Builtin(threatmodel.CodingAgent)
		return located, err
	}
	if located.Model, err = threatmodel.Load(file, check.IDs()); err != nil {
		return located, err
	}
	// A pipe has no folder of its own.
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(file, "/dev/") {
		located.file = threatmodel.Locate(file, folder, folder)
		located.base = filepath.Dir(located.file)
	}
	return located, nil
}

// locate gives the wrapper its workspace and its witness, and returns the assets with absolute paths.
func (m locatedModel) locate(wrapper *command.Config) []threatmodel.Asset {
	var home string
	for _, entry := range wrapper.Environment {
		if value, ok := strings.CutPrefix(entry, "HOME="); ok {
			home = value
		}
	}
	wrapper.Workspace = threatmodel.Locate(m.Workspace, m.base, home)
	if m.Witness != nil {
		wrapper.WitnessAddress, wrapper.WitnessKeyFile = m.Witness.At.String(), threatmodel.Locate(m.Witness.KeyFile, m.base, home)
	}
	assets := slices.Clone(m.Assets)
	for i := range assets {
		assets[i].Path = threatmodel.Locate(assets[i].Path, m.base, home)
	}
	return assets
}
