package kinds

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandcheck/sandcheck/internal/manifest"
)

const (
	// MaxSize bounds a file, in bytes.
	MaxSize = 8 << 20
	// StandardInput is the path that stands for it.
	StandardInput = "-"
)

// Surroundings are what a file's tool would know beside the file.
type Surroundings struct {
	// Current and Home are absolute paths of this system.
	Current, Home string
	Variable      func(name string) (value string, set bool)
	Input         io.Reader
}

// File is a configuration file that was read and identified.
type File struct {
	manifest.Source
	Kind Kind
	// SHA256 is that of the bytes as they were saved.
	SHA256 string
}

// Open reads and identifies a file. Its Workspace is the one that its own tool would take.
func (s Surroundings) Open(input Input) (File, error) {
	file := File{Source: manifest.Source{
		Path: filepath.ToSlash(input.Path), Folder: manifest.HostPath(s.Current), Home: manifest.HostPath(s.Home), Variable: s.Variable,
	}}
	data, isPlain, err := s.read(input.Path)
	if isPlain {
		file.Folder = manifest.HostPath(filepath.Dir(s.Locate(input.Path)))
	}
	if err == nil {
		file.Text, err = decode(data)
	}
	if err == nil && len(data) > MaxSize {
		err = fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)
	}
	if err != nil {
		if err = file.Errorf(0, "%w", withoutPath(err)); isSuspect(file.Source) || errors.Is(err, fs.ErrPermission) && hasDataName(file.Path) {
			return File{}, err
		}
		return File{}, ForeignError{err}
	}
	// Most files of a project are programs and prose, which are not worth parsing.
	if input.Found && !hasDataName(file.Path) && !hasMarks(file.Text) {
		return File{}, ForeignError{file.Errorf(0, "this is no configuration file")}
	}
	if file.Kind, err = Identify(file.Source); err != nil {
		return File{}, err
	}
	file.Workspace, file.SHA256 = file.Kind.workspace(file.Source, manifest.HostPath(s.Current)), fmt.Sprintf("%x", sha256.Sum256(data))
	return file, nil
}

// HasKey reports whether a file has a key at its top.
func (s Surroundings) HasKey(name, key string) bool {
	data, _, _ := s.read(name)
	text, _ := decode(data)
	top, _ := Outline(manifest.Source{Path: name, Text: text})
	return top.Has(key)
}

func decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return text, err
}

// Locate returns the absolute path of an input.
func (s Surroundings) Locate(name string) string {
	if name == StandardInput || filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(s.Current, name)
}

// read returns one byte more than the limit at most. A file that is not plain, such as a pipe, has
// no folder of its own.
func (s Surroundings) read(name string) (data []byte, isPlain bool, err error) {
	stream := s.Input
	if name != StandardInput {
		file, err := os.Open(name)
		if err != nil {
			return nil, true, err
		}
		defer func() { _ = file.Close() }()
		info, err := file.Stat()
		stream, isPlain = file, err == nil && info.Mode().IsRegular() && name != "/dev/stdin"
	}
	data, err = io.ReadAll(io.LimitReader(stream, MaxSize+1))
	return data, isPlain, err
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
