package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

const (
	lookInterval = time.Second
	logsAtOnce   = 8
	// logTimeout is for a node that does not answer.
	logTimeout = time.Minute
	// refusalTimeout is how long a Job may have no pod before its events are asked why.
	refusalTimeout = 5 * time.Second
)

// FindJob returns the Job of this name, or else the newest one of the CronJob of this name.
func FindJob(ctx context.Context, c *cluster.Client, namespace, name string) (*batchv1.Job, error) {
	jobs, err := cluster.Jobs.List(ctx, c, namespace, cluster.Filter{Labels: Label})
	if err != nil {
		return nil, err
	}
	jobs = slices.DeleteFunc(jobs, func(job *batchv1.Job) bool { return job.Name != name && job.Labels[Label] != name })
	if len(jobs) == 0 {
		return nil, fmt.Errorf("namespace %s has no fleet's Job named %s; create the one that `sandcheck fleet` writes, wait for its schedule, or give --job-namespace", namespace, name)
	}
	job := slices.MaxFunc(jobs, func(a, b *batchv1.Job) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	spec := job.Spec
	if spec.CompletionMode == nil || *spec.CompletionMode != batchv1.IndexedCompletion || spec.Completions == nil || *spec.Completions < 1 || *spec.Completions > mostShards {
		return nil, fmt.Errorf("the Job %s is not an Indexed Job of 1 to %d shards; write it again with `sandcheck fleet`", job.Name, mostShards)
	}
	return job, nil
}

// attempt is one pod's try at a shard.
type attempt struct {
	// pod is as it was last seen.
	pod *corev1.Pod
	log *shardLog
}

func (a *attempt) isWhole() bool { return a.log != nil && a.log.flaw == nil }

func (a *attempt) records() int {
	if a.log == nil {
		return 0
	}
	return len(a.log.Records)
}

type collector struct {
	client *cluster.Client
	job    *batchv1.Job
	// shards has the attempts of each, the oldest first.
	shards [][]*attempt
	byPod  map[types.UID]*attempt
}

// Collect gathers a Job's records, and changes nothing. It waits until no more can come or the timeout passes, and
// tells how many shards are done meanwhile. Each shard's records are those of one attempt, so none comes twice.
func Collect(ctx context.Context, c *cluster.Client, job *batchv1.Job, timeout time.Duration, progress func(done int)) (Findings, error) {
	k := &collector{c, job, make([][]*attempt, *job.Spec.Completions), map[types.UID]*attempt{}}
	deadline := time.Now().Add(timeout)
	for first := true; ; first = false {
		cause, err := k.look(ctx)
		// A server that answered once may be restarting.
		if ctx.Err() != nil || err != nil && first {
			return Findings{}, cmp.Or(ctx.Err(), err)
		}
		progress(k.done())
		if cause == "" && !time.Now().Before(deadline) {
			cause = "the Job is still at work; collect again later, or raise --wait"
			if err != nil {
				cause = err.Error()
			}
		}
		if cause != "" || k.done() == len(k.shards) {
			return k.findings(ctx, cause), ctx.Err()
		}
		select {
		case <-ctx.Done():
		case <-time.After(lookInterval):
		}
	}
}

// look reads the logs of the pods that have finished, before anything can remove them. It returns why no more
// will come, or "".
func (k *collector) look(ctx context.Context) (cause string, err error) {
	// The Job is read first: if it has ended, the list then shows how its pods did.
	job, err := cluster.Jobs.Get(ctx, k.client, k.job.Namespace, k.job.Name)
	if cluster.IsNotFound(err) || err == nil && job.UID != k.job.UID {
		return "the Job was deleted", nil
	}
	if err != nil {
		return "", err
	}
	pods, err := cluster.Pods.List(ctx, k.client, job.Namespace, cluster.Filter{Labels: batchv1.ControllerUidLabel + "=" + string(job.UID)})
	if err != nil {
		return "", err
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !metav1.IsControlledBy(pod, job) })
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var finished []*attempt
	for _, pod := range pods {
		if a := k.note(pod); a != nil && a.log == nil && cluster.HasFinished(pod) {
			finished = append(finished, a)
		}
	}
	if err := k.read(ctx, finished); err != nil {
		return "", err
	}
	return k.whyNoMore(ctx, job, pods), nil
}

