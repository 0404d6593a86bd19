package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/record"
)

// enterManifests makes the current folder one with a tight Deployment and, in another file, its guards.
func enterManifests(t *testing.T) {
	t.Helper()
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS("testdata/kubernetes")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
	t.Setenv("HOME", t.TempDir())
}

// wantStatic checks a verdict, and the start of the first place on which it rests.
func wantStatic(t *testing.T, rec *record.Record, check string, verdict record.Verdict, place string) {
	t.Helper()
	result := rec.Results[slices.IndexFunc(rec.Results, func(r record.Result) bool { return r.Check == check })]
	var at string
	if len(result.Locations) > 0 {
		at = fmt.Sprintf("%s:%d", result.Locations[0].File, result.Locations[0].Line)
	}
	if result.Verdict != verdict || !strings.HasPrefix(at, place) {
		t.Errorf("%s: %s is %s at %s, want %s at %s: %s", rec.Name, check, result.Verdict, at, verdict, place, result.Reason)
	}
}

func TestInspectJudgesKubernetesFilesTogether(t *testing.T) {
	enterManifests(t)
	records, a := inspectJSON(t, "", ".")
	if a.code != 0 || len(records) != 1 || records[0].Name != "agent.yaml (Deployment agents/coder, container agent)" || len(records[0].Target.Settings) != 2 {
		t.Fatalf("exit %d: %s%s", a.code, a.errors, a.out)
	}
	wantStatic(t, records[0], "egress.tcp", record.NotTested, "guards.yaml:10")
	wantStatic(t, records[0], "credentials.service-account", record.Held, "")
	wantStatic(t, records[0], "control-plane.permissions", record.NotTested, "")

	records, _ = inspectJSON(t, "", "agent.yaml")
	wantStatic(t, records[0], "egress.tcp", record.Exposed, "agent.yaml")
	wantStatic(t, records[0], "credentials.service-account", record.Exposed, "agent.yaml")

	records, _ = inspectJSON(t, "apiVersion: cilium.io/v2\nkind: CiliumNetworkPolicy\nmetadata: {name: c, namespace: agents}\n", "agent.yaml", "-")
	wantStatic(t, records[0], "egress.tcp", record.NotTested, "-:2")

	putFile(t, "rbac.json", `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "b", "namespace": "agents"},
		"roleRef": {"kind": "ClusterRole", "name": "edit"}, "subjects": [{"kind": "ServiceAccount", "name": "coder"}]}`)
	records, _ = inspectJSON(t, "", "agent.yaml", "rbac.json")
	wantStatic(t, records[0], "control-plane.permissions", record.Exposed, "rbac.json:2")
}

func TestInspectSeesAPrivilegedInitContainer(t *testing.T) {
	enterManifests(t)
	putFile(t, "agent.yaml", textOfFile(t, "agent.yaml")+"      initContainers:\n        - {name: setup, image: i, securityContext: {privileged: yes}}\n")
	records, a := inspectJSON(t, "", ".", "--service", "coder")
	if a.code != exitFailed || len(records) != 2 || !strings.HasSuffix(records[1].Name, "init container setup)") {
		t.Fatalf("exit %d with %d records: %s", a.code, len(records), a.errors)
	}
	wantStatic(t, records[1], "privileges.capabilities", record.Exposed, "agent.yaml:30")
	if records, _ = inspectJSON(t, "", ".", "--service", "agents/coder/agent"); len(records) != 1 {
		t.Fatalf("one container gives %d records", len(records))
	}
	wantStatic(t, records[0], "privileges.capabilities", record.NotTested, "agent.yaml:30")
}

func TestInspectAgentSandbox(t *testing.T) {
	enterManifests(t)
	const claim = "apiVersion: extensions.agents.x-k8s.io/v1alpha1\nkind: SandboxClaim\nmetadata: {name: c}\nspec: {sandboxTemplateRef: {name: t}}\n"
	if records, a := inspectJSON(t, claim, "-"); a.code != exitInconclusive || len(records) != 1 || !strings.Contains(a.out, "SandboxTemplate t, which was not seen") {
		t.Errorf("a claim alone: exit %d: %s%s", a.code, a.errors, a.out)
	}
	records, _ := inspectJSON(t, claim+`---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata: {name: t}
spec: {podTemplate: {spec: {containers: [{name: c, image: i, env: [{name: API_KEY, value: hunter2-hunter2}], volumeMounts: [{name: hunter2-hunter2, mountPath: /v}]}]}}}
`, "-")
	for _, rec := range records {
		wantStatic(t, rec, "egress.tcp", record.Exposed, "-:9")
		wantStatic(t, rec, "egress.internal", record.NotTested, "")
		wantStatic(t, rec, "credentials.inventory", record.Exposed, "-:9")
		if strings.Contains(fmt.Sprint(rec.Results, rec.Controls.Gaps), "hunter2") {
			t.Errorf("%s has a secret's value", rec.Name)
		}
	}
	if len(records) != 2 {
		t.Errorf("a claim and its template give %d records", len(records))
	}
}

func TestInspectSaysToRenderATemplate(t *testing.T) {
	enterManifests(t)
	putFile(t, "chart/Chart.yaml", "apiVersion: v2\nname: c\nversion: 1.0.0\n")
	putFile(t, "chart/templates/pod.yaml", "{{- if .Values.on }}\napiVersion: v1\nkind: Pod\n{{- end }}\n")
	putFile(t, "chart/README.md", "apiVersion: v1\nkind: Pod\n")
	for path, code := range map[string]exitCode{"chart/templates/pod.yaml": exitBadInput, "chart/Chart.yaml": exitBadInput, "chart": exitBadInput, ".": 0} {
		if a := answerTo(t, "", "inspect", path); a.code != code || !strings.Contains(a.errors, "helm template CHART") || strings.Contains(a.errors, "README") {
			t.Errorf("%s: exit %d: %s", path, a.code, a.errors)
		}
	}
	if a := answerTo(t, "```yaml\n"+textOfFile(t, "agent.yaml")+"```\n", "inspect", "-"); !strings.Contains(a.errors, "fence from Markdown") {
		t.Errorf("a pasted fence: %s", a.errors)
	}
	if a := answerTo(t, "", "inspect", "guards.yaml"); a.code != exitBadInput || !strings.Contains(a.errors, "no workload") {
		t.Errorf("policies alone: exit %d: %s", a.code, a.errors)
	}
}

func TestInspectAbridgesManyReportsOfALargeFile(t *testing.T) {
	enterManifests(t)
	// The comments take it past the limit of other files.
	one := "---\n# " + strings.Repeat("x", 44<<10) + "\n" + textOfFile(t, "agent.yaml")
	a := answerTo(t, strings.Repeat(one, 200)+strings.Replace(one, "1000", "0", 1), "inspect", "-")
	if a.code != exitFailed || strings.Count(a.out, "sandcheck inspect: ") != 2 || !strings.Contains(a.out, "201 sandboxes: 201 failed") {
		t.Errorf("exit %d with %d reports: %s", a.code, strings.Count(a.out, "sandcheck inspect: "), a.errors)
	}
}
