package redact

import "sync"

// Batch redacts many values that have most of their texts in common. It searches each text once, and
// leaves the values sharing one copy of it. It is safe for concurrent use.
type Batch struct {
	redactor *Redactor
	lock     sync.RWMutex
	texts    map[string]string
}

// NewBatch returns a Batch for a Redactor that learns nothing more.
func NewBatch(r *Redactor) *Batch { return &Batch{redactor: r, texts: map[string]string{}} }

// Text is the Redactor's.
func (b *Batch) Text(s string) string {
	b.lock.RLock()
	redacted, known := b.texts[s]
	b.lock.RUnlock()
	if !known {
		redacted = b.redactor.Text(s)
		b.lock.Lock()
		b.texts[s] = redacted
		b.lock.Unlock()
	}
	return redacted
}
