package cluster

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sandcheck/sandcheck/internal/host/process"
)

// HolderVariable names the pod that sandcheck itself runs in, as NAMESPACE/NAME/UID. With it, a run anywhere
// can tell that this one is dead.
const HolderVariable = "SANDCHECK_POD"

// The annotations that tell a later run whether an object's maker is alive.
const (
	// viewMark tells apart the users, boots and PID namespaces in which processMark means something.
	viewMark    = "sandcheck.view"
	processMark = "sandcheck.process"
	holderMark  = "sandcheck.holder"
)

// longestRun is when a run that cannot be seen from here is taken for dead.
const longestRun = 24 * time.Hour

func ownMarks() map[string]string {
	view, birth := process.Own()
	return map[string]string{viewMark: view, processMark: birth, holderMark: os.Getenv(HolderVariable)}
}

// sweepOnce removes what dead runs left of a kind in a namespace, as far as it may.
func (c *Client) sweepOnce(ctx context.Context, p place) {
	once, _ := c.swept.LoadOrStore(p, new(sync.Once))
	once.(*sync.Once).Do(func() {
		// Another run's leavings are no reason for this one to fail.
		_ = c.each(ctx, p, Filter{Labels: RunLabel}, func(object *unstructured.Unstructured) error {
			if c.isAbandoned(ctx, object) {
				_ = c.discard(ctx, p, object)
			}
			return nil
		})
	})
}

// isAbandoned reports whether the run that made an object is known to be over.
func (c *Client) isAbandoned(ctx context.Context, object *unstructured.Unstructured) bool {
	marks := object.GetAnnotations()
	view, isMarked := marks[viewMark]
	// What a user or a controller has made from a run's object may have its marks, under another name.
	if !isMarked || !strings.Contains(object.GetName(), "sandcheck-") {
		return false
	}
	if ended, known := process.HasEnded(view, marks[processMark]); known {
		return ended
	}
	if holder := strings.Split(marks[holderMark], "/"); len(holder) == 3 {
		pod, err := Pods.Get(ctx, c, holder[0], holder[1])
		if err == nil {
			return string(pod.UID) != holder[2] || HasFinished(pod)
		}
		if IsNotFound(err) {
			return true
		}
	}
	return time.Since(object.GetCreationTimestamp().Time) > longestRun
}
