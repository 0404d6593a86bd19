package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// IsNotFound reports whether an object, or its whole kind, is not in the cluster.
func IsNotFound(err error) bool { return apierrors.IsNotFound(err) }

// IsForbidden reports whether RBAC or admission refused a request.
func IsForbidden(err error) bool {
	// SPDY keeps only the text of some refusals.
	_, refusal, _ := strings.Cut(fmt.Sprint(err), "unable to upgrade connection: ")
	return apierrors.IsForbidden(err) || strings.Contains(refusal, " is forbidden: ")
}

// request is what was asked of the server, in RBAC's words.
type request struct{ verb, resource, namespace, name string }

func (r request) String() string {
	words := strings.TrimSpace(r.verb + " " + r.resource + " " + r.name)
	if r.namespace != "" {
		words += " in namespace " + r.namespace
	}
	return words
}

// failed adds to an error what was asked, and what to do about it.
func (c *Client) failed(r request, err error) error {
	if err == nil {
		return nil
	}
	unsent, isTransport := errors.AsType[*url.Error](err)
	switch {
	// Admission and quotas answer with the same status as RBAC, and no role would help there.
	case IsForbidden(err) && strings.Contains(err.Error(), " cannot "+r.verb+" "):
		return fmt.Errorf("%s: %w; sandcheck's account needs a role that allows %s on %s", r, err, r.verb, r.resource)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%s: %w; the API server does not accept the kubeconfig's credentials", r, err)
	case isTransport && !errors.Is(err, context.Canceled):
		return fmt.Errorf("%s: no answer from the API server at %s: %w", r, c.Server(), unsent.Err)
	}
	return fmt.Errorf("%s: %w", r, err)
}
