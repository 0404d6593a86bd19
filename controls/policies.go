package controls

import "net/netip"

// Policies are the NetworkPolicies that select a pod, as declared: whether anything enforces them is
// another matter. With none, the section is there and isolates nothing. A policy that could not be
// interpreted, such as one of another vendor's kind, is a Gap in PoliciesSection.
//
// The pod's Network has the Reach that it would have without them.
type Policies struct {
	Origin
	Ingress Traffic `json:"ingress"`
	Egress  Traffic `json:"egress"`
}

// Traffic is what policies say of one direction.
type Traffic struct {
	// IsolatedBy names the policies that select the pod for it. With none, everything passes.
	IsolatedBy []string `json:"isolated_by,omitempty"`
	// Allowed is all that passes otherwise.
	Allowed []Allowance `json:"allowed,omitempty"`
}

// Allowance is one peer of one rule. With neither Block nor Pods, the peer is anyone.
type Allowance struct {
	Policy string    `json:"policy"`
	Block  *Block    `json:"block,omitempty"`
	Except []Block   `json:"except,omitempty"`
	Pods   *PodGroup `json:"pods,omitempty"`
	// Ports is empty for every port of every protocol.
	Ports []PortRange `json:"ports,omitempty"`
	File  string      `json:"file,omitempty"`
	Line  int         `json:"line,omitempty"`
}

// Block is a range of addresses.
type Block struct {
	First netip.Addr `json:"first"`
	Bits  int        `json:"bits"`
}

// Range returns the addresses of the block.
func (b Block) Range() netip.Prefix { return netip.PrefixFrom(b.First, b.Bits).Masked() }

// PodGroup is the pods that a peer selects.
type PodGroup struct {
	// Namespaces is a label selector as kubectl writes it, "*" for all, or empty for the pod's own.
	Namespaces string `json:"namespaces,omitempty"`
	// Labels is a label selector as kubectl writes it, or empty for all the pods there.
	Labels string `json:"labels,omitempty"`
	// Unlabelled says that Labels selects a pod which has none, as an empty or a negative selector does.
	Unlabelled bool `json:"unlabelled,omitempty"`
	// Replicas says that the group takes in, or may take in, a second pod of the same definition.
	Replicas bool `json:"replicas,omitempty"`
	// Unsure says that Replicas goes by labels that are not known: a namespace's, or those that differ between pods.
	Unsure bool `json:"unsure,omitempty"`
}

// AllNamespaces is the PodGroup.Namespaces of an empty namespaceSelector.
const AllNamespaces = "*"

// PortRange is some ports of one protocol: 0 to 65535 for all of them.
type PortRange struct {
	Protocol Protocol `json:"protocol"`
	First    uint16   `json:"first"`
	Last     uint16   `json:"last"`
	// Name is set instead for a port whose number each destination pod decides.
	Name string `json:"name,omitempty"`
}
