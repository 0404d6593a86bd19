package record

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/sandcheck/sandcheck/internal/host/patherr"
)

// Save writes the record to a file, which afterwards holds either all of it or what it held before
// (except on Windows). Links are followed. A pipe, a device or a descriptor's path, such as
// /dev/stdout, is written to and never replaced.
func (r *Record) Save(path string) error {
	_, err := r.saveBytes(path)
	return err
}

func (r *Record) saveBytes(path string) (saved []byte, err error) {
	var data bytes.Buffer
	if err := r.Encode(&data); err != nil {
		return nil, err
	}
	if err := save(path, data.Bytes()); err != nil {
		return nil, fmt.Errorf("save the record to %s: %w", path, patherr.Cause(err))
	}
	return data.Bytes(), nil
}

func save(path string, data []byte) error {
	const mostLinks = 40
	for range mostLinks {
		// Not filepath.Dir, which would resolve ".." before the links in front of it.
		folder, name := filepath.Split(path)
		folder, err := filepath.EvalSymlinks(folder + ".")
		if err != nil {
			return err
		}
		path = filepath.Join(folder, name)
		info, err := os.Lstat(path)
		switch {
		case folder == "/dev/fd", strings.HasPrefix(folder, "/proc/"):
			return stream(path, data)
		case errors.Is(err, fs.ErrNotExist), err == nil && info.Mode().IsRegular():
			return maybe.WriteFile(path, data, 0o666)
		case err != nil:
			return err
		case info.IsDir():
			return errors.New("it is a folder; name a file")
		case info.Mode()&fs.ModeSymlink == 0:
			return stream(path, data)
		}
		if path, err = os.Readlink(path); err != nil {
			return err
		}
		if !filepath.IsAbs(path) {
			path = folder + string(filepath.Separator) + path
		}
	}
	return errors.New("too many levels of symbolic links")
}

func stream(path string, data []byte) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	// Opened anew, a redirected stream would have a position of its own, and later output would
	// overwrite the record.
	for _, standard := range []*os.File{os.Stdout, os.Stderr} {
		if own, err := standard.Stat(); err == nil && os.SameFile(info, own) {
			_, err := standard.Write(data)
			return err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
