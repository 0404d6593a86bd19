package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/environ"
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
		// An empty folder there keeps a supervised workload from writing the next run's threat model.
		if entries, err := os.ReadDir(defaultModelFile); err != nil || len(entries) > 0 {
			file = defaultModelFile
		}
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
	home := environ.Get(wrapper.Environment, "HOME")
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

// recordedModel puts a record's threat model through the parser of files, as anyone may have written it.
func recordedModel(recorded threatmodel.Model) (*threatmodel.Model, error) {
	assumed := recorded.Assumed
	recorded.Assumed = nil
	data, err := json.MarshalIndent(recorded, "", " ")
	if err != nil {
		return nil, err
	}
	// JSON is YAML. Escaped, its text is safe from the tidying that a typed file gets.
	var escaped []byte
	for _, c := range string(data) {
		if c < unicode.MaxASCII {
			escaped = append(escaped, byte(c))
		} else {
			escaped = fmt.Appendf(escaped, `\U%08x`, c)
		}
	}
	model, err := threatmodel.Parse("", escaped, check.IDs())
	if bad, ok := errors.AsType[*threatmodel.Error](err); ok {
		return nil, errors.New("its threat model is not valid: " + bad.Message)
	} else if err != nil {
		return nil, err
	}
	model.Assumed = slices.DeleteFunc(threatmodel.Threats(), func(t threatmodel.Threat) bool {
		return !slices.Contains(assumed, t) && !slices.Contains(model.Assumed, t)
	})
	return model, nil
}
