package testbed

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
- {level: RequestResponse, userGroups: [` + auditedGroup + `, "system:serviceaccounts"], verbs: [create]}
- {level: Metadata, userGroups: [` + auditedGroup + `, "system:serviceaccounts"]}
`

// Request is a request for a resource, as the API server's audit log has it.
type Request struct {
	Verb, Group string
	Resource    string // as in a Role: "pods" or "pods/exec"
	Namespace   string
	Name        string
	Status      int
	// IsAuthorized says that RBAC allowed it. Admission may still have refused it.
	IsAuthorized bool

	created string // the path of the object that it made
}

// Requests lists what a user from SignIn, or a service account, has asked of the API server so far.
func (c *Cluster) Requests(t testing.TB, user string) []Request {
	t.Helper()
	log, err := os.ReadFile(c.folder + "/audit.json")
	if err != nil {
		t.Fatal(err)
	}
	var all []Request
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) || !bytes.Contains(line, []byte(`"username":"`+user+`"`)) {
			continue
		}
		var event struct {
			Verb, RequestURI string
			ObjectRef        struct{ APIGroup, Resource, Subresource, Namespace, Name string }
			Annotations      struct {
				Decision string `json:"authorization.k8s.io/decision"`
			}
			ResponseStatus struct{ Code int }
			ResponseObject struct{ Metadata struct{ Name, UID string } }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			t.Fatal(err)
		}
		object, made := event.ObjectRef, event.ResponseObject.Metadata
		r := Request{
			Verb: event.Verb, Group: object.APIGroup, Resource: path.Join(object.Resource, object.Subresource), Namespace: object.Namespace, Name: object.Name,
			Status: event.ResponseStatus.Code, IsAuthorized: event.Annotations.Decision == "allow",
		}
		if collection, _, _ := strings.Cut(event.RequestURI, "?"); r.Status == http.StatusCreated && made.UID != "" {
			r.Name, r.created = made.Name, collection+"/"+made.Name
		}
		if r.Resource != "" {
			all = append(all, r)
		}
	}
	return all
}

// Leftovers lists the API paths of all that a user created and that still exists, with " (terminating)"
// after those on their way out. Unlike Contents it sees every namespace, and no other test's objects.
func (c *Cluster) Leftovers(t testing.TB, user string) []string {
	t.Helper()
	var left []string
	for _, r := range c.Requests(t, user) {
		if r.created == "" {
			continue
		}
		var object struct {
			Metadata struct{ DeletionTimestamp string }
		}
		switch err := c.Get(r.created, &object); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			t.Fatal(err)
		case object.Metadata.DeletionTimestamp != "":
			left = append(left, r.created+" (terminating)")
		default:
			left = append(left, r.created)
		}
	}
	return left
}
