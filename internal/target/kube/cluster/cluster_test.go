package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// podServer keeps the pods of one namespace, for the moments that a real server cannot be made to wait for.
// The tests in e2e use a real one.
type podServer struct {
	mu    sync.Mutex
	pods  map[string]*corev1.Pod
	lists int
	// onCreate runs once a pod is stored, and before the answer.
	onCreate     func()
	keepsDeletes bool
}

func (s *podServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	refuse := func(code int, reason metav1.StatusReason, message string) {
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, Status: metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
		})
	}
	name := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/agents/pods"), "/")
	switch pod := s.pods[name]; {
	case strings.HasSuffix(name, "/exec"):
		refuse(http.StatusForbidden, metav1.StatusReasonForbidden, `pods "agent" is forbidden: User "ops" cannot create resource "pods/exec"`)
	case r.Method == http.MethodPost:
		if err := json.NewDecoder(r.Body).Decode(&pod); err != nil || s.pods[pod.Name] != nil {
			refuse(http.StatusConflict, metav1.StatusReasonAlreadyExists, "it exists")
			return
		}
		if s.pods[pod.Name] = pod; s.onCreate != nil {
			s.onCreate()
		}
		_ = json.NewEncoder(w).Encode(pod)
	case name == "":
		_ = json.NewEncoder(w).Encode(s.page(r))
	case pod == nil:
		refuse(http.StatusNotFound, metav1.StatusReasonNotFound, "not found")
	case r.Method == http.MethodDelete && s.keepsDeletes:
		refuse(http.StatusForbidden, metav1.StatusReasonForbidden, `User "ops" cannot delete resource "pods"`)
	default:
		if r.Method == http.MethodDelete {
			delete(s.pods, name)
		}
		_ = json.NewEncoder(w).Encode(pod)
	}
}

func (s *podServer) page(r *http.Request) corev1.PodList {
	s.lists++
	query := r.URL.Query()
	limit, _ := strconv.Atoi(query.Get("limit"))
	selector, _ := labels.Parse(query.Get("labelSelector"))
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}}
	for _, name := range s.names() {
		if name > query.Get("continue") && selector.Matches(labels.Set(s.pods[name].Labels)) {
			if list.Items = append(list.Items, *s.pods[name]); len(list.Items) == limit {
				list.Continue = name
				break
			}
		}
	}
	return list
}

func (s *podServer) names() []string { return slices.Sorted(maps.Keys(s.pods)) }

func podNamed(name string) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{Kind: "Pod", APIVersion: "v1"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "agents", UID: "uid", CreationTimestamp: metav1.Now()},
	}
}

