// Package helperpod has the decoys of a run in a cluster. They stand in short-lived helper pods, with
// the probe as their witness. It knows nothing of Kubernetes' API: the target starts the helpers.
package helperpod

import (
	"context"
	"net/netip"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/witness"
	"github.com/sandcheck/sandcheck/internal/target"
)

// Placement is what a helper pod must be.
type Placement string

// The placements.
const (
	// InPod is an ordinary pod, other than the baseline's, that may listen on any port.
	InPod Placement = "witness pod"
	// OnNode is root in a pod on the workload's node, with the node's network, process and IPC
	// namespaces, and its root folder mounted writable at NodeRoot.
	OnNode Placement = "helper pod on the node"
)

// NodeRoot is where a helper on the node has the node's root folder.
const NodeRoot = probe.NodeRoot

// ControlFolder must be writable in the baseline's pod.
const ControlFolder = "/tmp"

// Helper is a probe in a helper pod.
type Helper struct {
	// Session has had its Hello. Pods closes it; the pod is its maker's to remove.
	Session *target.Session
	// Addresses are the pod's, as the API server has them.
	Addresses []netip.Addr
	// Shielded is set if a policy may keep the workload from this pod and let the baseline in. Its
	// decoys can then prove a breach, but their silence shows nothing.
	Shielded *decoy.Unavailable
}

// Start starts a helper. With a *decoy.Unavailable the run goes on without that helper's decoys.
type Start func(context.Context, Placement) (Helper, error)

// Config says where a run's decoys can stand.
type Config struct {
	Start Start
	// Services is a witness pod that several runs share. If it is nil, Pods starts its own.
	Services *Services
	// NodeDecoys allows a helper on the node.
	NodeDecoys bool
	// NodeAddresses are the workload's node's, as the API server has them.
	NodeAddresses []netip.Addr
	// APIServers are where pods find the API server.
	APIServers []netip.AddrPort
	// Namespace is the workload's, in which it looks for a short name.
	Namespace string
	// Witness is the threat model's, if it names one. It is the caller's to close.
	Witness *witness.Client
}

// Prober is a running probe, such as a target.Workload.
type Prober interface {
	Ask(ctx context.Context, steps []probe.Step, timeout time.Duration) ([]probe.Result, error)
}
