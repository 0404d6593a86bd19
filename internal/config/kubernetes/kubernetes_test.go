package kubernetes

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

func sourceOf(text string) manifest.Source { return manifest.Source{Path: "f", Text: []byte(text)} }

const (
	podYAML = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\nspec:\n  containers:\n  - name: c\n    image: i\n"
	podBody = `"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c",` + "\n" + `"image": "i\/\ud83d\ude00"}]}`
	podJSON = `{"apiVersion": "v1", "kind": "Pod",` + "\n" + podBody + "}"
)

func asItem(indent, text string) string {
	return indent + "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  "+indent) + "\n"
}

func TestLayoutsGiveTheirObjectsAndLines(t *testing.T) {
	// A comment makes a List too large to parse at once.
	padding := "# " + strings.Repeat("x", MaxObjectSize/2) + "\n"
	untyped := strings.TrimPrefix(podYAML, "apiVersion: v1\nkind: Pod\n")
	for name, c := range map[string]struct{ text, imageLines string }{
		"documents":       {"# a\n---\n" + podYAML + "---\n---\n# b\n--- # c\n" + podYAML + "...\n", "[10 22]"},
		"a directive":     {"%YAML 1.1\n---\n" + podYAML, "[10]"},
		"CRLF":            {strings.ReplaceAll(podYAML+"---\n"+podYAML, "\n", "\r\n"), "[8 17]"},
		"other kinds":     {"apiVersion: serving.test/v1\nkind: Service\nspec: 1\n---\n" + podYAML, "[12]"},
		"a List":          {"apiVersion: v1\nitems:\n" + asItem("", podYAML) + asItem("", podYAML) + "kind: List\n", "[10 18]"},
		"a large List":    {"apiVersion: v1\nitems:\n" + asItem("", podYAML) + padding + asItem("", podYAML) + padding + "kind: List\n", "[10 19]"},
		"a large PodList": {"apiVersion: v1\nkind: PodList\nitems: # all\n" + asItem("  ", untyped) + padding + asItem("  ", untyped) + padding, "[9 16]"},
		"an empty List":   {"apiVersion: v1\nitems: []\nkind: List\n", "[]"},
		"anchors":         {"apiVersion: v1\nkind: List\nitems:\n- &p\n  " + asItem("", podYAML)[2:] + "- <<: *p\n", "[12 12]"},
		"JSON":            {podJSON, "[3]"},
		"a JSON stream":   {podJSON + "\n" + podJSON, "[3 6]"},
		"a JSON array":    {"[\n" + podJSON + ",\n" + podJSON + "]", "[4 7]"},
		"a JSON List":     {`{"apiVersion": "v1", "items": [` + "\n" + podJSON + ",\n" + podJSON + `], "kind": "List"}`, "[4 7]"},
		"a JSON PodList":  {`{"kind": "PodList", "apiVersion": "v1", "items": [{` + podBody + "}]}", "[2]"},
	} {
		objects, err := Parse(sourceOf(c.text))
		lines := []int{}
		for _, object := range objects {
			origin, _ := object.Place("spec/containers/0/image")
			lines = append(lines, origin.Line)
		}
		if err != nil || fmt.Sprint(lines) != c.imageLines || !Announces(sourceOf(c.text)) {
			t.Errorf("%s: the images are on the lines %v, want %s; announced: %t; %v", name, lines, c.imageLines, Announces(sourceOf(c.text)), err)
		}
	}
	if objects, err := Parse(sourceOf("// a\n" + strings.TrimSuffix(podJSON, "}") + ",}")); err != nil || len(objects) != 1 {
		t.Errorf("JSON with a comment gives %d objects, and %v", len(objects), err)
	}
}

func TestScalarsAreReadAsKubectlReadsThem(t *testing.T) {
	for _, scalar := range strings.Fields(`yes No on OFF y n true "yes" 'no' ~ null 0400 0o17 0x1f 1_000 +7 -0.5 1e3 .5 08 1.0 1Gi 2026-01-02 1:30 a\b "a\tb" "é" !!str`) {
		text := podYAML + "extra: " + scalar + "\n"
		want, err := yaml.YAMLToJSON([]byte(text))
		objects, parseErr := Parse(sourceOf(text))
		if err = errors.Join(err, parseErr); err != nil {
			t.Fatalf("%s: %v", scalar, err)
		}
		if got, _ := yaml.YAMLToJSON(objects[0].JSON); string(got) != string(want) {
			t.Errorf("%s gives %s, want %s", scalar, got, want)
		}
	}
}

