package software

import (
	"fmt"
	"testing"
)

func TestANodesStatusNamesItsSoftware(t *testing.T) {
	for _, c := range []struct{ kernel, kubelet, runtime, want string }{
		{"6.12.3", "v1.34.1", "containerd://2.1.4", "linux 6.12.3; kubernetes 1.34.1; containerd 2.1.4; "},
		{"6.1.0-18-amd64", "v1.31.2+k3s1", "containerd://1.6.20~ds1", "linux 6.1.0-18-amd64 (a vendor's); kubernetes 1.31.2+k3s1; containerd 1.6.20~ds1 (a vendor's); "},
		{"6.12.3", "v1.30.4-eks-a737599", "cri-o://1.30.6", "linux 6.12.3; kubernetes 1.30.4-eks-a737599; cri-o 1.30.6; "},
		{"", "", "", "linux ; kubernetes ; "},
	} {
		var got string
		for _, s := range OfNode(c.kernel, c.kubelet, c.runtime) {
			got += fmt.Sprintf("%s %s%s; ", s.Name, s.Version, map[bool]string{true: " (a vendor's)"}[s.Distribution != nil])
		}
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
