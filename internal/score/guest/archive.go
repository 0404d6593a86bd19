package guest

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/cavaliergopher/cpio"
)

// tree is a set of entries whose parents are all folders.
type tree map[string]entry

// over returns what must be unpacked on base to add the files. It follows links to folders and
// leaves the base's folders alone, as the kernel would replace a link with a folder of its name.
func (f *Files) over(base tree) (tree, error) {
	added := tree{}
	if f == nil {
		return added, nil
	}
	readLink := func(name string) (string, bool) {
		e, ok := f.entries[name]
		if !ok {
			e = base[name]
		}
		return e.target, e.mode&fs.ModeSymlink != 0
	}
	for _, name := range slices.Sorted(maps.Keys(f.entries)) {
		e := f.entries[name]
		parent, err := follow(path.Dir(name), readLink)
		if err != nil {
			return nil, err
		}
		name = path.Join(parent, path.Base(name))
		if old, ok := base[name]; name == "/" || ok && e.data == nil && old.mode == e.mode && old.source == e.source && old.target == e.target && old.size == e.size {
			continue
		}
		added[name] = e
		for ; parent != "/"; parent = path.Dir(parent) {
			_, isAdded := added[parent]
			if _, inBase := base[parent]; !isAdded && !inBase {
				added[parent] = entry{mode: fs.ModeDir | 0o755}
			}
		}
	}
	return added, nil
}

// write packs the tree in the kernel's format, the same bytes for the same files. It is not
// compressed, since an emulated guest would take seconds to expand it.
func (t tree) write(to io.Writer) error {
	buffered := bufio.NewWriterSize(to, 1<<16)
	archive := cpio.NewWriter(buffered)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		if err := t[name].write(archive, name); err != nil {
			return packError(name, err)
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func (e entry) write(archive *cpio.Writer, name string) error {
	header := &cpio.Header{Name: name[1:], Mode: cpio.FileMode(e.mode.Perm()), Links: 1, Size: e.size}
	data := e.data
	switch {
	case e.mode.IsDir():
		header.Mode |= cpio.TypeDir
		if e.mode&fs.ModeSticky != 0 {
			header.Mode |= cpio.ModeSticky
		}
	case e.mode&fs.ModeSymlink != 0:
		header.Mode |= cpio.TypeSymlink
		data, header.Size = []byte(e.target), int64(len(e.target))
	default:
		header.Mode |= cpio.TypeReg
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if e.source == "" {
		_, err := archive.Write(data)
		return err
	}
	file, err := os.Open(e.source)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.CopyN(archive, file, e.size); err != nil {
		return fmt.Errorf("it changed while it was read: %w", err)
	}
	return nil
}