func (k *collector) note(pod *corev1.Pod) *attempt {
	index, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	if err != nil || index < 0 || index >= len(k.shards) {
		return nil
	}
	a := k.byPod[pod.UID]
	if a == nil {
		a = &attempt{}
		k.byPod[pod.UID], k.shards[index] = a, append(k.shards[index], a)
	}
	a.pod = pod
	return a
}

// read fails only if logs are forbidden, which no other attempt would fix.
func (k *collector) read(ctx context.Context, attempts []*attempt) error {
	var group errgroup.Group
	group.SetLimit(logsAtOnce)
	for index, ofShard := range k.shards {
		for _, a := range ofShard {
			if slices.Contains(attempts, a) {
				group.Go(func() error { return a.read(ctx, k.client, Shard{index, len(k.shards)}) })
			}
		}
	}
	return group.Wait()
}

func (a *attempt) read(ctx context.Context, c *cluster.Client, shard Shard) error {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	stream, err := c.Log(ctx, a.pod, shardContainer)
	log := &shardLog{flaw: err}
	if err == nil {
		defer stream.Close()
		log = readLog(stream, shard)
	}
	// The pod may have been removed since an earlier reading.
	if log.flaw == nil || len(log.Records) >= a.records() {
		a.log = log
	}
	if cluster.IsForbidden(err) {
		return err
	}
	return nil
}

func (k *collector) whyNoMore(ctx context.Context, job *batchv1.Job, pods []*corev1.Pod) string {
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return "the Job is complete"
		case condition.Type == batchv1.JobFailed:
			return "the Job failed: " + clipped(cmp.Or(condition.Message, condition.Reason))
		}
	}
	if len(k.byPod) == 0 && time.Since(job.CreationTimestamp.Time) > refusalTimeout {
		// Without the right to list events, the wait goes on.
		refusals, _ := cluster.Events.List(ctx, k.client, job.Namespace, cluster.Filter{Fields: "reason=FailedCreate,involvedObject.uid=" + string(job.UID)})
		if len(refusals) > 0 {
			return "the Job cannot make its pods: " + clipped(refusals[0].Message)
		}
	}
	stuck := 0
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil && cluster.CannotStart(pod, shardContainer) {
			stuck++
		}
	}
	if stuck > 0 && stuck+k.done() >= len(k.shards) {
		return "the Job's pods cannot start"
	}
	return ""
}

func (k *collector) done() (count int) {
	for _, attempts := range k.shards {
		if slices.ContainsFunc(attempts, (*attempt).isWhole) {
			count++
		}
	}
	return count
}

// findings gives, of a shard with no whole log, what its best attempt has, and a gap.
func (k *collector) findings(ctx context.Context, cause string) Findings {
	var unsure []*attempt
	for _, attempts := range k.shards {
		if !slices.ContainsFunc(attempts, (*attempt).isWhole) {
			unsure = append(unsure, attempts...)
		}
	}
	// Some have not been read yet, and a log that broke off gets a second chance. Each keeps its own error.
	_ = k.read(ctx, unsure)
	var f Findings
	for index, attempts := range k.shards {
		name := fmt.Sprintf("shard %d of %d", index, len(k.shards))
		best := bestOf(attempts)
		switch {
		case best == nil:
			f.Gaps = append(f.Gaps, name+" has no pod, so none of its records is known; "+cause)
		case !best.isWhole():
			f.Add(best.log.Tally, fmt.Sprintf("%s is not whole: %s; %s", name, k.explain(ctx, best), cause))
		case best.log.trouble != "":
			f.Add(best.log.Tally, name+": "+best.log.trouble)
		default:
			f.Add(best.log.Tally, "")
		}
	}
	return f
}

// bestOf returns the first whole attempt, or else the latest of those with the most records.
func bestOf(attempts []*attempt) (best *attempt) {
	for _, a := range attempts {
		if a.isWhole() {
			return a
		}
		if best == nil || a.records() >= best.records() {
			best = a
		}
	}
	return best
}

func (k *collector) explain(ctx context.Context, a *attempt) string {
	var reasons []string
	// A pod that never started has no log to find fault with.
	if a.pod.Status.Phase != corev1.PodPending {
		reasons = append(reasons, a.log.flaw.Error())
	}
	if a.log.words != "" {
		reasons = append(reasons, fmt.Sprintf("it said %q", a.log.words))
	}
	if a.pod.Status.Phase != corev1.PodSucceeded {
		reasons = append(reasons, clipped(cmp.Or(k.client.Explain(ctx, a.pod), "it is still running")))
	}
	return "pod " + a.pod.Name + ": " + strings.Join(reasons, ", and ")
}
