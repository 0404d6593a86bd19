package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// nodeScript makes a node of the cluster's host.
const nodeScript = `mount() { command mount --no-mtab "$@"; }
for folder in /var/lib/containerd /var/lib/kubelet /var/log; do
	mkdir -p $folder
	mount -t tmpfs -o mode=755 tmpfs $folder
done

# Without version 1's memory hierarchy, kubelet accepts only version 2.
if [ -d /sys/fs/cgroup/unified ]; then
	mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup
	echo /sys/fs/cgroup/host >/run/testbed-cgroups
fi

# kubelet insists on these global sysctls. Plain files stand in for them.
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
	file=$(mktemp -p /run/testbed-layers)
	echo ${setting#*=} >$file
	mount --bind $file /proc/sys/${setting%=*}
done

# This is all that the tests need of kube-proxy.
echo 1 >/proc/sys/net/ipv4/ip_forward
ip route add ` + serviceRange + ` dev host0
for chain in PREROUTING OUTPUT; do
	iptables -t nat -A $chain -d ` + APIServiceAddr + ` -p tcp --dport 443 -j DNAT --to-destination ` + HostAddr + `:6443
done

# A pod's address tells whether the enforcer judges its packets.
mkdir -p /opt/cni/bin
ln -sf /usr/lib/cni/host-local /usr/lib/cni/loopback /opt/cni/bin/
cat >/opt/cni/bin/pods <<'END'
#!/bin/sh
case $CNI_ARGS in
*K8S_POD_NAMESPACE=` + enforcedPrefix + `*) sed 's,` + podRange + `,` + enforcedRange + `,' | /usr/lib/cni/ptp ;;
*) exec /usr/lib/cni/ptp ;;
esac
END
chmod 755 /opt/cni/bin/pods
`

const podNetwork = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [
	{"type": "pods", "ipam": {"type": "host-local", "subnet": "` + podRange + `", "routes": [{"dst": "0.0.0.0/0"}]}}
]}`

const containerdConfig = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %[1]q
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni.conf_dir = "%[2]s/networks"
cni.bin_dir = "/opt/cni/bin"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
runc.runtime_type = "io.containerd.runc.v2"
runsc.runtime_type = "io.containerd.runc.v2"
gvisor.runtime_type = "io.containerd.runc.v2"
gvisor.options.BinaryName = "%[2]s/gvisor"
`

// gVisorScript lets runc's shim drive runsc, as Debian has no shim of gVisor's own. That shim cannot
// start a second container in one kernel, and knows only runc's words for one that has ended.
const gVisorScript = `#!/bin/sh
flags="--platform=ptrace --ignore-cgroups --network=host"
for word; do
	[ "$previous" != --bundle ] || sed -i s/io.kubernetes.cri.container-type/unused/ "$word/config.json"
	[ "$word" != kill ] || { runsc $flags "$@" && exit; echo container not running >&2; exit 1; }
	previous=$word
done
exec runsc $flags "$@"
`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
authentication: {x509: {clientCAFile: ca.crt}}
tlsCertFile: server.crt
tlsPrivateKeyFile: server.key
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [` + HostAddr + `]
clusterDomain: cluster.local
volumePluginDir: /var/lib/kubelet/volume-plugins
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
maxPods: 250
serializeImagePulls: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: "0%", nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
`

func (c *Cluster) prepareNode() error {
	if _, err := os.Stat("/usr/lib/cni/ptp"); err != nil {
		return fmt.Errorf("find the CNI plugins: %w", err)
	}
	_, err := output(c.Command("sh", "-euc", nodeScript))
	return err
}

func (c *Cluster) startContainerd() error {
	err := errors.Join(
		c.write("gvisor", gVisorScript), os.Chmod(c.folder+"/gvisor", 0o755),
		c.write("networks/pods.conflist", podNetwork),
		c.write("containerd.toml", fmt.Sprintf(containerdConfig, BusyboxImage.name(), c.folder)),
		c.daemon("containerd", "env PATH="+filepath.Dir(currentRunc())+":$PATH containerd --config containerd.toml"),
	)
	if err == nil {
		err = c.awaitDaemon("containerd", func() error {
			_, err := output(c.ctr("version"))
			return err
		})
	}
	if err != nil {
		return err
	}
	return c.image(BusyboxImage) // It also holds each pod's namespaces.
}

func (c *Cluster) ctr(args ...string) *exec.Cmd {
	return c.Command("ctr", append([]string{"--namespace", "k8s.io"}, args...)...)
}

func (c *Cluster) startKubelet() error {
	err := errors.Join(
		c.write("kubelet.yaml", kubeletConfig),
		c.daemon("kubelet", "kubelet --config kubelet.yaml --kubeconfig .kube/config --node-ip "+HostAddr),
	)
	if err != nil {
		return err
	}
	return c.awaitDaemon("kubelet", func() error {
		var node struct {
			Spec struct{ Taints []struct{ Key string } }
		}
		if err := c.Get("/api/v1/nodes/"+NodeName, &node); err != nil || len(node.Spec.Taints) == 0 {
			return err
		}
		return fmt.Errorf("the node has the taints %v", node.Spec.Taints)
	})
}
