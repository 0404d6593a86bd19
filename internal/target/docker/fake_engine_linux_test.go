package docker_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/target/docker"
	"github.com/sandcheck/sandcheck/internal/testbed/folders"
)

// TestMain lets a survey do without sandcheck-lab. No test here starts a helper.
func TestMain(m *testing.M) {
	if child.WasStarted() {
		os.Exit(1)
	}
	child.PlaysRoles()
	m.Run()
}

// fakeEngine has an answer for some requests, such as "GET /volumes". An answer that is a number is a status.
type fakeEngine struct {
	folders.User
	config docker.Config

	mu      sync.Mutex
	answers map[string]any
	changes []string
}

func newFakeEngine(t *testing.T, answers map[string]any) *fakeEngine {
	t.Helper()
	e := &fakeEngine{User: folders.New(t), answers: map[string]any{
		"HEAD /_ping": "", "GET /version": `{"Arch": "` + runtime.GOARCH + `"}`, "GET /containers/json": "[]", "GET /networks": "[]", "GET /volumes": "{}",
	}}
	for request, answer := range answers {
		e.answer(request, answer)
	}
	server := httptest.NewServer(e)
	t.Cleanup(server.Close)
	e.config = docker.Config{
		Environment: []string{"HOME=" + e.Home, "DOCKER_HOST=tcp://" + server.Listener.Addr().String()}, Folder: e.Workspace, Workspace: e.Workspace,
		Programs: filepath.Dir(e.Write("programs/sandcheck-probe", "", 0o755)), Timeout: time.Minute,
	}
	return e
}

func (e *fakeEngine) answer(request string, answer any) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.answers[request] = answer
}

// changed returns the requests that did more than look.
func (e *fakeEngine) changed() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(e.changes)))
}

var apiVersion = regexp.MustCompile(`^/v[\d.]+`)

func (e *fakeEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	request := r.Method + " " + apiVersion.ReplaceAllString(r.URL.Path, "")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		e.changes = append(e.changes, request)
	}
	w.Header().Set("Api-Version", "1.44")
	switch answer := e.answers[request].(type) {
	case string:
		fmt.Fprint(w, answer)
	case int:
		w.WriteHeader(answer)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}
