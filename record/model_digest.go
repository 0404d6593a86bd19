package record

import (
	"bytes"
	"encoding/json"
	"sync/atomic"
)

type digestedModel struct {
	text   []byte
	digest string
}

// lastModel saves work where thousands of records have one threat model.
var lastModel atomic.Pointer[digestedModel]

func (r *Record) threatModelDigest() string {
	text, err := json.Marshal(r.ThreatModel)
	if last := lastModel.Load(); err == nil && last != nil && bytes.Equal(last.text, text) {
		return last.digest
	}
	digest := r.threatModelFacts().digest()
	lastModel.Store(&digestedModel{text, digest})
	return digest
}
