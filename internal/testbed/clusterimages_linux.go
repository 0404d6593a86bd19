package testbed

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// HelperImage is built from deploy/Containerfile and the programs under test. Only a cluster has it.
const HelperImage Image = "sandcheck"

func (i Image) name() string { return "localhost/" + string(i) + ":1" }

// Image puts an image on the node, on its first call, and returns its name. There is no PinnedImage,
// and a pull of AbsentImage is refused.
func (c *Cluster) Image(t testing.TB, image Image) string {
	t.Helper()
	switch image {
	case FirewallImage:
		Need(t, Nft)
	case HelperImage:
		Need(t, Podman)
	}
	if err := c.image(image); err != nil {
		t.Fatalf("make the image %s: %v", image, err)
	}
	return image.name()
}

func (c *Cluster) image(image Image) error {
	once, _ := c.images.LoadOrStore(image, sync.OnceValue(func() error {
		build := image.archive
		if image == HelperImage {
			build = c.buildHelperImage
		}
		archive, err := build()
		if err != nil {
			return err
		}
		load := c.ctr("images", "import", "-")
		load.Stdin = bytes.NewReader(archive)
		_, err = output(load)
		return err
	}))
	return once.(func() error)()
}

// archive returns the image as `docker save` would write it.
func (i Image) archive() ([]byte, error) {
	settings := `"Env": ["PATH=/bin"], "Cmd": ["/bin/sleep", "86400"]`
	if i == BareImage {
		settings += `, "User": "1000:1000"`
	}
	if i.entrypoint() != "" {
		settings += `, "Entrypoint": ["/entrypoint"]`
	}
	files, err := i.layer()
	if err != nil {
		return nil, err
	}
	config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": {%s}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`,
		runtime.GOARCH, settings, sha256.Sum256(files))
	return pack(func(l *layer) {
		l.add(tar.Header{Name: "layer.tar"}, files)
		l.add(tar.Header{Name: "config.json"}, config)
		l.add(tar.Header{Name: "manifest.json"}, fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, i.name()))
	})
}

func pack(fill func(*layer)) ([]byte, error) {
	var archive bytes.Buffer
	l := layer{Writer: tar.NewWriter(&archive), folders: map[string]bool{".": true}}
	fill(&l)
	err := errors.Join(l.err, l.Close())
	return archive.Bytes(), err
}

// helperImageScript takes the base's files on its input, and prints the image.
const helperImageScript = `export TMPDIR=$(mktemp -d -p /run)
trap 'rm -rf $TMPDIR' EXIT
podman() { command podman --root $TMPDIR/root --runroot $TMPDIR/run --storage-driver vfs --cgroup-manager cgroupfs --events-backend none "$@"; }
podman import --quiet - localhost/base >&2
podman build --pull=never --layers=false --build-arg BASE=localhost/base --file "$1" --tag "$2" ` + hostBin + ` >&2
podman save --quiet "$2"
`

// buildHelperImage gives the image a base with only the libraries that sandcheck was linked with: a
// second, static build would take longer than all the tests.
func (c *Cluster) buildHelperImage() ([]byte, error) {
	libraries, _ := exec.Command("ldd", hostBin+"/sandcheck").Output() // It fails for a static program.
	base, err := pack(func(l *layer) {
		for word := range strings.FieldsSeq(string(libraries)) {
			if library, ok := strings.CutPrefix(word, "/"); ok {
				l.copy(word, library)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	var archive, complaints bytes.Buffer
	build := c.Command("sh", "-euc", helperImageScript, "sh", filepath.Join(Repo(), "deploy/Containerfile"), HelperImage.name())
	build.Stdin, build.Stdout, build.Stderr = bytes.NewReader(base), &archive, &complaints
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, &complaints)
	}
	return archive.Bytes(), nil
}
