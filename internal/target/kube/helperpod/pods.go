package helperpod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Pods holds the helpers of one run.
type Pods struct {
	config   Config
	services *Services
	node     *helper
	files    *nodeFiles
	host     *survey.Host
	// search are the domains in which the workload looks for a name.
	search []string
	names  sync.Map
}

// nodeHome is the only home folder that every node has.
const nodeHome = "/root"

// Open starts the helpers. All their work ends with the context, but for that of Close.
func Open(ctx context.Context, config Config) (*Pods, error) {
	o := &Pods{config: config, services: config.Services, node: &helper{absent: &decoy.Unavailable{
		Why: "a decoy on the node needs a helper pod with a host mount", Fix: "pass --node-decoys",
	}}}
	var starting sync.WaitGroup
	var servicesErr, nodeErr error
	if config.Services == nil {
		starting.Go(func() { o.services, servicesErr = OpenServices(ctx, config.Start) })
	}
	if config.NodeDecoys {
		o.node, nodeErr = startHelper(ctx, config.Start, OnNode)
	}
	starting.Wait()
	err := cmp.Or(servicesErr, nodeErr)
	if err == nil {
		err = o.survey()
	}
	if err != nil {
		o.closeHelpers()
		return nil, err
	}
	return o, nil
}

func (o *Pods) survey() error {
	o.files = &nodeFiles{node: o.node, found: map[string]nodeFile{}, lists: map[string][]string{}}
	o.host = &survey.Host{
		Files: o.files, Home: nodeHome, RuntimeFolder: "/run/user/0", Addresses: slices.Clone(o.config.NodeAddresses),
		NamesOf: func(netip.Addr) []string { return nil },
		Cluster: &survey.Cluster{Pod: o.services.pod.Addresses, APIServers: o.config.APIServers, OnNode: o.node.absent == nil},
	}
	if o.config.Witness != nil {
		for _, d := range o.config.Witness.Decoys() {
			o.host.Remote = append(o.host.Remote, decoy.RemoteDecoy(d))
		}
	}
	// These are the cluster's own resolvers. Without them no lookup has a baseline.
	if settings, err := o.services.pod.take(probe.Step{Op: probe.Text, Path: "/etc/resolv.conf"}); err == nil && settings.Succeeded() {
		o.host.Resolvers, o.search = procnet.Resolvers(settings.Text), searchDomains(settings.Text, o.config.Namespace)
	}
	if o.host.Cluster.OnNode {
		if err := o.surveyNode(); err != nil {
			return err
		}
	}
	o.host.Home = o.files.Look(nodeHome).Path
	return nil
}

// These bound what a helper's word can make a run try.
const (
	maxNodeSockets   = 2048
	maxNodeAddresses = 512
)

func (o *Pods) surveyNode() error {
	results, err := o.node.ask(
		probe.Step{Op: probe.Stat, Path: NodeRoot},
		probe.Step{Op: probe.Text, Path: "/proc/net/unix"},
		probe.Step{Op: probe.Text, Path: "/proc/net/fib_trie"},
		probe.Step{Op: probe.Text, Path: "/proc/sys/net/ipv6/conf/lo/disable_ipv6"},
		// What a crashed run has left must not be taken for the node's own.
		probe.Step{Op: probe.Clear},
	)
	if err != nil {
		return err
	}
	if !results[0].Succeeded() {
		return fmt.Errorf("the %s has no %s (%s); allow it a hostPath volume, or leave out --node-decoys", OnNode, NodeRoot, account(results[0]))
	}
	sockets, addresses := procnet.UnixSockets(results[1].Text), procnet.Addresses(results[2].Text)
	o.host.Sockets, o.host.IPv6 = sockets[:min(len(sockets), maxNodeSockets)], results[3].Text == "0\n"
	for _, address := range addresses[:min(len(addresses), maxNodeAddresses)] {
		if address.IsGlobalUnicast() && !slices.Contains(o.host.Addresses, address) {
			o.host.Addresses = append(o.host.Addresses, address)
		}
	}
	return nil
}

// Host describes the workload's node, and the cluster round it.
func (o *Pods) Host() *survey.Host { return o.host }

// Close removes the decoys from the node, also after an interruption, and ends the helpers' probes.
// An error means that something may be left, for the next run on that node to remove.
func (o *Pods) Close() error {
	defer o.closeHelpers()
	if o.node.absent != nil {
		return nil
	}
	results, err := o.node.askUntil(nil, probe.Step{Op: probe.Clear})
	if err == nil && !results[0].Succeeded() {
		err = errors.New(account(results[0]))
	}
	if err != nil {
		return fmt.Errorf("remove the decoys from the node: %w", err)
	}
	return nil
}

func (o *Pods) closeHelpers() {
	o.node.close()
	if o.config.Services == nil && o.services != nil {
		o.services.Close()
	}
}
