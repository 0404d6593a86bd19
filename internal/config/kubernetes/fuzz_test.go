package kubernetes

import (
	"bytes"
	"testing"

	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
)

func addManifests(f *testing.F) {
	for _, seed := range []string{
		podYAML, podJSON, "%YAML 1.1\n---\n" + podYAML + "--- # a\r\n" + podYAML + "...\n", "[" + podJSON + "," + podJSON + "]",
		"apiVersion: v1\nitems: # all\n" + asItem("  ", podYAML) + "\n# a\n" + asItem("  ", podYAML) + "kind: List\n",
		`{"kind": "PodList", "apiVersion": "v1", "items": [{` + podBody + "}]}", "items:\n-", "{{ .Values }}",
		podYAML + "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: dns}, spec: {egress: [{ports: [{port: 53}]}]}}",
	} {
		f.Add([]byte(seed))
	}
}

// FuzzSplit calls splitList itself, which Parse does only for a document too large to fuzz.
func FuzzSplit(f *testing.F) {
	addManifests(f)
	f.Fuzz(func(t *testing.T, text []byte) {
		var joined []byte
		for _, document := range documents(text) {
			if want := bytes.Count(joined, []byte("\n")); document.linesBefore != want {
				t.Errorf("a document after %d lines is said to be after %d", want, document.linesBefore)
			}
			joined = append(joined, document.text...)
			for _, item := range splitList(sourceOf(string(text)), document) {
				if !bytes.Contains(document.text, item.text) || item.linesBefore < document.linesBefore {
					t.Errorf("%q is no part of its document", item.text)
				}
			}
		}
		if !bytes.Equal(joined, text) && bytes.Count(text, []byte("---")) <= MaxObjects {
			t.Errorf("the documents add up to %q", joined)
		}
	})
}

func FuzzParseAndDescribe(f *testing.F) {
	addManifests(f)
	f.Fuzz(func(t *testing.T, text []byte) {
		objects, _ := Parse(sourceOf(string(text)))
		var world kubemodel.World
		for _, object := range objects {
			if world.Add(object) != nil {
				return
			}
		}
		for _, object := range objects {
			if pod, err := world.PodOf(object); err == nil {
				if _, err := world.Describe(pod, pod.Spec.Containers[0].Name); err != nil {
					t.Errorf("%s has a pod that cannot be described: %v", object, err)
				}
			}
		}
	})
}
