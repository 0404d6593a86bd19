package kubemodel

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/sandcheck/sandcheck/controls"
)

// policy is a NetworkPolicy that has been checked, with the API server's defaults.
type policy struct {
	// from is the policy itself, or the template that it is managed for.
	from            Object
	name            string
	origin          controls.Origin
	selector        labels.Selector
	ingress, egress direction
}

type direction struct {
	isolates bool
	peers    []peer
}

// peer is an Allowance, with the selectors that tell whether it takes in the pod's replicas.
type peer struct {
	controls.Allowance
	// namespaces is nil for the policy's own.
	pods, namespaces labels.Selector
}

// compilePolicy reads a policy whose spec stands at a place of an object.
func compilePolicy(from Object, written *networkingv1.NetworkPolicy, place Place) (*policy, error) {
	// Errors name the object, and paths from the spec.
	blamed := from
	blamed.Place = place
	spec := written.Spec
	selector, err := metav1.LabelSelectorAsSelector(&spec.PodSelector)
	if err != nil {
		return nil, blamed.errorf("podSelector", "podSelector: %w", err)
	}
	p := &policy{from: from, name: cmp.Or(written.Name, written.GenerateName), origin: place.at("podSelector"), selector: selector}
	for _, kind := range spec.PolicyTypes {
		switch kind {
		case networkingv1.PolicyTypeIngress:
			p.ingress.isolates = true
		case networkingv1.PolicyTypeEgress:
			p.egress.isolates = true
		default:
			return nil, blamed.errorf("policyTypes", "policyTypes takes Ingress and Egress, not %.40q", kind)
		}
	}
	if len(spec.PolicyTypes) == 0 {
		// So `egress: []` alone denies nothing that goes out.
		p.ingress.isolates, p.egress.isolates = true, len(spec.Egress) > 0
	}
	for i, rule := range spec.Ingress {
		if err := p.ingress.add(p.name, blamed, "ingress/"+strconv.Itoa(i), "from", rule.From, rule.Ports); err != nil {
			return nil, err
		}
	}
	for i, rule := range spec.Egress {
		if err := p.egress.add(p.name, blamed, "egress/"+strconv.Itoa(i), "to", rule.To, rule.Ports); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// add takes in the rule at a path.
func (d *direction) add(name string, object Object, path, field string, peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) error {
	var ranges []controls.PortRange
	for _, port := range ports {
		compiled, err := compilePort(port)
		if err != nil {
			return object.errorf(path+"/ports", "%w", err)
		}
		ranges = append(ranges, compiled)
	}
	put := func(compiled peer, path string) {
		origin := object.Place.at(path)
		compiled.Policy, compiled.Ports, compiled.File, compiled.Line = name, ranges, origin.File, origin.Line
		d.peers = append(d.peers, compiled)
	}
	if len(peers) == 0 {
		// A rule that names no peer is for anyone.
		put(peer{}, path)
	}
	for i, written := range peers {
		path := path + "/" + field + "/" + strconv.Itoa(i)
		compiled, err := compilePeer(written)
		if err != nil {
			return object.errorf(path, "%w", err)
		}
		put(compiled, path)
	}
	return nil
}

func compilePort(port networkingv1.NetworkPolicyPort) (controls.PortRange, error) {
	protocol := *cmp.Or(port.Protocol, new(corev1.ProtocolTCP))
	if !slices.Contains([]corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}, protocol) {
		return controls.PortRange{}, fmt.Errorf("protocol must be TCP, UDP or SCTP, not %.40q", protocol)
	}
	ports := controls.PortRange{Protocol: protocolOf(protocol)}
	switch {
	case port.Port == nil:
		ports.Last = math.MaxUint16
	case port.Port.Type == intstr.String:
		if ports.Name = port.Port.StrVal; strings.Trim(ports.Name, "0123456789-") == "" {
			return ports, fmt.Errorf("the port %.40q is no name; write a number without quotes, and a range with endPort", ports.Name)
		}
	default:
		first, last := port.Port.IntVal, *cmp.Or(port.EndPort, &port.Port.IntVal)
		if first < 1 || last < first || last > math.MaxUint16 {
			return ports, errors.New("port and endPort must rise, from 1 to 65535")
		}
		ports.First, ports.Last = uint16(first), uint16(last)
	}
	return ports, nil
}

func protocolOf(protocol corev1.Protocol) controls.Protocol {
	return controls.Protocol(strings.ToLower(string(cmp.Or(protocol, corev1.ProtocolTCP))))
}

func compilePeer(written networkingv1.NetworkPolicyPeer) (p peer, err error) {
	selects := written.PodSelector != nil || written.NamespaceSelector != nil
	if selects == (written.IPBlock != nil) {
		return p, errors.New("a peer takes either ipBlock or selectors; an empty selector is written {}")
	}
	if !selects {
		p.Block, p.Except, err = compileBlock(*written.IPBlock)
		return p, err
	}
	if p.pods, err = metav1.LabelSelectorAsSelector(cmp.Or(written.PodSelector, &metav1.LabelSelector{})); err != nil {
		return p, fmt.Errorf("podSelector: %w", err)
	}
	p.Pods = &controls.PodGroup{Labels: p.pods.String(), Unlabelled: p.pods.Matches(labels.Set{})}
	if written.NamespaceSelector != nil {
		if p.namespaces, err = metav1.LabelSelectorAsSelector(written.NamespaceSelector); err != nil {
			return p, fmt.Errorf("namespaceSelector: %w", err)
		}
		p.Pods.Namespaces = cmp.Or(p.namespaces.String(), controls.AllNamespaces)
	}
	return p, nil
}

func compileBlock(written networkingv1.IPBlock) (whole *controls.Block, except []controls.Block, err error) {
	for _, text := range append([]string{written.CIDR}, written.Except...) {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, nil, fmt.Errorf("%.60q is no range of addresses; write one such as 192.0.2.0/24", text)
		}
		block := controls.Block{First: prefix.Masked().Addr(), Bits: prefix.Bits()}
		switch {
		case whole == nil:
			whole = &block
		case block.Bits <= whole.Bits || !whole.Range().Contains(block.First):
			return nil, nil, fmt.Errorf("except must lie within cidr, and %s does not", prefix)
		default:
			except = append(except, block)
		}
	}
	return whole, except, nil
}
