package probe

import (
	"slices"
	"testing"
	"time"
)

func TestAProxyIsWaitedForUntilItHasBeenSilent(t *testing.T) {
	const shared = 250 * time.Millisecond
	queue := newProxyQueue()
	var waits []time.Duration
	for _, errno := range []Errno{"", "ECONNRESET", "ETIMEDOUT", ""} {
		queue.take(func(_ Step, timeout time.Duration) Result {
			waits = append(waits, timeout)
			return Result{Errno: errno}
		}, Step{}, shared)
	}
	if want := []time.Duration{ProxyTime, ProxyTime, ProxyTime, shared}; !slices.Equal(waits, want) {
		t.Errorf("the steps waited %v, want %v", waits, want)
	}
}
