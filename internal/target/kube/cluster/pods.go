package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// explainTimeout bounds the requests that only improve a message.
const explainTimeout = 10 * time.Second

// AwaitRunning waits until a pod has an address and the named container runs, or all of them for "". It gives
// up early on a pod that cannot start, and its error says why.
func (c *Client) AwaitRunning(ctx context.Context, pod *corev1.Pod, container string, timeout time.Duration) (*corev1.Pod, error) {
	latest := pod
	hopeless := errors.New("hopeless")
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(context.Context) (bool, error) {
		now, err := Pods.Get(ctx, c, pod.Namespace, pod.Name)
		if IsNotFound(err) || err == nil && now.UID != pod.UID {
			return false, hopeless
		}
		if err != nil {
			return false, err
		}
		latest = now
		if IsRunning(now, container) {
			return true, nil
		}
		if CannotStart(now, container) {
			return false, hopeless
		}
		return false, nil
	})
	switch {
	case err == nil:
		return latest, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, hopeless):
		return nil, fmt.Errorf("pod %s/%s did not start: %s", pod.Namespace, pod.Name, c.explain(ctx, latest))
	case wait.Interrupted(err):
		return nil, fmt.Errorf("pod %s/%s did not start within %s: %s", pod.Namespace, pod.Name, timeout, c.explain(ctx, latest))
	}
	return nil, err
}

func (c *Client) explain(ctx context.Context, pod *corev1.Pod) string {
	return cmp.Or(c.Explain(ctx, pod), "the cluster gives no reason")
}

// AwaitGone waits, for as long as ctx lasts, until a pod is no longer in the cluster.
func (c *Client) AwaitGone(ctx context.Context, pod *corev1.Pod) error {
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		now, err := Pods.Get(ctx, c, pod.Namespace, pod.Name)
		if IsNotFound(err) {
			return true, nil
		}
		return err == nil && now.UID != pod.UID, err
	})
}

// IsRunning reports whether a pod has an address, is not being deleted, and runs the named container, or all
// of its ordinary ones for "".
func IsRunning(pod *corev1.Pod, container string) bool {
	if pod.DeletionTimestamp != nil || pod.Status.PodIP == "" || HasFinished(pod) {
		return false
	}
	runs := func(name string) bool {
		return slices.ContainsFunc(statuses(pod), func(s corev1.ContainerStatus) bool { return s.Name == name && s.State.Running != nil })
	}
	if container != "" {
		return runs(container)
	}
	return !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return !runs(c.Name) })
}

// HasFinished reports whether all of a pod's containers have ended for good.
func HasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
}

// CannotStart reports whether waiting for a container, or for all with "", is of no use.
// An unschedulable pod may yet get a new node.
func CannotStart(pod *corev1.Pod, container string) bool {
	if pod.DeletionTimestamp != nil || HasFinished(pod) {
		return true
	}
	lasting := []string{"ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError", "RunContainerError", "CrashLoopBackOff"}
	for i, s := range statuses(pod) {
		isInit, isWanted := i < len(pod.Status.InitContainerStatuses), container == "" || container == s.Name
		if (isInit || isWanted) && s.State.Waiting != nil && slices.Contains(lasting, s.State.Waiting.Reason) {
			return true
		}
		if !isInit && isWanted && s.State.Terminated != nil && pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
			return true
		}
	}
	return false
}

// Explain says what has befallen a pod since it was read: why it does not start, or that it was evicted,
// deleted or restarted. It returns "" if the pod runs as it did, or if that cannot be found out.
func (c *Client) Explain(ctx context.Context, pod *corev1.Pod) string {
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()
	now, err := Pods.Get(ctx, c, pod.Namespace, pod.Name)
	if IsNotFound(err) || err == nil && now.UID != pod.UID {
		return "it was evicted or deleted"
	}
	if err != nil {
		return ""
	}
	reasons := troubles(pod, now)
	saysWhy := func(s corev1.ContainerStatus) bool { return s.State.Waiting != nil && s.State.Waiting.Message != "" }
	if now.Status.Phase == corev1.PodPending && now.Spec.NodeName != "" && !slices.ContainsFunc(statuses(now), saysWhy) {
		// A volume that cannot be mounted, or a runtime that is missing, shows only in events.
		if warning := c.lastWarning(ctx, now); warning != "" {
			reasons = append(reasons, warning)
		}
	}
	return strings.Join(reasons, "; ")
}

// troubles reads from a pod's status what is wrong with it.
func troubles(before, now *corev1.Pod) []string {
	for _, condition := range now.Status.Conditions {
		if condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue {
			return []string{words("it was evicted", condition.Reason, condition.Message)}
		}
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return []string{words("no node takes it", condition.Reason, condition.Message)}
		}
	}
	switch {
	case now.Status.Reason == "Evicted":
		return []string{words("it was evicted", now.Status.Message)}
	case now.DeletionTimestamp != nil:
		return []string{"it was deleted"}
	case now.Status.Reason != "":
		return []string{words(now.Status.Reason, now.Status.Message)}
	}
	restarts := map[string]int32{}
	for _, s := range statuses(before) {
		restarts[s.Name] = s.RestartCount
	}
	var found []string
	for i, s := range statuses(now) {
		name, ended := "container "+s.Name, s.State.Terminated
		switch {
		case s.State.Waiting != nil && s.State.Waiting.Reason != "PodInitializing":
			found = append(found, words(name+" is waiting", s.State.Waiting.Reason, s.State.Waiting.Message))
		case ended != nil && (ended.ExitCode != 0 || i >= len(now.Status.InitContainerStatuses)):
			found = append(found, words(fmt.Sprintf("%s ended with exit code %d", name, ended.ExitCode), ended.Reason, runtimesMessage(ended)))
		case s.RestartCount > restarts[s.Name]:
			found = append(found, name+" was restarted")
		case s.State.Running != nil && i < len(now.Status.InitContainerStatuses) && now.Status.Phase == corev1.PodPending:
			found = append(found, "init "+name+" is still running")
		}
	}
	if len(found) == 0 && now.Status.Phase != corev1.PodRunning {
		return []string{"its phase is " + string(now.Status.Phase)}
	}
	return found
}

// runtimesMessage leaves out a container's own error output: it may be the end of its log, with secrets.
func runtimesMessage(ended *corev1.ContainerStateTerminated) string {
	if ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun" {
		return ended.Message
	}
	return ""
}

func words(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

func (c *Client) lastWarning(ctx context.Context, pod *corev1.Pod) string {
	var last corev1.Event
	// Without the right to list events, the status alone must do.
	_ = Events.Each(ctx, c, pod.Namespace, Filter{Fields: "type=Warning,involvedObject.uid=" + string(pod.UID)}, func(e *corev1.Event) {
		if !e.LastTimestamp.Before(&last.LastTimestamp) {
			last = *e
		}
	})
	return last.Message
}
