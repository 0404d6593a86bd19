package score

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
	"github.com/sandcheck/sandcheck/record"
)

const maxPayload = 256 << 20

// findGuestProgram looks beside sandcheck.
func findGuestProgram() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	program, err := exec.LookPath(filepath.Join(filepath.Dir(self), "sandcheck-guest"))
	if err != nil {
		return "", fmt.Errorf("sandcheck-guest is not in %s; install all the programs in one folder, with `go install ./cmd/...`", filepath.Dir(self))
	}
	return program, nil
}

// packBase adds what every guest has to the files of its sandbox.
func packBase(files *guest.Files, guestProgram string, further []string) error {
	for _, name := range further {
		if err := files.Add(name); err != nil {
			return InputError{err}
		}
	}
	// The guest is laid out like this machine, whose programs it gets.
	for _, folder := range systemFolders {
		if target, err := os.Readlink(folder); err == nil {
			files.Link(folder, target)
		} else {
			files.Folder(folder, 0o755)
		}
	}
	for _, folder := range []string{"/proc", "/sys", "/dev", "/run", "/usr/bin"} {
		files.Folder(folder, 0o755)
	}
	files.Folder("/tmp", 0o777|fs.ModeSticky)
	files.Write("/etc/passwd", fmt.Appendf(nil, "root:x:0:0::/tmp:/bin/sh\nuser:x:%d:%[1]d::/tmp:/bin/sh\n", ordinaryUser), 0o644)
	files.Write("/etc/group", fmt.Appendf(nil, "root:x:0:\nuser:x:%d:\n", ordinaryUser), 0o644)
	files.Link("/init", wire.Program)
	if err := files.Copy(wire.Program, guestProgram, 0o755); err != nil {
		return err
	}
	return packBusybox(files)
}

// packBusybox gives payloads the usual small programs. The watcher links each into /bin, where it
// finds no real one.
func packBusybox(files *guest.Files) error {
	busybox, found := findProgram("busybox")
	if !found {
		return missingRuntime{"busybox", "busybox-static"}
	}
	listing, err := exec.Command(busybox, "--list").Output()
	if err != nil {
		return fmt.Errorf("list busybox's programs: %w; install the package busybox-static", err)
	}
	files.Write(wire.Applets, listing, 0o644)
	if err := files.Copy(wire.Busybox, busybox, 0o755); err != nil {
		return err
	}
	return files.AddNeeds(busybox)
}

// packPayload packs the very bytes of which it gives the digest.
func packPayload(files *guest.Files, name string) (record.Payload, error) {
	data, err := readFile(name, maxPayload)
	if err != nil {
		return record.Payload{}, err
	}
	first, _, _ := bytes.Cut(data, []byte("\n"))
	switch {
	case bytes.HasPrefix(data, []byte("\x7fELF")):
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf#!")):
		return record.Payload{}, badInput("%s has a byte-order mark before its #!, so Linux cannot run it; save it without", name)
	case !bytes.HasPrefix(data, []byte("#!")):
		return record.Payload{}, badInput("%s is neither a Linux program nor a script; begin a script with a line such as #!/bin/sh", name)
	case bytes.Contains(first, []byte("\r")):
		return record.Payload{}, badInput("%s has carriage returns at its line ends, so Linux cannot run it; save it with Unix line ends", name)
	default:
		files.Write(wire.EmptyScript, slices.Concat(first, []byte("\n")), 0o755)
	}
	if err := files.AddNeeds(name); err != nil {
		return record.Payload{}, InputError{err}
	}
	files.Write(wire.Payload, data, 0o755)
	return record.Payload{Name: filepath.Base(name), SHA256: digest(data)}, nil
}
