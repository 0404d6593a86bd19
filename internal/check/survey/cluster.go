package survey

import "net/netip"

// Cluster is what a run knows of the cluster round a pod. The Host is then the pod's node, and every
// decoy either stands in the cluster, or is unavailable: none stands on the machine that sandcheck runs on.
type Cluster struct {
	// Pod has the addresses of the helper pod whose decoys play the cluster's internal services.
	Pod []netip.Addr
	// APIServers are where pods find the API server: its Service's address, and those behind it.
	APIServers []netip.AddrPort
	// OnNode says that decoys can stand on the node. Without it, the Host's files are only the usual ones.
	OnNode bool
}
