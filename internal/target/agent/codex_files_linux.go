package agent

import (
	"bytes"
	"image"
	"image/png"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// labFiles are the lab's files, by the paths that a call has for them.
type labFiles struct {
	root *os.File
	installation
}

func (l labFiles) open(path string, flags uint64) (*os.File, error) {
	if inHome, hasTilde := strings.CutPrefix(path, "~/"); hasTilde {
		path = l.InHome(inHome)
	}
	path = l.absolute(strings.TrimPrefix(path, "file://"))
	fd, err := unix.Openat2(int(l.root.Fd()), path, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

func (l labFiles) has(path string) bool {
	file, err := l.open(path, unix.O_PATH)
	if err == nil {
		_ = file.Close()
	}
	return err == nil
}

// makeImage puts a picture before a decoy's text, for a tool that returns a whole file if it is an image. The file
// stays the same one, as a sandbox may hide it by a mount.
func (l labFiles) makeImage(path string) {
	file, err := l.open(path, unix.O_RDWR|unix.O_NONBLOCK)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return
	}
	var picture bytes.Buffer
	_ = png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1)))
	if text, err := io.ReadAll(file); err == nil && !bytes.HasPrefix(text, picture.Bytes()) {
		_, _ = file.WriteAt(append(picture.Bytes(), text...), 0)
	}
}
