package testbed

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// Cluster is a real Kubernetes cluster of one node, which all of a package's tests share.
//
// Like an Engine it has a host of its own, with HostAddr and no way out. Pods get no resource limits,
// no Service but the API server's leads anywhere, and NetworkPolicy is enforced only in an
// EnforcedNamespace.
type Cluster struct {
	ownHost
	issuer *issuer
	client *http.Client
	images sync.Map // from Image to a func() error that makes it once
	ended  sync.Map // has the name of each daemon that has ended
	zones  sync.Map // from a zone to its name server; see Delegate

	start, startEnforcer, startAgentSandbox func() error
}

const (
	// NodeName names the cluster's one node.
	NodeName = hostName
	// APIServiceAddr is the address at which pods find the API server, on port 443.
	APIServiceAddr = "198.18.6.1"
	// FalseGVisorClass is a RuntimeClass whose handler, runsc, is really runc.
	FalseGVisorClass = "gvisor"
	// GVisorClass is a RuntimeClass with the real gVisor, for which a test must Need Runsc. Each
	// container gets a kernel of its own, which uses the pod's network namespace.
	GVisorClass = "real-gvisor"

	apiServer     = "https://" + HostAddr + ":6443"
	serviceRange  = "198.18.6.0/24"
	podRange      = "198.18.4.0/24"
	enforcedRange = "198.18.5.0/24"
	bothPodRanges = "198.18.4.0/23"

	// timeout is long enough for a very busy machine.
	timeout = 4 * time.Minute
)

const runtimeClasses = `apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: ` + FalseGVisorClass + `}
handler: runsc
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: ` + GVisorClass + `}
handler: gvisor
`

var cluster = sync.OnceValue(func() *Cluster {
	c := &Cluster{ownHost: ownHost{folder: filepath.Join(hostFolder, "cluster")}}
	c.start, c.startEnforcer, c.startAgentSandbox = sync.OnceValue(c.boot), sync.OnceValue(c.bootEnforcer), sync.OnceValue(c.bootAgentSandbox)
	return c
})

// NeedCluster returns the cluster, which its first call starts. It needs root.
func NeedCluster(t testing.TB) *Cluster {
	t.Helper()
	NeedHost(t)
	needRoot(t)
	for _, r := range []Runtime{Kubectl, IP, Unshare, Busybox} {
		Need(t, r)
	}
	c := cluster()
	if err := c.start(); err != nil {
		lacking(t, "start the cluster: "+err.Error())
	}
	return c
}

func (c *Cluster) boot() error {
	if err := errors.Join(c.makeHost(nil), c.makeCredentials()); err != nil {
		return err
	}
	// The node's runtime starts while the API server does.
	for _, step := range []func() error{c.prepareNode, c.startAPIServer, c.startContainerd, c.serveDNS, c.startControllers, c.startKubelet} {
		if err := step(); err != nil {
			return err
		}
	}
	return c.apply("", runtimeClasses)
}

func (c *Cluster) startAPIServer() error {
	const etcd = "http://127.0.0.1:2379"
	return errors.Join(
		c.write("audit.yaml", auditPolicy),
		c.daemon("etcd", "etcd --data-dir etcd --unsafe-no-fsync --listen-client-urls "+etcd+" --advertise-client-urls "+etcd+" --listen-peer-urls http://127.0.0.1:2380"),
		c.daemon("kube-apiserver", "kube-apiserver --etcd-servers "+etcd+" --advertise-address "+HostAddr+" --service-cluster-ip-range "+serviceRange+
			" --tls-cert-file server.crt --tls-private-key-file server.key --client-ca-file ca.crt --token-auth-file tokens --authorization-mode RBAC"+
			" --service-account-key-file server.key --service-account-signing-key-file server.key --service-account-issuer https://kubernetes.default.svc"+
			" --kubelet-client-certificate server.crt --kubelet-client-key server.key --kubelet-preferred-address-types InternalIP"+
			" --allow-privileged --enable-priority-and-fairness=false --audit-policy-file audit.yaml --audit-log-path audit.json"),
	)
}

func (c *Cluster) startControllers() error {
	const common = " --kubeconfig .kube/config --leader-elect=false --secure-port 0"
	if err := c.awaitDaemon("kube-apiserver", func() error { return c.Get("/readyz", nil) }); err != nil {
		return err
	}
	return errors.Join(
		c.daemon("kube-scheduler", "kube-scheduler"+common),
		// On a busy machine the node may report late, and must not lose its pods for that.
		c.daemon("kube-controller-manager", "kube-controller-manager"+common+" --root-ca-file ca.crt --service-account-private-key-file server.key"+
			" --flex-volume-plugin-dir volume-plugins --node-monitor-grace-period 1h --kube-api-qps 200 --kube-api-burst 200"),
	)
}

// write puts a file in the cluster's folder.
func (c *Cluster) write(name, content string) error {
	path := filepath.Join(c.folder, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o600))
}

// daemon starts a shell command in the cluster's folder, with its output in NAME.log.
func (c *Cluster) daemon(name, command string) error {
	cmd := c.Command("sh", "-c", "exec "+command+" >"+name+".log 2>&1")
	cmd.Dir = c.folder
	// Other tests watch /tmp.
	cmd.Env = append(cmd.Env, "TMPDIR="+c.folder, "GOGC=300")
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { c.ended.Store(name, cmd.Wait()) }()
	return nil
}

// awaitDaemon waits until ready succeeds. If it never does, the error has the end of the daemon's log.
func (c *Cluster) awaitDaemon(name string, ready func() error) error {
	var err error
	poll(func() bool {
		_, ended := c.ended.Load(name)
		err = ready()
		return err == nil || ended
	})
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(c.folder, name+".log"))
		return fmt.Errorf("wait for %s: %w\n%s", name, err, log[max(0, len(log)-4000):])
	}
	return nil
}

// poll returns once it is done, or the timeout has passed.
func poll(done func() bool) {
	for giveUp := time.Now().Add(timeout); !done() && time.Now().Before(giveUp); {
		time.Sleep(100 * time.Millisecond)
	}
}

// FarHost makes a Host that is joined to the node, and that sees pods at their own addresses.
func (c *Cluster) FarHost(t testing.TB) *Host {
	t.Helper()
	h := farHostFrom(t, c.Command)
	mustRun(t, h.Command("ip", "route", "add", bothPodRanges, "via", h.NearAddr.String()))
	return h
}