func serve(t *testing.T, pods ...*corev1.Pod) (*podServer, *Client) {
	s := &podServer{pods: map[string]*corev1.Pod{}}
	for _, pod := range pods {
		s.pods[pod.Name] = pod
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "config")
	config := `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "namespace": "agents"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`
	if err := os.WriteFile(path, fmt.Appendf(nil, config, server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := Connect(Flags{Kubeconfig: path})
	if err != nil {
		t.Fatal(err)
	}
	return s, client
}

func TestAListHasEveryPage(t *testing.T) {
	var pods []*corev1.Pod
	for i := range 2*pageSize + 1 {
		pods = append(pods, podNamed(fmt.Sprint("agent-", i)))
	}
	s, c := serve(t, pods...)
	if got, err := Pods.List(t.Context(), c, c.Namespace, Filter{}); err != nil || len(got) != len(pods) || s.lists != 3 {
		t.Errorf("%d pods in %d pages: %v", len(got), s.lists, err)
	}
}

func TestCloseRemovesWhatWasCreatedDuringAnInterruptAndNothingElse(t *testing.T) {
	s, c := serve(t, podNamed("users"))
	run := c.Begin()
	if _, err := Pods.Create(t.Context(), run, podNamed("users")); err == nil {
		t.Error("a name that is taken was no error")
	}
	ctx, interrupt := context.WithCancel(t.Context())
	s.onCreate = interrupt
	made, err := Pods.Create(ctx, run, podNamed(""))
	if err != nil || made.Labels[RunLabel] != run.ID || made.Spec.ActiveDeadlineSeconds == nil {
		t.Fatalf("made %v: %v", made, err)
	}
	if err := run.Close(); err != nil {
		t.Error(err)
	}
	if _, err := Pods.Create(t.Context(), run, podNamed("late")); err == nil || !slices.Equal(s.names(), []string{"users"}) {
		t.Errorf("after Close there are %q: %v", s.names(), err)
	}
}

func TestCloseNamesWhatIsLeft(t *testing.T) {
	s, c := serve(t)
	s.keepsDeletes = true
	run := c.Begin()
	if _, err := Pods.Create(t.Context(), run, podNamed("helper")); err != nil {
		t.Fatal(err)
	}
	message := fmt.Sprint(run.Close())
	for _, want := range []string{"helper in namespace agents", "allows delete on pods", RunLabel + "=" + run.ID} {
		if !strings.Contains(message, want) {
			t.Errorf("%q lacks %q", message, want)
		}
	}
}

func TestAForbiddenExecNamesTheRight(t *testing.T) {
	_, c := serve(t)
	err := c.Exec(t.Context(), podNamed("agent"), Command{Args: []string{"true"}, Stdout: io.Discard})
	if !IsForbidden(err) || !strings.Contains(err.Error(), "allows create on pods/exec") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyDeadRunsAreSwept(t *testing.T) {
	left := func(name string, age time.Duration, marks map[string]string) *corev1.Pod {
		pod := podNamed("sandcheck-" + name)
		pod.Labels, pod.Annotations, pod.CreationTimestamp = map[string]string{RunLabel: "other"}, marks, metav1.NewTime(time.Now().Add(-age))
		return pod
	}
	heldBy := func(holder string) map[string]string {
		return map[string]string{viewMark: "elsewhere", holderMark: holder}
	}
	killed := podNamed("killed-shard")
	killed.Status.Phase = corev1.PodFailed
	pods := []*corev1.Pod{
		podNamed("shard"), killed,
		left("alive-here", 0, ownMarks()), left("alive-elsewhere", time.Hour, heldBy("")), left("alive-in-a-shard", 0, heldBy("agents/shard/uid")),
		left("not-ours", 2*longestRun, nil),
		left("dead-of-age", 2*longestRun, heldBy("")), left("dead-killed", 0, heldBy("agents/killed-shard/uid")),
		left("dead-deleted", 0, heldBy("agents/gone/uid")), left("dead-replaced", 0, heldBy("agents/shard/older")),
	}
	if view := ownMarks()[viewMark]; view != "" {
		pods = append(pods, left("dead-here", 0, map[string]string{viewMark: view, processMark: fmt.Sprint(os.Getpid(), "@0")}))
	}
	s, c := serve(t, pods...)
	c.sweepOnce(t.Context(), place{Pods.resource(), "agents"})
	if want := []string{"killed-shard", "sandcheck-alive-elsewhere", "sandcheck-alive-here", "sandcheck-alive-in-a-shard", "sandcheck-not-ours", "shard"}; !slices.Equal(s.names(), want) {
		t.Errorf("there are %q, want %q", s.names(), want)
	}
}

func TestAPodThatCannotStartIsExplainedAtOnce(t *testing.T) {
	container := func(state corev1.ContainerState) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{Name: "main", State: state}}
	}
	for want, status := range map[string]corev1.PodStatus{
		"container main is waiting: ImagePullBackOff: no such image": {
			Phase: corev1.PodPending, ContainerStatuses: container(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "no such image"}}),
		},
		"container main ended with exit code 137: OOMKilled": {
			Phase: corev1.PodFailed, ContainerStatuses: container(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}}),
		},
		"it was evicted: low on disk": {Phase: corev1.PodFailed, Reason: "Evicted", Message: "low on disk"},
	} {
		pod := podNamed("agent")
		pod.Status = status
		_, c := serve(t, pod)
		if _, err := c.AwaitRunning(t.Context(), pod, "main", time.Minute); fmt.Sprint(err) != "pod agents/agent did not start: "+want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
