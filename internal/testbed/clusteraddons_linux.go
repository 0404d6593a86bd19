package testbed

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// enforcedPrefix starts the names of the namespaces whose pods get an address in enforcedRange.
const enforcedPrefix = "enforced-"

// enforcerScript runs kube-network-policies, which takes only in-cluster credentials. Its own rules do
// not load on every kernel, and would cover every namespace, so it is told of a node with no pods.
const enforcerScript = `for match in "FORWARD -s" "FORWARD -d" "INPUT -s"; do
	iptables --wait -A $match ` + enforcedRange + ` -m conntrack --ctstate NEW -j NFQUEUE --queue-num 100
done
mount --no-mtab -t tmpfs tmpfs /run
mkdir -p /run/secrets/kubernetes.io/serviceaccount
cp token ca.crt /run/secrets/kubernetes.io/serviceaccount/
export KUBERNETES_SERVICE_HOST=` + APIServiceAddr + ` KUBERNETES_SERVICE_PORT=443
exec kube-network-policies --nfqueue-id 100 --hostname-override none --disable-nri --netfilter-bug-1766-fix=false --metrics-bind-address 127.0.0.1:0
`

// EnforcedNamespace is Namespace, but the real kube-network-policies judges each connection to or from
// its pods, those to the node and the API server included. The enforcer learns a pod's address from the
// pod's status, so it lets a pod's very first connections through.
func (c *Cluster) EnforcedNamespace(t testing.TB) string {
	t.Helper()
	Need(t, PolicyEnforcer)
	if err := c.startEnforcer(); err != nil {
		lacking(t, "start the NetworkPolicy enforcer: "+err.Error())
	}
	return c.namespace(t, enforcedPrefix)
}

func (c *Cluster) bootEnforcer() error {
	if err := errors.Join(c.write("enforcer.sh", enforcerScript), c.daemon("enforcer", "unshare --mount sh -eu enforcer.sh")); err != nil {
		return err
	}
	return c.awaitDaemon("enforcer", func() error {
		queues, err := output(c.Command("cat", "/proc/net/netfilter/nfnetlink_queue"))
		if err == nil && !strings.HasPrefix(queues, "100 ") {
			return errors.New("nothing reads the queue")
		}
		return err
	})
}

// NeedAgentSandbox returns the cluster with Agent Sandbox's CRDs and its real controller, extensions included.
func NeedAgentSandbox(t testing.TB) *Cluster {
	t.Helper()
	Need(t, SandboxController)
	c := NeedCluster(t)
	if err := c.startAgentSandbox(); err != nil {
		lacking(t, "start Agent Sandbox: "+err.Error())
	}
	return c
}

func (c *Cluster) bootAgentSandbox() error {
	definitions := filepath.Join(runtimesFolder(), "agent-sandbox-crds")
	files, err := os.ReadDir(definitions)
	if err != nil {
		return err
	}
	if _, err := output(c.Command(string(Kubectl), "create", "--validate=false", "--filename", definitions)); err != nil {
		return err
	}
	// The controller gives up on a kind that discovery does not list yet.
	err = c.awaitDaemon("kube-apiserver", func() error {
		resources, err := output(c.Command(string(Kubectl), "api-resources", "--output", "name"))
		if err == nil && strings.Count(resources, "agents.x-k8s.io") < len(files) {
			return errors.New("not every kind is served yet")
		}
		return err
	})
	if err != nil {
		return err
	}
	err = c.daemon("agent-sandbox", string(SandboxController)+" --kubeconfig .kube/config --extensions --leader-elect=false --metrics-bind-address 0 --health-probe-bind-address 0")
	if err != nil {
		return err
	}
	return c.awaitDaemon("agent-sandbox", func() error {
		log, err := os.ReadFile(c.folder + "/agent-sandbox.log")
		if err == nil && strings.Count(string(log), "Starting workers") < len(files) {
			return errors.New("not every kind has its controller yet")
		}
		return err
	})
}
