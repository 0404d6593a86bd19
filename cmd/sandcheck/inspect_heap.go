package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// limitHeap keeps the garbage of a large inspection in bounds until stop is called: gcPercent alone lets
// the heap grow to four times its records. The limit rises with what is live, so the collector never thrashes.
func limitHeap(ctx context.Context) (stop func()) {
	const least, interval = 360 << 20, 50 * time.Millisecond
	ctx, stop = context.WithCancel(ctx)
	if os.Getenv("GOMEMLIMIT") != "" {
		return stop
	}
	go func() {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(least))
		live, limit := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, int64(least)
		for ticks := time.Tick(interval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			if metrics.Read(live); int64(live[0].Value.Uint64())*3/2 > limit {
				limit = int64(live[0].Value.Uint64()) * 3 / 2
				debug.SetMemoryLimit(limit)
			}
		}
	}()
	return stop
}
