package testbed

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"path"
	"runtime"
	"sync"
)

// registryAddress is a stand-in registry on the loopback of each engine's host. Only an image that
// was pulled has a name with a digest.
const registryAddress = "127.0.0.1:5000"

const (
	manifestType = "application/vnd.oci.image.manifest.v1+json"

	pinnedConfig = `{"architecture":%q,"os":"linux","config":{"Env":["PATH=/bin"],"Cmd":["/bin/sleep","86400"]},
"rootfs":{"type":"layers","diff_ids":[%q]}}`
	pinnedManifest = `{"schemaVersion":2,"mediaType":"` + manifestType + `",
"config":{"mediaType":"application/vnd.oci.image.config.v1+json","digest":%q,"size":%d},
"layers":[{"mediaType":"application/vnd.oci.image.layer.v1.tar","digest":%q,"size":%d}]}`
)

// published holds what the registries serve, by digest.
var published sync.Map

func publish(content []byte) (digest string) {
	digest = fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	published.Store(digest, content)
	return digest
}

func (e *Engine) serveRegistry() error {
	listener, err := e.listen("tcp", registryAddress)
	if err != nil {
		return err
	}
	go http.Serve(listener, http.HandlerFunc(answerPull)) //nolint:errcheck // It serves until the tests end.
	return nil
}

func answerPull(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/v2/" {
		return
	}
	digest := path.Base(r.URL.Path)
	stored, found := published.Load(digest)
	if !found {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, `{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}`)
		return
	}
	content := stored.([]byte)
	w.Header().Set("Content-Type", manifestType) // Clients ignore the type of a blob.
	w.Header().Set("Content-Length", fmt.Sprint(len(content)))
	w.Header().Set("Docker-Content-Digest", digest)
	_, _ = w.Write(content) // The client reports a short answer.
}

func (e *Engine) pullPinned() (string, error) {
	files, err := PinnedImage.layer()
	if err != nil {
		return "", err
	}
	layer := publish(files)
	config := fmt.Appendf(nil, pinnedConfig, runtime.GOARCH, layer)
	name := registryAddress + "/pinned@" + publish(fmt.Appendf(nil, pinnedManifest, publish(config), len(config), layer, len(files)))
	_, err = output(e.Command(e.Name, "pull", name))
	return name, err
}
