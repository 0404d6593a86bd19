package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
)

// RunLabel is on all that a Run creates. Its value is the Run's ID.
const RunLabel = "sandcheck.run"

const (
	// podLifetime ends a pod whose run crashed, if no later run comes to remove it.
	podLifetime = time.Hour
	// removalTimeout is how long a kubelet gets to confirm that a pod has ended.
	removalTimeout = 2 * time.Minute
	pollInterval   = 200 * time.Millisecond
)

// Run owns short-lived objects. It is safe for concurrent use, and a Client may have many.
type Run struct {
	// ID is random, and fit for a name or a label.
	ID string

	client *Client
	// creating is held for reading by each Create, so that Close sees them all.
	creating sync.RWMutex
	closed   bool
	mu       sync.Mutex
	names    int
	made     []made
}

type made struct {
	place
	name string
}

// Begin starts a run, which its caller must Close.
func (c *Client) Begin() *Run {
	return &Run{ID: strings.ToLower(rand.Text()[:10]), client: c}
}

// Name returns a new name, such as sandcheck-witness-k3vq7d2mxa-1.
func (r *Run) Name(purpose string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names++
	return fmt.Sprintf("sandcheck-%s-%s-%d", purpose, r.ID, r.names)
}

// Create makes an object that the run's Close removes. The object states its own namespace, and gets a name
// if it has none. A later run removes it only if its name has "sandcheck-" in it. A pod with no
// activeDeadlineSeconds gets an hour. The first Create of a kind in a namespace also removes what dead runs
// left there. It needs the verbs create, get, list and delete.
func (k Kind[T]) Create(ctx context.Context, r *Run, object *T) (*T, error) {
	encoded, err := k.encode(object)
	if err != nil {
		return nil, err
	}
	if encoded.GetName() == "" {
		encoded.SetName(r.Name(strings.ToLower(k.Kind)))
	}
	encoded.SetLabels(labels.Merge(encoded.GetLabels(), map[string]string{RunLabel: r.ID}))
	encoded.SetAnnotations(labels.Merge(encoded.GetAnnotations(), ownMarks()))
	if spec, ok := encoded.Object["spec"].(map[string]any); ok && k.resource() == Pods.resource() && spec["activeDeadlineSeconds"] == nil {
		spec["activeDeadlineSeconds"] = int64(podLifetime.Seconds())
	}
	m := made{place{k.resource(), encoded.GetNamespace()}, encoded.GetName()}
	r.client.sweepOnce(ctx, m.place)

	r.creating.RLock()
	defer r.creating.RUnlock()
	if r.closed {
		return nil, fmt.Errorf("%s: the run is over", m.request("create", m.name))
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A request that was broken off might still take effect, after Close had looked.
	created, err := k.submit(context.WithoutCancel(ctx), r.client, encoded)
	if !isRefusal(err) {
		r.mu.Lock()
		r.made = append(r.made, m)
		r.mu.Unlock()
	}
	return created, err
}

// isRefusal reports whether a request is known to have changed nothing.
func isRefusal(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code/100 == 4
}

// Close removes all that the run created and waits until it is gone, also after Ctrl-C. An error names what
// is left.
func (r *Run) Close() error {
	r.creating.Lock()
	defer r.creating.Unlock()
	all := r.made
	r.closed, r.made = true, nil
	ctx, cancel := context.WithTimeout(context.Background(), removalTimeout)
	defer cancel()
	failures := make([]error, len(all))
	var removals sync.WaitGroup
	for i, m := range all {
		removals.Go(func() { failures[i] = r.remove(ctx, m) })
	}
	removals.Wait()
	return errors.Join(failures...)
}

func (r *Run) remove(ctx context.Context, m made) error {
	asked := false
	var last error
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		object, err := r.client.at(m.place).Get(ctx, m.name, metav1.GetOptions{})
		if IsNotFound(err) || err == nil && object.GetLabels()[RunLabel] != r.ID {
			return true, nil
		}
		if err = r.client.failed(m.request("get", m.name), err); err == nil && !asked {
			err = r.client.discard(ctx, m.place, object)
			asked = err == nil
		}
		if ctx.Err() == nil {
			last = err
		}
		// A server that is busy or restarting gets another try.
		if isRefusal(err) && !apierrors.IsTooManyRequests(err) {
			return false, err
		}
		return false, nil
	})
	if err == nil {
		return nil
	}
	if last == nil {
		last = fmt.Errorf("it is still there %s after it was deleted", removalTimeout)
	}
	return fmt.Errorf("%s: %w; remove it by its label, %s=%s", m.request("remove", m.name), last, RunLabel, r.ID)
}

// discard deletes exactly this object, quickly. With no grace at all, the server would forget a pod whose
// processes still run.
func (c *Client) discard(ctx context.Context, p place, object *unstructured.Unstructured) error {
	return c.delete(ctx, p, object.GetName(), metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(1)), Preconditions: metav1.NewUIDPreconditions(string(object.GetUID())),
	})
}
