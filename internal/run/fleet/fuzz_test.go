package fleet

import (
	"bytes"
	"errors"
	"testing"
)

func FuzzReadLog(f *testing.F) {
	var whole bytes.Buffer
	pods := manyPods(1)
	log, err := BeginLog(&whole, Whole(), Selection{Pods: pods})
	if err := errors.Join(err, log.Add(pods[0], recordOf(f, pods[0])), log.End(nil)); err != nil {
		f.Fatal(err)
	}
	f.Add(whole.Bytes())
	f.Add(whole.Bytes()[:whole.Len()/2])
	f.Add(bytes.Repeat(whole.Bytes(), 2))
	f.Add([]byte("a warning\n" + linePrefix + `{"opening": {"shard": {"count": 1}}}` + "\n" + linePrefix + `{"entry": {}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		log := readLog(bytes.NewReader(data), Whole())
		if log.flaw == nil && len(log.Records) != len(log.Pods) {
			t.Errorf("a whole log has %d records of %d pods", len(log.Records), len(log.Pods))
		}
		for pod, rec := range log.Records {
			if rec.Name != pod.String() || len(rec.Contradictions()) > 0 {
				t.Errorf("%s has the record of %q, with the contradictions %q", pod, rec.Name, rec.Contradictions())
			}
		}
	})
}
