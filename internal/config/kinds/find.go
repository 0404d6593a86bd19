package kinds

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandcheck/sandcheck/internal/host/patherr"
)

// Input is a file to be read.
type Input struct {
	Path string
	// Found marks one that a search came across, and that may well be something else.
	Found bool
}

// Find returns the file that a path names, or the files below a folder in the order of their names.
// The errors are about the parts that could not be searched.
func Find(name string) (inputs []Input, errs []error) {
	if name == StandardInput {
		return []Input{{Path: name}}, nil
	}
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		return []Input{{Path: name}}, nil
	}
	// With the separator, a link to a folder is followed here, and nowhere below.
	_ = filepath.WalkDir(name+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			errs = append(errs, fmt.Errorf("search %s: %w", path, patherr.Cause(err)))
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") && path != name+string(filepath.Separator):
			return filepath.SkipDir
		case !entry.IsDir() && isWorthReading(path, entry):
			if path == StandardInput {
				path = "." + string(filepath.Separator) + path
			}
			inputs = append(inputs, Input{Path: path, Found: true})
		}
		return nil
	})
	return inputs, errs
}

// isWorthReading leaves out what could keep a read waiting: pipes, devices, and links to them or to
// the kernel's files, which have no size.
func isWorthReading(path string, entry fs.DirEntry) bool {
	const largestOther = 256 << 10
	info, err := os.Stat(path)
	if err != nil {
		// Open says what is wrong with it.
		return hasDataName(path)
	}
	if hasDataName(path) {
		return entry.Type().IsRegular() || info.Mode().IsRegular() && info.Size() > 0
	}
	return info.Mode().IsRegular() && info.Size() > 0 && info.Size() <= largestOther
}
