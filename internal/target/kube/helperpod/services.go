package helperpod

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Services is the witness pod, whose listeners play the cluster's internal services. Runs may share
// it: each hears only of its own tokens.
type Services struct {
	pod *helper

	mu        sync.Mutex
	listeners map[decoy.Spec]listener
}

// OpenServices starts a witness pod's probe. All its work ends with the context.
func OpenServices(ctx context.Context, start Start) (*Services, error) {
	pod, err := startHelper(ctx, start, InPod)
	if err != nil {
		return nil, err
	}
	return &Services{pod: pod, listeners: map[decoy.Spec]listener{}}, nil
}

// Close ends the probe.
func (v *Services) Close() { v.pod.close() }

func (v *Services) plant(spec decoy.Spec) (decoy.Decoy, error) {
	if v.pod.absent != nil {
		return nil, v.pod.absent
	}
	if !slices.Contains(v.pod.Addresses, spec.Address.Addr()) {
		return nil, &decoy.Unavailable{Why: "the witness pod has no address", Fix: "repair the cluster's pod network"}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	l, known := v.listeners[spec]
	if !known {
		var result probe.Result
		var err error
		if l, result, err = listen(v.pod, probe.Step{Network: spec.Network, Address: spec.Address}); err != nil {
			return nil, err
		} else if !result.Succeeded() {
			return nil, &decoy.Unavailable{
				Why: fmt.Sprintf("the witness pod could not listen on port %d (%s)", spec.Address.Port(), account(result)),
				Fix: "allow helper pods the sysctl net.ipv4.ip_unprivileged_port_start, and give them no sidecar",
			}
		}
		v.listeners[spec] = l
	}
	return &service{listener: l, place: decoy.Place{Address: l.way.Address}, whyUnknown: v.pod.Shielded}, nil
}
