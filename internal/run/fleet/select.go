// Package fleet checks many pods: it chooses them, shares them out among the shards of a Job, writes that
// Job, and gathers the records from the shards' logs. How one pod is checked is its caller's business.
package fleet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// Label is on a fleet's Job and on its pods. Its value is the fleet's name.
const Label = "sandcheck.fleet"

// Pod names a pod.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

func comparePods(a, b Pod) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

// Shard is one of Count parts of the work, counted from 0.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Whole is all of the work.
func Whole() Shard { return Shard{0, 1} }

// Has goes by the name alone, so that shards agree though each lists the pods at another moment.
func (s Shard) Has(p Pod) bool {
	sum := sha256.Sum256([]byte(p.String()))
	return binary.BigEndian.Uint64(sum[:])%uint64(s.Count) == uint64(s.Index)
}

// Selection is what a selector matched, in the order of the names.
type Selection struct {
	Pods    []Pod     `json:"pods"`
	Skipped []Skipped `json:"skipped,omitempty"`
}

// Skipped is a pod that matched, and is no sandbox to check.
type Skipped struct {
	Pod
	Why string `json:"why"`
}

// CheckSelector refuses what is no label selector, or would match every pod by accident.
func CheckSelector(selector string) error {
	if strings.TrimSpace(selector) == "" {
		return errors.New("--selector is empty; give it labels, such as app=agent")
	}
	if _, err := labels.Parse(selector); err != nil {
		return fmt.Errorf("--selector: %w; write it as for kubectl, such as app=agent,tier!=test", err)
	}
	return nil
}

// Select lists a shard's part of the pods that match, in a namespace or, for "", in all of them.
func Select(ctx context.Context, c *cluster.Client, namespace, selector string, shard Shard) (Selection, error) {
	var s Selection
	err := cluster.Pods.Each(ctx, c, namespace, cluster.Filter{Labels: selector}, func(pod *corev1.Pod) {
		p := Pod{pod.Namespace, pod.Name}
		if !shard.Has(p) {
			return
		}
		if why := whySkipped(pod); why != "" {
			s.Skipped = append(s.Skipped, Skipped{p, why})
		} else {
			s.Pods = append(s.Pods, p)
		}
	})
	slices.SortFunc(s.Pods, comparePods)
	return s, err
}

func whySkipped(pod *corev1.Pod) string {
	switch {
	// A copy has its original's labels, so that the same policies apply to it.
	case pod.Labels[cluster.RunLabel] != "", pod.Labels[Label] != "":
		return "labelled as sandcheck's own"
	case cluster.HasFinished(pod):
		return "finished"
	}
	return ""
}