func TestJSONKeepsItsValues(t *testing.T) {
	const text = `{"apiVersion":"v1","kind":"Pod","metadata":{"creationTimestamp":null},"spec":{"hostPID":true,"priority":-7},` +
		`"extra":[0.5,9007199254740993,false,"null","yes","7","","a\"\n",[],{}]}`
	if objects, err := Parse(sourceOf(text)); err != nil || string(objects[0].JSON) != text {
		t.Errorf("got %v: %+v", err, objects)
	}
}

func TestFaultsNameTheirLineAndLoseNoOtherObject(t *testing.T) {
	for text, want := range map[string]string{
		podYAML + "    env:\n    - name: PIN\n      value: 90210\n":     "f:20: value is a number, and must be a string; put quotes round it",
		podYAML + "  hostPID: 'true'\n":                                 "f:18: hostPID is a string, and must be true or false, without quotes",
		podYAML + "  volumes: {}\n":                                     "f:18: volumes is a mapping, and must be a list",
		podYAML + "    image: j\n":                                      "f:18: this key is already given on line 17",
		podYAML + "\thostPID: true\n":                                   "f:18: this is not valid YAML",
		podYAML + "    resources: {limits: {cpu: '${CPU}'}}\n":          "render it first",
		"metadata: {}\n":                                                "f:10: this object needs both apiVersion and kind",
		"words\n":                                                       "f:10: this is no object of Kubernetes",
		"apiVersion: v1\nkind: Deployment\n":                            "write apiVersion: apps/v1",
		"apiVersion: v1\nkind: pod\n":                                   "write kind: Pod",
		"apiVersion: x.test/v1\nkind: Rollout\n" + podYAML[25:]:         "f:10: Rollout is no kind of workload that inspect knows",
		"a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100):     "nested deeper than the limit",
		podYAML + "extra: " + strings.Repeat("x", MaxObjectSize) + "\n": "limit of 4 MiB for one object",
	} {
		file := Read(sourceOf(podYAML + "---\n" + text))
		if err := errors.Join(file.Faults...); len(file.Objects) != 1 || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "90210") {
			t.Errorf("%.200s\ngives %d objects and %v, want %s", text, len(file.Objects), err, want)
		}
	}
}

func TestFilesThatAreRefusedWhole(t *testing.T) {
	const render = "this is an unrendered template; render it"
	bomb := "---\napiVersion: v1\nkind: Other\na: &a [" + strings.Repeat("x", 1000) + "]\nb: &b [" + strings.Repeat("*a,", 50) + "]\nc: [" + strings.Repeat("*b,", 50) + "]\n"
	for text, want := range map[string]string{
		"{{- if .Values.on }}\n" + podYAML + "---\n" + podYAML + "{{- end }}\n": "f:1: " + render,
		strings.Replace(podYAML, "name: p", "name: {{ .Release.Name }}", 1):     "f:4: " + render,
		strings.Replace(podYAML, "image: i", `image: "{{ .Values.image }}"`, 1): "f:8: " + render,
		strings.Replace(podYAML, "image: i", "image: {{ image }}", 1):           "f:8: " + render,
		podJSON[:len(podJSON)-3]:                                                   "cut short",
		strings.Replace(podJSON, `"c",`, `"c"`, 1):                                 "f:3: this is not valid JSON",
		`{"apiVersion": "v1", "kind": "Pod", "a": ` + strings.Repeat("[", 100_000): "not valid JSON",
		strings.Repeat(bomb, 100):                                                  "its aliases add more than the limit",
		strings.Repeat("---\n", MaxObjects+2):                                      "the limit of 100000 objects",
	} {
		if objects, err := Parse(sourceOf(text)); len(objects) > 0 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s\ngives %d objects and %v, want %s", text, len(objects), err, want)
		}
	}
}

func TestBracesInAScriptAreNoTemplate(t *testing.T) {
	objects, err := Parse(sourceOf(podYAML + "    args: ['{{ .Values.x }}']\n"))
	if err != nil || objects[0].Value.(*corev1.Pod).Spec.Containers[0].Args[0] != "{{ .Values.x }}" {
		t.Errorf("got %v", err)
	}
}
