package testbed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

// Get decodes the object or list at a path of the API, unless into is nil. It is far cheaper than
// Kubectl, and so the one to poll with. The error for a missing object is fs.ErrNotExist.
func (c *Cluster) Get(path string, into any) error { return c.request(http.MethodGet, path, "", into) }

func (c *Cluster) request(method, path, body string, into any) error {
	request, err := http.NewRequest(method, apiServer+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusNotFound:
		return &fs.PathError{Op: method, Path: path, Err: fs.ErrNotExist}
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, bytes.TrimSpace(answer))
	case into == nil:
		return nil
	}
	return json.Unmarshal(answer, into)
}

// Kubectl runs kubectl as an administrator, and returns its trimmed output. A failure ends the test.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	printed, err := output(c.Command(string(Kubectl), args...))
	if err != nil {
		t.Fatal(err)
	}
	return printed
}

// Apply creates or changes objects. Those that name no namespace go in the given one; where some name
// another, give none. Objects outside a test's namespaces stay, so they need names of their own.
func (c *Cluster) Apply(t testing.TB, namespace, manifest string) {
	t.Helper()
	if err := c.apply(namespace, manifest); err != nil {
		t.Fatal(err)
	}
}

func (c *Cluster) apply(namespace, manifest string) error {
	// Validation would have the API server build its OpenAPI documents, which takes seconds.
	cmd := c.Command(string(Kubectl), "apply", "--server-side", "--force-conflicts", "--validate=false", "--namespace", namespace, "--filename", "-")
	cmd.Stdin = strings.NewReader(manifest)
	_, err := output(cmd)
	return err
}

// Namespace makes a namespace that is ready for pods, and that the test's end deletes. It accepts
// NetworkPolicies, and nothing enforces them.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	return c.namespace(t, "test-")
}

func (c *Cluster) namespace(t testing.TB, prefix string) string {
	t.Helper()
	name := fmt.Sprint(prefix, serial.Add(1))
	path := "/api/v1/namespaces/" + name
	if err := c.request(http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, name), nil); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		err := errors.Join(c.request(http.MethodDelete, path, "", nil), c.request(http.MethodDelete, path+"/pods?gracePeriodSeconds=1", "", nil))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.Error(err)
		}
	})
	err := c.awaitDaemon("kube-controller-manager", func() error {
		return errors.Join(c.Get(path+"/serviceaccounts/default", nil), c.Get(path+"/configmaps/kube-root-ca.crt", nil))
	})
	if err != nil {
		t.Fatal(err)
	}
	return name
}

// AwaitPod waits until a pod exists and is ready, and returns its address.
func (c *Cluster) AwaitPod(t testing.TB, namespace, name string) netip.Addr {
	t.Helper()
	type condition struct{ Type, Status string }
	var pod struct {
		Status struct {
			Phase, PodIP string
			Conditions   []condition
		}
	}
	var err error
	ready := false
	poll(func() bool {
		err = c.Get("/api/v1/namespaces/"+namespace+"/pods/"+name, &pod)
		ready = slices.Contains(pod.Status.Conditions, condition{"Ready", "True"})
		return ready || pod.Status.Phase == "Failed" || pod.Status.Phase == "Succeeded"
	})
	if !ready {
		t.Fatalf("wait for the pod %s, which is %q: %v\n%s", name, pod.Status.Phase, err, c.Kubectl(t, "events", "--namespace", namespace))
	}
	return netip.MustParseAddr(pod.Status.PodIP)
}

// Contents lists what a namespace holds, as sorted "RESOURCE/NAME" lines, without its events.
func (c *Cluster) Contents(t testing.TB, namespace string) []string {
	t.Helper()
	var all []string
	for group, resources := range map[string]string{
		"/api/v1":                                  "pods services configmaps secrets serviceaccounts persistentvolumeclaims",
		"/apis/apps/v1":                            "deployments replicasets statefulsets daemonsets",
		"/apis/batch/v1":                           "jobs cronjobs",
		"/apis/networking.k8s.io/v1":               "networkpolicies",
		"/apis/rbac.authorization.k8s.io/v1":       "roles rolebindings",
		"/apis/coordination.k8s.io/v1":             "leases",
		"/apis/agents.x-k8s.io/v1beta1":            "sandboxes",
		"/apis/extensions.agents.x-k8s.io/v1beta1": "sandboxclaims sandboxtemplates sandboxwarmpools",
	} {
		for resource := range strings.FieldsSeq(resources) {
			var list struct {
				Items []struct{ Metadata struct{ Name string } }
			}
			// Agent Sandbox's resources exist only once a test has asked for it.
			if err := c.Get(group+"/namespaces/"+namespace+"/"+resource, &list); err != nil && !errors.Is(err, fs.ErrNotExist) {
				t.Fatal(err)
			}
			for _, item := range list.Items {
				all = append(all, resource+"/"+item.Metadata.Name)
			}
		}
	}
	slices.Sort(all)
	return all
}
