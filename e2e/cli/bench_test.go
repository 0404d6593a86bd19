//go:build linux

package cli

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// In these objects %[1]d is the number of a tenant, and %[2]d that of its namespace.
const (
	benchPodSpec = `  serviceAccountName: agent-%[1]d
  securityContext:
    runAsUser: 1000
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: agent
    image: registry.test/agent:1.%[1]d
    env:
    - name: TASK
      value: task-%[1]d
    resources:
      limits:
        cpu: 500m
        memory: 1Gi
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
    volumeMounts:
    - name: work
      mountPath: /work
  volumes:
  - name: work
    emptyDir: {}
`
	benchMetadata = "metadata:\n  name: agent-%[1]d\n  namespace: team-%[2]d\n  labels:\n    app: agent\n    tenant: t%[1]d\n"
	benchPod      = "apiVersion: v1\nkind: Pod\n" + benchMetadata + "spec:\n" + benchPodSpec
	benchAccount  = "apiVersion: v1\nkind: ServiceAccount\n" + benchMetadata
	benchPolicy   = "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\n" + benchMetadata + `spec:
  podSelector:
    matchLabels: {app: agent, tenant: t%[1]d}
  policyTypes: [Ingress, Egress]
  egress:
  - to:
    - ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}
    ports:
    - port: 443
`
	benchBinding = "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\n" + benchMetadata +
		"roleRef: {kind: ClusterRole, name: view}\nsubjects:\n- {kind: ServiceAccount, name: agent-%[1]d}\n"
)

// manyObjects repeats some kinds of object for one tenant after another, as documents or as one List.
func manyObjects(count int, asList bool, kinds ...string) string {
	var text strings.Builder
	for i := range count {
		object := fmt.Sprintf(kinds[i%len(kinds)], i/len(kinds), i/len(kinds)%10)
		if asList {
			text.WriteString("- " + strings.ReplaceAll(strings.TrimSpace(object), "\n", "\n  ") + "\n")
		} else {
			text.WriteString("---\n" + object)
		}
	}
	if asList {
		return "apiVersion: v1\nitems:\n" + text.String() + "kind: List\n"
	}
	return text.String()
}

// BenchmarkInspectManyObjects takes turns between 1,000 and 10,000 objects. Pods alone are the
// hardest case, as each gives a record.
func BenchmarkInspectManyObjects(b *testing.B) {
	for _, c := range []struct {
		name, format string
		asList       bool
		kinds        []string
	}{
		{"mixed", "text", false, []string{benchPod, benchAccount, benchPolicy, benchBinding}},
		{"pods", "text", true, []string{benchPod}},
		{"pods-json", "json", true, []string{benchPod}},
	} {
		b.Run(c.name, func(b *testing.B) {
			a := testbed.NewAccount(b, testbed.Ordinary)
			files, times, peakKB := map[int]string{}, map[int][]time.Duration{}, int64(0)
			for _, count := range []int{1000, 10_000} {
				files[count] = a.WriteFile(fmt.Sprint(count, ".yaml"), manyObjects(count, c.asList, c.kinds...), 0o644)
			}
			for b.Loop() {
				for count, file := range files {
					cmd, began := a.Command("sandcheck", "inspect", "--format", c.format, file), time.Now()
					cmd.Stderr = os.Stderr
					if err := cmd.Run(); cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != harness.Failed {
						b.Fatalf("the sandboxes did not fail: %v", err)
					}
					times[count] = append(times[count], time.Since(began))
					peakKB = max(peakKB, int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)) //nolint:unconvert // it is narrower on 32 bits
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(harness.MedianMS(times[1000]), "1000-ms")
			b.ReportMetric(harness.MedianMS(times[10_000]), "10000-ms")
			b.ReportMetric(harness.MedianMS(times[10_000])/harness.MedianMS(times[1000]), "times")
			b.ReportMetric(float64(peakKB)*1024/1e6, "peak-MB")
		})
	}
}
