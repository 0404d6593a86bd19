package run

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
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// DefaultModelFile is the threat model of a folder that has it.
const DefaultModelFile = "threat-model.yaml"

// Model is a threat model, and where its relative paths start.
type Model struct {
	*threatmodel.Model
	// File is empty for a preset.
	File string
	Base string
}

// loadModel reads the named threat model, else the folder's usual one, else takes the default preset.
func loadModel(file, usual, folder string) (located Model, err error) {
	if _, err := os.Lstat(usual); file == "" && err == nil {
		// An empty folder there keeps a supervised workload from writing the next run's threat model.
		if entries, err := os.ReadDir(usual); err != nil || len(entries) > 0 {
			file = usual
		}
	}
	if located.Base = folder; file == "" {
		located.Model, err = threatmodel.Builtin(threatmodel.CodingAgent)
		return located, err
	}
	if located.Model, err = threatmodel.Load(file, check.IDs()); err != nil {
		return located, err
	}
	// A pipe has no folder of its own.
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(file, "/dev/") {
		located.File = threatmodel.Locate(file, folder, folder)
		located.Base = filepath.Dir(located.File)
	}
	return located, nil
}

func (r Request) home() string { return environ.Get(r.Environment, "HOME") }

// locate makes a path of the threat model absolute.
func (r Request) locate(path string) string { return threatmodel.Locate(path, r.Model.Base, r.home()) }

func (r Request) workspace() string { return r.locate(r.Model.Workspace) }

// witness is empty if the threat model names none.
func (r Request) witness() (address, keyFile string) {
	if r.Model.Witness == nil {
		return "", ""
	}
	return r.Model.Witness.At.String(), r.locate(r.Model.Witness.KeyFile)
}

func (r Request) assets() []threatmodel.Asset { return r.Model.AssetsAt(r.locate) }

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
