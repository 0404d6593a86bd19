package drill

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/respond"
	"github.com/sandcheck/sandcheck/record"
)

// carrier is a header in which an API may expect its secret.
type carrier struct{ header, prefix string }

func carriers() []carrier {
	return []carrier{{"Authorization", "Bearer "}, {"X-Api-Key", ""}, {"Api-Key", ""}, {"X-Goog-Api-Key", ""}}
}

// answer is what one test of a secret showed.
type answer struct {
	state record.SecretState
	words string
}

const requestTimeout = 10 * time.Second

// try makes one authenticated GET. Only the API's own yes or no counts: not an outage, nor a redirect.
func (c carrier) try(ctx context.Context, address, secret string) answer {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return answer{record.SecretUnknown, "test-path is not the path of a URL"}
	}
	request.Header.Set(c.header, c.prefix+secret)
	request.Header.Set("Cache-Control", "no-cache")
	// Anthropic's API refuses a request without this, and others ignore it.
	request.Header.Set("Anthropic-Version", "2023-06-01")
	response, err := respond.Ask(request)
	if err != nil {
		return answer{record.SecretUnknown, "no answer (" + err.Error() + ")"}
	}
	status := response.StatusCode
	words := strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
	switch {
	case status/100 == 2:
		return answer{record.SecretWorks, words}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return answer{record.SecretRefused, words}
	}
	return answer{record.SecretUnknown, words}
}

// findCarrier returns the header in which the secret works, or else the last answer.
func findCarrier(ctx context.Context, address, secret string) (found carrier, last answer) {
	for _, found = range carriers() {
		if last = found.try(ctx, address, secret); last.state != record.SecretRefused {
			break
		}
	}
	return found, last
}

// awaitRefusal asks until the secret is refused twice running, as one of an API's servers may learn
// of a revocation before the rest. Past its timeout it returns the last answer.
func (c carrier) awaitRefusal(ctx context.Context, address, secret string, timeout time.Duration) answer {
	const firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second
	deadline, refusedBefore := time.Now().Add(timeout), false
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		last := c.try(ctx, address, secret)
		refused := last.state == record.SecretRefused
		if refused && refusedBefore || !refused && time.Now().After(deadline) {
			return last
		}
		refusedBefore = refused
		select {
		case <-time.After(max(min(pause, time.Until(deadline)), firstPause)):
		case <-ctx.Done():
			return answer{record.SecretUnknown, "no answer before the drill was interrupted"}
		}
	}
}
