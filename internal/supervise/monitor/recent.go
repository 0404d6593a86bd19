package monitor

// recent is a map of bounded size, which forgets what was put in longest ago.
type recent[K comparable, V any] struct{ young, old map[K]V }

// generation is how many later entries one outlives, at least.
const generation = 4096

func (r *recent[K, V]) get(key K) (V, bool) {
	if value, ok := r.young[key]; ok {
		return value, true
	}
	value, ok := r.old[key]
	return value, ok
}

func (r *recent[K, V]) put(key K, value V) {
	if r.young == nil || len(r.young) >= generation {
		r.young, r.old = map[K]V{}, r.young
	}
	r.young[key] = value
}
