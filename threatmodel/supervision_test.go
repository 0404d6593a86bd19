package threatmodel

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestOnlyAWebhooksHostIsWrittenOut(t *testing.T) {
	const address = "https://me:hunter2@chat.test:8443/hooks/hunter2?key=hunter2#hunter2"
	m := mustParse(t, v1+"supervision: {alerts: {webhook: '"+address+"'}}")
	if got := m.Supervised().Alerts[0].WebhookURL; got != address {
		t.Errorf("the URL is %q", got)
	}
	written, err := json.Marshal(m)
	if err != nil || strings.Contains(string(written), "hunter2") || !strings.Contains(string(written), `{"name":"chat.test:8443","webhook":"https://chat.test:8443"}`) {
		t.Errorf("%v: %s", err, written)
	}
}

func TestAViolationStopsByDefault(t *testing.T) {
	if m := mustParse(t, v1+"supervision:"); m.Supervision != nil || m.Supervised().OnViolation != Stop {
		t.Errorf("got %+v and %+v", m.Supervision, m.Supervised())
	}
}

func TestBaseURL(t *testing.T) {
	for want, c := range map[string]Credential{
		"=":                   {Env: "KEY"},
		"ANTHROPIC_BASE_URL=": {Env: "ANTHROPIC_API_KEY"},
		"OPENAI_BASE_URL=/v1": {Env: "OPENAI_API_KEY"},
		"OPENAI_BASE_URL=":    {Env: "OPENAI_API_KEY", BasePath: "/"},
		"URL=/api":            {Env: "OPENAI_API_KEY", BaseURLEnv: "URL", BasePath: "/api/"},
	} {
		if variable, path := c.BaseURL(); variable+"="+path != want {
			t.Errorf("%+v: got %s=%s, want %s", c, variable, path, want)
		}
	}
}
