package respond

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// webhook is a URL that takes notices. No error repeats more of it than its host.
type webhook struct{ address *url.URL }

func newWebhook(alert threatmodel.Alert, environment []string) (webhook, error) {
	text, source := alert.WebhookURL, "its webhook"
	if alert.WebhookEnv != "" {
		text, source = strings.TrimSpace(environ.Get(environment, alert.WebhookEnv)), "the variable "+alert.WebhookEnv
	}
	if text == "" {
		return webhook{}, errors.New(source + " is not set; set it to the webhook's URL")
	}
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "https" && address.Scheme != "http" || address.Hostname() == "" {
		return webhook{}, errors.New(source + " does not hold an http or https URL")
	}
	return webhook{address}, nil
}

// refusal is a webhook's answer, if that is no success.
type refusal struct {
	status     int
	retryAfter time.Duration
}

func (r refusal) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the webhook answered %d %s", r.status, http.StatusText(r.status)))
	if r.status/100 == 3 {
		text += ", and redirects are not followed; give the final URL"
	}
	return text
}

func (r refusal) mayPass() bool {
	return r.status >= 500 || r.status == http.StatusRequestTimeout || r.status == http.StatusTooManyRequests
}

func (w webhook) deliver(ctx context.Context, notice []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.address.String(), bytes.NewReader(notice))
	if err != nil {
		return withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := Ask(request)
	if err != nil || response.StatusCode/100 == 2 {
		return err
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return refusal{response.StatusCode, time.Duration(seconds) * time.Second}
}

// Ask sends a request that carries a secret, and returns the head of its answer. It follows no
// redirect, and its error has no URL.
func Ask(request *http.Request) (*http.Response, error) {
	request.Header.Set("User-Agent", "sandcheck")
	request.Close = true
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	_ = response.Body.Close()
	return response, nil
}
