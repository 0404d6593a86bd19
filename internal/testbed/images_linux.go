package testbed

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path"
	"strings"
	"sync"
	"testing"
)

// Image is one of the images that are made from this machine's own programs. Unless it is given a
// command, each sleeps for a day.
type Image string

const (
	// BusyboxImage has busybox, and runs as root.
	BusyboxImage Image = "busybox"
	// BareImage has /bin/sleep and no shell, and its USER is 1000:1000.
	BareImage Image = "bare"
	// EntrypointImage has busybox, and an ENTRYPOINT that runs the shell commands in $SETUP, exports
	// STARTED_BY=entrypoint and becomes its arguments.
	EntrypointImage Image = "entrypoint"
	// FirewallImage has busybox and nft. Its ENTRYPOINT, which needs NET_ADMIN, drops all that leaves
	// but on loopback: before it becomes its arguments, or $FIREWALL_DELAY seconds after.
	FirewallImage Image = "firewall"
	// PinnedImage has busybox, and is named by its digest.
	PinnedImage Image = "pinned"
)

// AbsentImage is a name that no engine has, and that a registry on its loopback answers with "unknown".
const AbsentImage = registryAddress + "/absent:1"

const setupEntrypoint = `#!/bin/sh -e
eval "${SETUP:-}"
export STARTED_BY=entrypoint
exec "$@"
`

const firewallEntrypoint = `#!/bin/sh -e
close() { nft 'table inet startup { chain out { type filter hook output priority 0; policy drop; oif lo accept; }; }'; }
if [ -n "${FIREWALL_DELAY:-}" ]; then
	(sleep "$FIREWALL_DELAY"; close) </dev/null >/dev/null 2>&1 &
else
	close
fi
exec "$@"
`

// Image puts an image in the engine, on its first call, and returns its name.
func (e *Engine) Image(t testing.TB, image Image) string {
	t.Helper()
	if image == FirewallImage {
		Need(t, Nft)
	}
	name, err := e.image(image)
	if err != nil {
		t.Fatalf("make the image %s: %v", image, err)
	}
	return name
}

func (e *Engine) image(image Image) (string, error) {
	once, _ := e.images.LoadOrStore(image, sync.OnceValues(func() (string, error) {
		if image == PinnedImage {
			return e.pullPinned()
		}
		return e.importImage(image, e.Command, e.folder)
	}))
	return once.(func() (string, error))()
}

func (e *Engine) importImage(image Image, command func(string, ...string) *exec.Cmd, spool string) (string, error) {
	files, err := image.layer()
	if err != nil {
		return "", err
	}
	args := []string{"import", "--change", "ENV PATH=/bin", "--change", `CMD ["/bin/sleep","86400"]`}
	if image == BareImage {
		args = append(args, "--change", "USER 1000:1000")
	}
	if image.entrypoint() != "" {
		args = append(args, "--change", `ENTRYPOINT ["/entrypoint"]`)
	}
	name := image.name()
	cmd := command(e.Name, append(args, "-", name)...)
	cmd.Stdin = bytes.NewReader(files)
	// Podman would spool the archive in a folder that other tests watch.
	cmd.Env = append(cmd.Env, "TMPDIR="+spool)
	_, err = output(cmd)
	return name, err
}

func (i Image) entrypoint() string {
	return map[Image]string{EntrypointImage: setupEntrypoint, FirewallImage: firewallEntrypoint}[i]
}

// layer returns the image's files as a tar archive.
func (i Image) layer() ([]byte, error) { return pack(i.fill) }

func (i Image) fill(l *layer) {
	l.add(tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}, nil)
	busybox, _ := lookPath(runtimePath(), string(Busybox))
	if i == BareImage {
		l.copy(busybox, "bin/sleep") // It does what its name says.
	} else {
		l.copy(busybox, "bin/busybox")
		for _, applet := range l.words(busybox, "--list") {
			if applet != "busybox" {
				l.add(tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777}, nil)
			}
		}
	}
	if script := i.entrypoint(); script != "" {
		l.add(tar.Header{Name: "entrypoint", Mode: 0o755}, []byte(script))
	}
	if i == FirewallImage {
		nft, _ := lookPath(runtimePath(), string(Nft))
		l.copy(nft, "bin/nft")
		for _, word := range l.words("ldd", nft) {
			if library, ok := strings.CutPrefix(word, "/"); ok {
				l.copy(word, library)
			}
		}
	}
}

// layer writes an archive, and gathers the errors.
type layer struct {
	*tar.Writer
	folders map[string]bool
	err     error
}

func (l *layer) add(header tar.Header, content []byte) {
	if parent := path.Dir(header.Name); !l.folders[parent] {
		l.folders[parent] = true
		l.add(tar.Header{Typeflag: tar.TypeDir, Name: parent, Mode: 0o755}, nil)
	}
	header.Size = int64(len(content))
	l.err = errors.Join(l.err, l.WriteHeader(&header))
	_, err := l.Write(content)
	l.err = errors.Join(l.err, err)
}

func (l *layer) copy(program, to string) {
	content, err := os.ReadFile(program)
	l.err = errors.Join(l.err, err)
	l.add(tar.Header{Name: to, Mode: 0o755}, content)
}

func (l *layer) words(program string, args ...string) []string {
	printed, err := output(exec.Command(program, args...))
	l.err = errors.Join(l.err, err)
	return strings.Fields(printed)
}
