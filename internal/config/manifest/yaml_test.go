package manifest

import (
	"slices"
	"testing"
)

func TestYAMLEntriesMergeInOrder(t *testing.T) {
	source := Source{Path: "f", Text: []byte("---\n# nothing\n---\n- &a {x: a, y: a}\n- &b {y: b, z: b}\n- {<<: [*a, *b], x: own}\n")}
	documents, err := ParseYAML(source)
	if err != nil || len(documents) != 1 {
		t.Fatal(documents, err)
	}
	entries, err := YAMLEntries(source, documents[0].Content[2])
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Key.Value+"="+entry.Value.Value)
	}
	if want := []string{"x=own", "y=a", "z=b"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}
