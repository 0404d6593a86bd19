package cluster

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// leftoverServer has objects by RESOURCE/NAMESPACE/NAME. Those named "live" are a living run's.
type leftoverServer struct {
	mu      sync.Mutex
	objects map[string]bool
	// only is the one namespace in which the client may list, if there is such a limit.
	only      string
	keepsPods bool
	deleted   []string
}

func (s *leftoverServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_, rest, _ := strings.Cut(r.URL.Path, "/v1/")
	steps, namespace := strings.Split(rest, "/"), ""
	if len(steps) > 2 {
		namespace, steps = steps[1], steps[2:]
	}
	switch r.Method {
	case http.MethodPost:
		var review authorizationv1.SelfSubjectAccessReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Status.Allowed = s.only == "" || s.only == review.Spec.ResourceAttributes.Namespace
		_ = json.NewEncoder(w).Encode(review)
	case http.MethodDelete:
		if s.deleted = append(s.deleted, steps[0]); !s.keepsPods || steps[0] != "pods" {
			delete(s.objects, steps[0]+"/"+namespace+"/"+steps[1])
		}
	default:
		list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ObjectList"}, Items: []metav1.PartialObjectMetadata{}}
		for key := range s.objects {
			parts := strings.Split(key, "/")
			run, age := "dead", 2*longestRun
			if strings.HasSuffix(key, "live") {
				run, age = "live", 0
			}
			if parts[0] == steps[0] && (namespace == "" || namespace == parts[1]) && strings.HasPrefix(RunLabel+"="+run, r.URL.Query().Get("labelSelector")) {
				list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
					Namespace: parts[1], Name: path.Base(key), CreationTimestamp: metav1.NewTime(time.Now().Add(-age)),
					Labels: map[string]string{RunLabel: run}, Annotations: map[string]string{viewMark: run},
				}})
			}
		}
		_ = json.NewEncoder(w).Encode(list)
	}
}

func TestAllThatADeadRunLeftGoesAndItsPodsFirst(t *testing.T) {
	const (
		pod, policy, account = "pods/agents/sandcheck-copy", "networkpolicies/agents/a-sandcheck-1", "serviceaccounts/agents/a-sandcheck-1"
		wide, far            = "clusterrolebindings//a-sandcheck-1", "rolebindings/other/a-sandcheck-1"
	)
	others := []string{"pods/agents/sandcheck-live", "rolebindings/agents/sandcheck-live", "secrets/agents/made-from-ours"}
	for name, c := range map[string]struct {
		server *leftoverServer
		stays  []string
	}{
		"every right":      {&leftoverServer{}, nil},
		"one namespace":    {&leftoverServer{only: "agents"}, []string{wide, far}},
		"a pod that stays": {&leftoverServer{keepsPods: true}, []string{pod, policy, account}},
	} {
		s := c.server
		s.objects = map[string]bool{}
		for _, key := range append([]string{pod, policy, account, wide, far}, others...) {
			s.objects[key] = true
		}
		server := httptest.NewServer(s)
		t.Cleanup(server.Close)
		file := filepath.Join(t.TempDir(), "config")
		config := `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": "` + server.URL + `"}}]}`
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		client, err := Connect(Flags{Kubeconfig: file})
		if err != nil {
			t.Fatal(err)
		}
		client.sweepAll(t.Context(), "agents", 0)
		client.sweepOnce(t.Context(), place{NetworkPolicies.resource(), "agents"})
		client.sweepOnce(t.Context(), place{corev1.SchemeGroupVersion.WithResource("secrets"), "agents"})
		got, want := slices.Sorted(maps.Keys(s.objects)), slices.Sorted(slices.Values(slices.Concat(c.stays, others)))
		if !slices.Equal(got, want) || s.deleted[0] != "pods" {
			t.Errorf("%s: there are %q, want %q; deleted in turn: %q", name, got, want, s.deleted)
		}
	}
}

func TestAContainersErrorOutputAreNotPassedOn(t *testing.T) {
	for reason, isPassedOn := range map[string]bool{"Error": false, "OOMKilled": false, "StartError": true} {
		pod := podNamed("agent")
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: reason, Message: "its words"},
		}}}
		if got := strings.Join(troubles(pod, pod), "; "); strings.Contains(got, "its words") != isPassedOn {
			t.Errorf("%s: %s", reason, got)
		}
	}
}
