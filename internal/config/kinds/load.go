package kinds

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandcheck/sandcheck/internal/config/kubernetes"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/host/patherr"
)

const (
	// MaxSize bounds a file, in bytes. Kubernetes has a limit of its own.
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
	isKubernetes := len(data) > MaxSize && kubernetes.Announces(file.Source)
	if limit := sizeLimit(isKubernetes); err == nil && len(data) > limit {
		err = fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	if err != nil {
		if err = file.Errorf(0, "%w", patherr.Cause(err)); isKubernetes || isSuspect(file.Source) || errors.Is(err, fs.ErrPermission) && hasDataName(file.Path) {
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
	if input.Found && !hasDataName(file.Path) && file.Kind.IsKubernetes() {
		return File{}, ForeignError{file.Errorf(0, "this only quotes a manifest")}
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

func sizeLimit(isKubernetes bool) int {
	if isKubernetes {
		return kubernetes.MaxSize
	}
	return MaxSize
}

func decode(data []byte) ([]byte, error) {
	// A large file is worth not copying.
	if utf8.Valid(data) {
		return bytes.TrimPrefix(data, []byte("\ufeff")), nil
	}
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
	stream, size := s.Input, int64(0)
	if name != StandardInput {
		file, err := os.Open(name)
		if err != nil {
			return nil, true, err
		}
		defer func() { _ = file.Close() }()
		info, err := file.Stat()
		stream, isPlain = file, err == nil && info.Mode().IsRegular() && name != "/dev/stdin"
		if isPlain {
			size = info.Size()
		}
	}
	if data, err = io.ReadAll(io.LimitReader(stream, MaxSize+1)); err != nil || len(data) <= MaxSize {
		return data, isPlain, err
	}
	if start, _ := decode(data); !kubernetes.Announces(manifest.Source{Text: start}) {
		return data, isPlain, nil
	}
	whole := bytes.NewBuffer(append(make([]byte, 0, min(size, kubernetes.MaxSize)+bytes.MinRead+1), data...))
	_, err = whole.ReadFrom(io.LimitReader(stream, kubernetes.MaxSize-MaxSize))
	return whole.Bytes(), isPlain, err
}
