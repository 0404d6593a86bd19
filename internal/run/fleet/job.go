package fleet

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// What a shard finds in its pod.
const (
	// IndexVariable is set by Kubernetes.
	IndexVariable  = "JOB_COMPLETION_INDEX"
	ModelPath      = modelFolder + "/" + modelFile
	WitnessKeyPath = witnessFolder + "/" + witnessKey
)

const (
	modelFolder, modelFile    = "/etc/sandcheck/model", "threat-model.json"
	witnessFolder, witnessKey = "/etc/sandcheck/witness", "key"
	// modelAnnotation keeps the threat model in the Job itself, where it cannot change between two shards.
	modelAnnotation = "sandcheck.threat-model"
	// largestModel leaves room in the 256 KiB of an object's annotations, also for the copy that kubectl makes.
	largestModel = 128 << 10

	shardContainer = "sandcheck"
	shardUser      = 65532
	mostShards     = 1000
	// longestName is the limit for a CronJob.
	longestName = 52
	retries     = 3

	// attemptDeadline is the lifetime of helper pods. jobDeadline has room for every retry.
	attemptDeadline = time.Hour
	jobDeadline     = 6 * time.Hour
	// tidyingTime is for a shard that is told to stop to remove its helper pods.
	tidyingTime = time.Minute
	keptFor     = 7 * 24 * time.Hour
)

// Job describes a fleet's Job.
type Job struct {
	Name, Namespace, ServiceAccount, Image string
	Shards                                 int
	// Schedule makes it a CronJob.
	Schedule string
	// Args follow `sandcheck` on each shard's command line.
	Args []string
	// Model is put at ModelPath.
	Model []byte
	// WitnessSecret, if any, names the Secret whose entry "key" is put at WitnessKeyPath.
	WitnessSecret string
}

// YAML returns the manifest of an Indexed Job, or of a CronJob that makes such Jobs.
func (j Job) YAML() ([]byte, error) {
	if err := j.check(); err != nil {
		return nil, err
	}
	meta := metav1.ObjectMeta{Name: j.Name, Namespace: j.Namespace, Labels: j.labels()}
	spec := j.spec()
	if j.Schedule == "" {
		spec.TTLSecondsAfterFinished = new(int32(keptFor.Seconds()))
		return yaml.Marshal(manifest[batchv1.JobSpec]{metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, meta, spec})
	}
	return yaml.Marshal(manifest[batchv1.CronJobSpec]{metav1.TypeMeta{APIVersion: "batch/v1", Kind: "CronJob"}, meta, batchv1.CronJobSpec{
		Schedule: strings.Join(strings.Fields(j.Schedule), " "), ConcurrencyPolicy: batchv1.ForbidConcurrent,
		JobTemplate: batchv1.JobTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: j.labels()}, Spec: spec},
	}})
}

// manifest is an object without a status.
type manifest[Spec batchv1.JobSpec | batchv1.CronJobSpec] struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
}

func (j Job) check() error {
	schedule := strings.Fields(j.Schedule)
	switch {
	case j.Image == "" || strings.ContainsAny(j.Image, " \t\r\n"):
		return fmt.Errorf("--image is %q; name the image that has sandcheck, as deploy/Containerfile builds it", j.Image)
	case j.Shards < 1 || j.Shards > mostShards:
		return fmt.Errorf("--shards is %d; it can be from 1 to %d", j.Shards, mostShards)
	case len(j.Name) > longestName:
		return fmt.Errorf("--name has %d characters; it can have %d", len(j.Name), longestName)
	case j.Schedule != "" && len(schedule) != 5 && !strings.HasPrefix(strings.TrimSpace(j.Schedule), "@"):
		return fmt.Errorf(`--schedule is %q; give cron's five fields in quotes, such as "0 3 * * *", or @daily`, j.Schedule)
	case len(j.Model) > largestModel:
		return fmt.Errorf("the threat model takes %d KiB, and a Job can carry %d; shorten it", len(j.Model)>>10, largestModel>>10)
	}
	return cmp.Or(CheckName("--name", j.Name), CheckName("--job-namespace", j.Namespace),
		checkLongName("--service-account", j.ServiceAccount), checkLongName("--witness-secret", cmp.Or(j.WitnessSecret, "none")))
}

// CheckName refuses what cannot name a namespace, a container or a Job.
func CheckName(flag, name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%s is %q; it takes up to 63 lower-case letters and digits, with hyphens between them", flag, name)
	}
	return nil
}

func checkLongName(flag, name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%s is %q; it takes lower-case letters and digits, with hyphens or dots between them", flag, name)
	}
	return nil
}

func (j Job) labels() map[string]string { return map[string]string{Label: j.Name} }

func (j Job) spec() batchv1.JobSpec {
	return batchv1.JobSpec{
		CompletionMode: new(batchv1.IndexedCompletion),
		Completions:    new(int32(j.Shards)),
		Parallelism:    new(int32(j.Shards)),
		// A shard that keeps failing does not stop the others.
		BackoffLimitPerIndex:  new(int32(retries)),
		ActiveDeadlineSeconds: new(int64(jobDeadline.Seconds())),
		// An eviction uses up no retry.
		PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action:          batchv1.PodFailurePolicyActionIgnore,
			OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		}}},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: j.labels(), Annotations: map[string]string{modelAnnotation: string(j.Model)}},
			Spec:       j.pod(),
		},
	}
}

// pod meets the restricted Pod Security Standard.
func (j Job) pod() corev1.PodSpec {
	pod := corev1.PodSpec{
		// Each attempt is then a pod of its own, with a log of its own.
		RestartPolicy:                 corev1.RestartPolicyNever,
		ActiveDeadlineSeconds:         new(int64(attemptDeadline.Seconds())),
		TerminationGracePeriodSeconds: new(int64(tidyingTime.Seconds())),
		ServiceAccountName:            j.ServiceAccount,
		AutomountServiceAccountToken:  new(true),
		EnableServiceLinks:            new(false),
		NodeSelector:                  map[string]string{corev1.LabelOSStable: "linux"},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(shardUser)), RunAsGroup: new(int64(shardUser)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{j.container()},
	}
	mount := func(name, folder string, source corev1.VolumeSource) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: folder, ReadOnly: true})
	}
	mount("model", modelFolder, corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		{Path: modelFile, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + modelAnnotation + "']"}},
	}}})
	if j.WitnessSecret != "" {
		mount("witness", witnessFolder, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
			SecretName: j.WitnessSecret, Items: []corev1.KeyToPath{{Key: witnessKey, Path: witnessKey}},
		}})
	}
	return pod
}

func (j Job) container() corev1.Container {
	own := func(name, field string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata." + field}}}
	}
	var args []string
	for _, arg := range j.Args {
		// The kubelet would expand $(NAME).
		args = append(args, strings.ReplaceAll(arg, "$", "$$"))
	}
	return corev1.Container{
		Name: shardContainer, Image: j.Image, Command: []string{"sandcheck"}, Args: args,
		Env: []corev1.EnvVar{
			own("POD_NAMESPACE", "namespace"), own("POD_NAME", "name"), own("POD_UID", "uid"),
			{Name: cluster.HolderVariable, Value: "$(POD_NAMESPACE)/$(POD_NAME)/$(POD_UID)"},
		},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("1Gi")},
		},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}
