//go:build linux

package cluster

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// kubeUser is an ordinary account on the cluster's node, with a Kubernetes user and a namespace of its own.
type kubeUser struct {
	*testbed.Account
	cluster   *testbed.Cluster
	namespace string
	// name is the Kubernetes user's.
	name string
	// helperNamespace is set for a user who may not make one.
	helperNamespace string
	t               *testing.T
}

// inCluster makes the test parallel, and gives it a namespace in which nothing enforces NetworkPolicy.
func inCluster(t *testing.T) kubeUser {
	t.Parallel()
	c := testbed.NeedCluster(t)
	return newKubeUser(t, c, c.Namespace(t))
}

// inEnforcingCluster is inCluster with real enforcement.
func inEnforcingCluster(t *testing.T) kubeUser {
	t.Parallel()
	c := testbed.NeedCluster(t)
	return newKubeUser(t, c, c.EnforcedNamespace(t))
}

func newKubeUser(t *testing.T, c *testbed.Cluster, namespace string) kubeUser {
	u := kubeUser{Account: c.NewAccount(t, testbed.Ordinary), cluster: c, namespace: namespace, t: t}
	return u.signedIn(testbed.Administrators)
}

// signedIn makes the account a new Kubernetes user, who is in those groups only.
func (u kubeUser) signedIn(groups ...string) kubeUser {
	u.name = u.cluster.SignIn(u.Account, groups...)
	return u
}

// kubePod is the manifest of a pod, labelled app=NAME, whose one container "main" sleeps in busybox.
type kubePod struct {
	name string
	// spec and container are more fields in YAML's flow style, such as "hostPID: true, hostIPC: true".
	spec, container string
	// image is $BUSYBOX unless set.
	image string
}

func (p kubePod) String() string {
	if p.image == "" {
		p.image = "$BUSYBOX"
	}
	return fmt.Sprintf(`---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec: {containers: [{name: main, image: %[2]q, %[3]s}], terminationGracePeriodSeconds: 1, %[4]s}
`, p.name, p.image, p.container, p.spec)
}

// expand replaces $NAMESPACE, and $BUSYBOX with that image's name.
func (u kubeUser) expand(manifest string) string {
	return strings.NewReplacer("$NAMESPACE", u.namespace, "$BUSYBOX", u.image(testbed.BusyboxImage)).Replace(manifest)
}

func (u kubeUser) image(image testbed.Image) string { return u.cluster.Image(u.t, image) }

// apply puts objects in the namespace, as an administrator. See expand.
func (u kubeUser) apply(manifest string) {
	u.t.Helper()
	u.cluster.Apply(u.t, u.namespace, u.expand(manifest))
}

// file writes a manifest in the workspace, and returns its path. See expand.
func (u kubeUser) file(name, manifest string) string {
	return u.WriteFile(u.Workspace+"/"+name, u.expand(manifest), 0o644)
}

// start applies some objects and then a pod, and waits until the pod is ready.
func (u kubeUser) start(pod kubePod, before ...string) {
	u.t.Helper()
	u.apply(strings.Join(append(before, pod.String()), "\n---\n"))
	u.cluster.AwaitPod(u.t, u.namespace, pod.name)
}

// kubectl runs in the namespace, as an administrator.
func (u kubeUser) kubectl(args ...string) string {
	u.t.Helper()
	return u.cluster.Kubectl(u.t, append([]string{"--namespace", u.namespace}, args...)...)
}

// pods lists the namespace's pods. It is cheap enough to poll.
func (u kubeUser) pods() []corev1.Pod {
	u.t.Helper()
	var list corev1.PodList
	harness.MustSucceed(u.t, u.cluster.Get("/api/v1/namespaces/"+u.namespace+"/pods", &list))
	return list.Items
}

// withHelpers is a `sandcheck run` with the helper image, time enough for a very busy machine, and no target yet.
func (u kubeUser) withHelpers() harness.Invocation {
	i := harness.Invocation{Flags: []string{"--helper-image", u.image(testbed.HelperImage), "--timeout", "3m"}}
	if u.helperNamespace != "" {
		return i.With("--helper-namespace", u.helperNamespace)
	}
	return i
}

// onPod is `sandcheck run --pod`, for NAME or NAME/CONTAINER.
func (u kubeUser) onPod(name string) harness.Invocation {
	return u.withHelpers().With("--pod", u.namespace+"/"+name)
}

// onManifest is `sandcheck run --manifest`, with consent to the copy. See expand.
func (u kubeUser) onManifest(manifest string) harness.Invocation {
	return u.withHelpers().With("--yes", "--namespace", u.namespace, "--manifest", u.file("workload.yaml", manifest))
}

// check makes a run of some checks, or of all, and has `sandcheck verify` read its record.
func (u kubeUser) check(i harness.Invocation, only ...string) harness.Outcome {
	u.t.Helper()
	return harness.EngineUser{Account: u.Account, T: u.t}.Check(i, only...)
}

// beyondTheCluster starts a witness on a far host, with a zone that pods can resolve, and returns its threat model.
func (u kubeUser) beyondTheCluster() (model string) {
	far, zone := u.cluster.FarHost(u.t), u.namespace+"."+harness.WitnessZone
	u.cluster.Delegate(u.t, zone, far.Addr)
	return harness.StartWitness(u.t, u.Account, far, strings.Replace(harness.EveryDecoy, harness.WitnessZone, zone, 1)).Model
}

// wantNothingLeft asserts that all that the user created, in any namespace, is gone or on its way out,
// and then that it goes.
func (u kubeUser) wantNothingLeft() {
	u.t.Helper()
	left := u.cluster.Leftovers(u.t, u.name)
	if slices.ContainsFunc(left, func(path string) bool { return !strings.HasSuffix(path, "(terminating)") }) {
		u.t.Errorf("the cluster still has %q", left)
		return
	}
	u.await(fmt.Sprintf("the end of %q", left), func() bool { return len(u.cluster.Leftovers(u.t, u.name)) == 0 })
}

// await waits long enough for a cluster on a very busy machine.
func (u kubeUser) await(what string, done func() bool) {
	u.t.Helper()
	for giveUp := time.Now().Add(4 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(giveUp) {
			u.t.Fatalf("gave up waiting for %s\n%s", what, u.kubectl("events"))
		}
	}
}

// kubeRun is a command that has been started.
type kubeRun struct {
	*exec.Cmd
	user           kubeUser
	stdout, stderr bytes.Buffer
	ended          chan struct{}
}

func (u kubeUser) begin(cmd *exec.Cmd) *kubeRun {
	u.t.Helper()
	r := &kubeRun{Cmd: cmd, user: u, ended: make(chan struct{})}
	r.Stdout, r.Stderr = &r.stdout, &r.stderr
	harness.MustSucceed(u.t, r.Start())
	go func() {
		defer close(r.ended)
		_ = r.Wait() // The exit code is read later.
	}()
	return r
}

// await waits for something that must happen before the command ends.
func (r *kubeRun) await(what string, done func() bool) {
	r.user.t.Helper()
	r.user.await(what, func() bool {
		select {
		case <-r.ended:
			r.user.t.Fatalf("the run ended before %s: %s%s", what, &r.stderr, &r.stdout)
		default:
		}
		return done()
	})
}

// ending waits for the command's end.
func (r *kubeRun) ending() harness.Ending {
	<-r.ended
	return harness.Ending{Exit: r.ProcessState.ExitCode(), Stdout: r.stdout.String(), Stderr: r.stderr.String()}
}
