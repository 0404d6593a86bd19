package event

import (
	"bytes"
	"os"
	"testing"
)

func FuzzVerify(f *testing.F) {
	kept, err := os.ReadFile("testdata/v1.jsonl")
	if err != nil {
		f.Fatal(err)
	}
	whole, err := Verify(bytes.NewReader(kept))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(kept)
	f.Fuzz(func(t *testing.T, log []byte) {
		summary, err := Verify(bytes.NewReader(log))
		// Only the ends of lines may differ.
		if err == nil && summary == whole && !bytes.Equal(bytes.Join(bytes.Fields(bytes.TrimPrefix(log, []byte("\ufeff"))), nil), bytes.Join(bytes.Fields(kept), nil)) {
			t.Error("another log passes for the kept one")
		}
	})
}
