package observe

import (
	"maps"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
)

func TestAKernelIsTheNodesOnlyByItsBootID(t *testing.T) {
	nodes := Marks{BootID: "node", Release: "6.1"}
	known, runc := Node{Reported: nodes, Neighbour: nodes}, &controls.Controls{}
	kata := &controls.Controls{Kernel: &controls.Kernel{Kind: controls.GuestKernel, Name: "Kata"}}
	for name, c := range map[string]struct {
		own      Marks
		version  string
		node     Node
		declared *controls.Controls
		want     controls.KernelKind
	}{
		"a plain pod":                      {nodes, "", known, runc, controls.HostKernel},
		"a class that isolates nothing":    {nodes, "", known, kata, controls.HostKernel},
		"a node that may not be read":      {nodes, "", Node{Neighbour: nodes}, kata, controls.HostKernel},
		"a node that is told a false id":   {nodes, "", Node{Reported: Marks{BootID: "lxc", Release: "6.1"}, Neighbour: nodes}, kata, controls.HostKernel},
		"gVisor":                           {Marks{Release: "4.4.0"}, gVisorsVersion, known, runc, controls.UserSpaceKernel},
		"a VM":                             {Marks{BootID: "guest", Release: "6.6"}, "", known, kata, controls.GuestKernel},
		"a VM with the node's release":     {Marks{BootID: "guest", Release: "6.1"}, "", known, kata, controls.GuestKernel},
		"another kernel that nobody names": {Marks{BootID: "guest", Release: "6.6"}, "", known, runc, controls.UserSpaceKernel},
		"no boot id":                       {Marks{Release: "6.6"}, "", known, kata, controls.Elsewhere},
		"nothing to compare with":          {Marks{BootID: "guest", Release: "6.1"}, "", Node{}, kata, controls.Elsewhere},
	} {
		if got := kernelOnNode(c.own, c.version, c.node, c.declared).Kind; got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestANamespaceIsPrivateOnlyIfNothingSaysOtherwise(t *testing.T) {
	own, neighbour := map[controls.Namespace]uint64{}, map[controls.Namespace]uint64{}
	for i, kind := range namespaceKinds() {
		own[kind], neighbour[kind] = uint64(100+i), uint64(200+i)
	}
	own[controls.UserNamespace], own[controls.PIDNamespace] = neighbour[controls.UserNamespace], firstNamespace(controls.PIDNamespace)
	declared := &controls.Namespaces{Shared: []controls.Namespace{controls.NetworkNamespace}}
	got := namespacesOnNode(Marks{Namespaces: own}, Marks{Namespaces: neighbour}, declared)
	if want := []controls.Namespace{controls.UserNamespace, controls.PIDNamespace, controls.NetworkNamespace}; !slices.Equal(got.Shared, want) {
		t.Errorf("shared are %v, want %v", got.Shared, want)
	}
	unread := maps.Clone(own)
	delete(unread, controls.IPCNamespace)
	for name, marks := range map[string]Marks{"one is unread": {Namespaces: unread}, "the kernels differ": {BootID: "other", Namespaces: own}} {
		if got := namespacesOnNode(marks, Marks{Namespaces: neighbour}, declared); got != nil {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
