package local

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Unpack makes a new folder from a tar archive, and returns its path. No entry or link can lead it out of that.
func (s *Scratch) Unpack(archive io.Reader) (string, error) {
	folder, err := os.MkdirTemp(s.Contents(), "unpacked-")
	if err != nil {
		return "", err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return "", err
	}
	defer root.Close()
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return folder, nil
		} else if err == nil {
			err = s.count(header.Size)
		}
		if err == nil {
			err = unpackEntry(root, header, entries)
		}
		if err != nil {
			return "", err
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) (err error) {
	name, mode := filepath.Join(".", header.Name), header.FileInfo().Mode().Perm()
	switch header.Typeflag {
	case tar.TypeDir:
		err, mode = root.MkdirAll(name, 0o700), mode|0o700
	case tar.TypeReg:
		err = fill(root.OpenFile, name, 0o600, content)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(filepath.Join(".", header.Linkname), name)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(root.Chmod(name, mode), root.Chtimes(name, header.ModTime, header.ModTime))
}
