// Package manifest holds what the readers of configuration files have in common. Each reader is a
// package below it, which turns one kind of file into controls. None runs or fetches anything.
package manifest

import (
	"fmt"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// Source is one file, and the surroundings in which its tool would read it.
type Source struct {
	// Path is as the user named it, and "-" for standard input.
	Path string
	// Text is UTF-8 with no byte-order mark, and within the limits of size and nesting.
	Text []byte
	// Folder holds the file, or is the current one for standard input. It, Home and Workspace are
	// absolute host paths in the form that HostPath gives.
	Folder, Home, Workspace string
	// Variable looks up the environment.
	Variable func(name string) (value string, set bool)
}

// At returns the origin of a fact on a line of the file.
func (s Source) At(line int) controls.Origin {
	return controls.Origin{Seen: controls.InFile, Whose: controls.OfWorkload, File: s.Path, Line: line}
}

// Errorf returns an error about a line of the file, or about all of it for line 0.
func (s Source) Errorf(line int, format string, args ...any) error {
	if line == 0 {
		return fmt.Errorf("%s: %w", s.Path, fmt.Errorf(format, args...))
	}
	return fmt.Errorf("%s:%d: %w", s.Path, line, fmt.Errorf(format, args...))
}

// Sandbox is one sandbox that a file describes.
type Sandbox struct {
	// Name tells it from the others of its file: a service or a container. It may be empty.
	Name string
	// Aliases are shorter names by which a user may choose it, the plainest first.
	Aliases []string
	Dialect record.Dialect
	// Controls leave out what the file cannot tell, and have a Gap for it.
	Controls *controls.Controls
	// Digest is the image's, if the file has it.
	Digest string
	// Assumptions are the defaults that were taken for what lies outside the file.
	Assumptions []string
	// Secrets are values of the file that must not reach a record.
	Secrets []string
}
