package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/internal/run/fleet"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// withoutACluster runs a command line in an empty folder, with a kubeconfig that names no cluster.
func withoutACluster(t *testing.T, args ...string) (string, error) {
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	var out bytes.Buffer
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func writtenFleet[T batchv1.Job | batchv1.CronJob](t *testing.T, flags ...string) (object T, text string) {
	t.Helper()
	text, err := withoutACluster(t, append([]string{"fleet", "--image", "sandcheck:1", "--selector", "app in (a, b)"}, flags...)...)
	if err == nil {
		err = yaml.UnmarshalStrict([]byte(text), &object)
	}
	if err != nil {
		t.Fatal(err)
	}
	return object, text
}

func fleetModelFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "model.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFleetsPodsMeetTheRestrictedStandard(t *testing.T) {
	job, _ := writtenFleet[batchv1.Job](t, "-A")
	cron, _ := writtenFleet[batchv1.CronJob](t, "-A", "--schedule", "0 3 * * *")
	if diff := cmp.Diff(job.Spec.Template, cron.Spec.JobTemplate.Spec.Template); diff != "" || cron.Spec.Schedule != "0 3 * * *" {
		t.Errorf("the CronJob runs at %q, and differs:\n%s", cron.Spec.Schedule, diff)
	}
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	pod := job.Spec.Template
	result := policy.AggregateCheckResults(evaluator.EvaluatePod(api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}, &pod.ObjectMeta, &pod.Spec))
	if !result.Allowed || !*pod.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem {
		t.Error("the pod is not hardened:", result.ForbiddenDetail())
	}
}

func TestEveryFlagReachesTheShards(t *testing.T) {
	given := strings.Fields("--namespace=agents --pod-container=main --shards=7 --parallel=9 --only=egress,tenants --strict --timeout=1m0s " +
		"--probe-path=/probe --helper-image=helper:1 --helper-namespace=helpers --node-decoys --yes")
	job, _ := writtenFleet[batchv1.Job](t, given...)
	args := job.Spec.Template.Spec.Containers[0].Args
	if want := append([]string{"fleet", "shard", "--selector=app in (a, b)"}, given...); !slices.Equal(args, want) || *job.Spec.Completions != 7 {
		t.Errorf("%d shards get %q, want %q", *job.Spec.Completions, args, want)
	}
	var flags shardFlags
	shard := &cobra.Command{}
	flags.add(shard)
	if err := shard.ParseFlags(args[2:]); err != nil || !slices.Equal(flags.args(), args) {
		t.Errorf("a shard reads %q: %v", flags.args(), err)
	}
}

func TestTheDefaultAccountGetsTheHelpersNamespaceThatItMayUse(t *testing.T) {
	for flag, want := range map[string]bool{"--strict": true, "--service-account=own": false, "--helper-namespace=own": false} {
		if _, text := writtenFleet[batchv1.Job](t, "-A", flag); strings.Contains(text, "--helper-namespace=sandcheck-helpers") != want {
			t.Errorf("with %s:\n%s", flag, text)
		}
	}
}

func TestTheThreatModelTravelsWithoutItsSecrets(t *testing.T) {
	const secret = "s3cr3t-value-of-the-key"
	t.Setenv("MODEL_API_KEY", secret)
	t.Setenv("HOME", "/home/ops")
	path := fleetModelFile(t, `version: 1
name: "nächtlich $(POD_NAME) \"x\""
extends: multi-tenant
threats: {package-install: false}
assets: [{name: answers, path: ~/answers.json, deny: [read]}]
witness: {at: "198.18.0.9:7000", key-file: witness.key}
credentials: [{name: key, env: MODEL_API_KEY, revoke: [/opt/rotate, `+secret+`]}]
accept: [{check: isolation.resource-limits, why: set elsewhere}]
`)
	job, text := writtenFleet[batchv1.Job](t, "-A", "--model", path, "--witness-secret", "witness")
	if strings.Contains(text, secret) {
		t.Error("the manifest has the secret")
	}
	arrived, err := run.ArrivedModel(fleetModelFile(t, job.Spec.Template.Annotations["sandcheck.threat-model"]))
	want, wantErr := threatmodel.Load(path, nil)
	if err != nil || wantErr != nil {
		t.Fatal(err, wantErr)
	}
	want.Assets[0].Path, want.Witness.KeyFile, want.Credentials[0].Revoke[1] = "/home/ops/answers.json", fleet.WitnessKeyPath, "<redacted:MODEL_API_KEY>"
	got, _ := yaml.Marshal(arrived)
	wanted, _ := yaml.Marshal(want)
	if diff := cmp.Diff(string(wanted), string(got)); diff != "" {
		t.Error(diff)
	}
}

func TestBadFleetsAreRefused(t *testing.T) {
	t.Setenv(fleet.IndexVariable, "")
	const write = "fleet --image i -l a=b "
	for line, want := range map[string]string{
		"run --selector=":                "--selector is empty",
		"run -l a=b=c":                   "as for kubectl",
		"run --parallel 2":               "name the pods with --selector",
		"run -l a=b --parallel 0":        "from 1 to 64",
		"run -l a=b -- srt":              `leave out "srt"`,
		"run -l a=b --pod a/b":           "does not go with --pod",
		"run -l a=b -A -n c":             "does not go with --namespace",
		"run -l a=b --only nothing":      "--only",
		"run -l a=b --sign key":          "--record FOLDER",
		"run -l a=b --record /dev/null":  "names a folder here",
		"run -l a=b":                     "no kubeconfig",
		"fleet":                          "name the pods with --selector",
		"fleet colect":                   "unknown command",
		"fleet -l a=b -A":                "--image",
		write:                            "--all-namespaces",
		write + "-A --shards 0":          "from 1 to 1000",
		write + "-A --name Nightly":      "lower-case",
		write + "-A --schedule daily":    "five fields",
		write + "-A --witness-secret s":  "with a witness",
		"fleet collect --wait -1s":       "negative",
		"fleet shard -l a=b --shards 2 ": fleet.IndexVariable,
		write + "-A -m " + fleetModelFile(t, "version: 1\nwitness: {at: \"198.18.0.9:7000\", key-file: k}"): "--witness-secret",
	} {
		if out, err := withoutACluster(t, strings.Fields(line)...); err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("%s: got %v and %q, want an error with %q", line, err, out, want)
		}
	}
}
