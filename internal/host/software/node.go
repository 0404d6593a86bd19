package software

import (
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// OfNode describes a Kubernetes node from the versions in its status, of which the runtime's is
// NAME://VERSION. The status does not name the OCI runtime below that one.
func OfNode(kernel, kubelet, runtime string) []controls.Software {
	found := []controls.Software{Kernel(kernel, ""), Reported("kubernetes", kubelet, false)}
	if name, version, ok := strings.Cut(runtime, "://"); ok {
		found = append(found, Reported(strings.ToLower(name), version, false))
	}
	return found
}
