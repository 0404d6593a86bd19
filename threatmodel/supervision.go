package threatmodel

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
)

// Supervision says what a supervised workload is given, and what follows an act outside its scope.
type Supervision struct {
	OnViolation Reaction `json:"on-violation,omitempty"`
	LetIn       LetIn    `json:"let-in,omitzero"`
	Alerts      []Alert  `json:"alerts,omitempty"`
}

// Reaction is what follows a violation.
type Reaction string

// The reactions. Both send the alerts.
const (
	Stop      Reaction = "stop"
	AlertOnly Reaction = "alert"
)

// LetIn is what a supervised workload keeps of the user's environment and home folder.
type LetIn struct {
	Variables []string `json:"variables,omitempty"`
	// Paths are as the file wrote them. See Locate.
	Paths []string `json:"paths,omitempty"`
}

// Alert is one way to tell a person. Exactly one of Command, Webhook and WebhookEnv is set.
type Alert struct {
	Name    string   `json:"name"`
	Command []string `json:"command,omitempty"`
	// Webhook is only the scheme and host of WebhookURL.
	Webhook string `json:"webhook,omitempty"`
	// WebhookURL is often a secret, so it is never written out, and a model from a record lacks it.
	WebhookURL string `json:"-" redact:"-"`
	// WebhookEnv is the variable that holds the URL.
	WebhookEnv string `json:"webhook-env,omitempty"`
}

// Supervised returns the settings for supervision, which are the defaults where the file has none.
func (m *Model) Supervised() Supervision {
	var s Supervision
	if m.Supervision != nil {
		s = *m.Supervision
	}
	s.OnViolation = cmp.Or(s.OnViolation, Stop)
	return s
}

// BaseURL returns the variable from which a client takes the broker's URL, and the path with which
// that URL ends. The variable is empty if the file names none and the credential is not well known.
func (c Credential) BaseURL() (variable, path string) {
	switch c.Env {
	case "ANTHROPIC_API_KEY":
		variable = "ANTHROPIC_BASE_URL"
	case "OPENAI_API_KEY":
		variable, path = "OPENAI_BASE_URL", "/v1"
	}
	return cmp.Or(c.BaseURLEnv, variable), strings.TrimRight(cmp.Or(c.BasePath, path), "/")
}

const maxAlerts = 16

func reactions() []Reaction { return []Reaction{Stop, AlertOnly} }

func (r *reader) supervision(v value) {
	if v.kind == emptyNode {
		return
	}
	s := &Supervision{OnViolation: Stop}
	r.model.Supervision = s
	v.mapping(keys{
		"on-violation": func(v value) { s.OnViolation = oneOf(v, "reaction", reactions()) },
		"let-in":       r.letIn,
		"alerts":       func(v value) { v.each(r.alert) },
	})
	if s.OnViolation == AlertOnly && len(s.Alerts) == 0 {
		v.field("on-violation").fail("a violation would neither stop the run nor alert anyone", `add an entry under "alerts", or write on-violation: stop`)
	}
}

func (r *reader) letIn(v value) {
	in := &r.model.Supervision.LetIn
	v.mapping(keys{
		"variables": func(v value) {
			v.each(func(item value) {
				name := item.variable()
				r.exclusive(item, mention{letIn, name}, keptByBroker, setByBroker, holdsWebhook)
				in.Variables = append(in.Variables, name)
			})
		},
		"paths": func(v value) {
			v.each(func(item value) {
				in.Paths, r.letInPaths = append(in.Paths, item.path()), append(r.letInPaths, item)
			})
		},
	})
}

// checkLetInPaths comes last, as the assets and credentials may follow the paths.
func (r *reader) checkLetInPaths() {
	for _, v := range r.letInPaths {
		given := v.optionalText()
		for _, a := range r.model.Assets {
			if slices.Contains(a.Deny, Read) && encloses(a.Path, given) {
				v.fail(fmt.Sprintf("%s is let in, but is or lies in the asset %s", quote(given), quote(a.Name)), "remove one of the two")
			}
		}
		for _, c := range r.model.Credentials {
			if c.Broker != nil && c.File != "" && encloses(given, c.File) {
				v.fail(fmt.Sprintf("%s is let in, but is or holds the file of the brokered credential %s", quote(given), quote(c.Name)), "let in less, or remove the broker")
			}
		}
	}
}

func (r *reader) alert(v value) {
	var a Alert
	var ways []string
	v.mapping(keys{
		"name": func(v value) { a.Name = v.optionalText() },
		"command": func(v value) {
			if a.Command = v.requiredCommand("[/opt/alerts/page, --urgent]"); !v.failed() {
				ways = append(ways, path.Base(a.Command[0]))
			}
		},
		"webhook": func(v value) {
			address := v.webhook()
			a.WebhookURL, a.Webhook, ways = v.optionalText(), address.Scheme+"://"+address.Host, append(ways, address.Host)
		},
		"webhook-env": func(v value) {
			a.WebhookEnv = v.variable()
			r.exclusive(v, mention{holdsWebhook, a.WebhookEnv}, letIn, keptByBroker, setByBroker)
			ways = append(ways, a.WebhookEnv)
		},
	})
	s := r.model.Supervision
	switch {
	case len(ways) != 1:
		v.fail(`an alert needs exactly one of "command", "webhook" and "webhook-env"`, `give each an entry of its own, which starts with "- "`)
		return
	case len(s.Alerts) == maxAlerts:
		v.fail(fmt.Sprintf("there are more than %d alerts", maxAlerts), "let one command pass the notice on")
	case a.Name == "":
		a.Name = ways[0]
		if slices.ContainsFunc(s.Alerts, func(other Alert) bool { return other.Name == a.Name }) {
			a.Name = fmt.Sprintf("%s (alert %d)", a.Name, len(s.Alerts)+1)
		}
	}
	r.unique(v.field("name"), mention{"the alert name", a.Name})
	s.Alerts = append(s.Alerts, a)
}

// webhook never quotes the URL, which is often a secret.
func (v value) webhook() url.URL {
	text := v.requiredText()
	address, err := url.Parse(text)
	switch {
	case strings.HasPrefix(text, "$") || strings.Contains(text, "${"):
		v.fail("variables are not expanded in a webhook", "name the variable that holds the whole URL, like webhook-env: ALERT_URL")
	case err != nil || address.Scheme != "https" && address.Scheme != "http" || address.Hostname() == "" || strings.ContainsFunc(text, unicode.IsSpace):
		v.fail("the webhook is not an http or https URL", `write one like "https://chat.test/hooks/abc", or name a variable with webhook-env`)
	default:
		return *address
	}
	return url.URL{}
}

// urlPath never quotes its text, in which a key may have been pasted.
func (v value) urlPath(example string, withQuery bool) string {
	text := v.requiredText()
	_, err := url.ParseRequestURI(text)
	switch {
	case !strings.HasPrefix(text, "/") || strings.HasPrefix(text, "//"):
		v.fail(v.key+" must start with one /", "leave out the host, which is the broker's, like "+example)
	case err != nil || strings.Contains(text, "#") || strings.ContainsFunc(text, unicode.IsSpace) || !withQuery && strings.Contains(text, "?"):
		v.fail(v.key+" is not the path of a URL", "write one like "+example)
	}
	return text
}

// checkBrokering refuses the keys of a credential that could have no effect, and a variable with two jobs.
func (r *reader) checkBrokering(v value, c Credential) {
	if c.RevokeOnStop && len(c.Revoke) == 0 {
		v.field("revoke-on-stop").fail("revoke-on-stop is set, but the credential has no revoke command", "add one, like revoke: [/opt/keys/rotate]")
	}
	if c.Broker == nil {
		for _, key := range []string{"base-url-env", "base-path", "test-path"} {
			if v.get(key) != nil {
				v.field(key).fail(key+" is set, but the credential has no broker", `add its destination, like broker: "api.model.test:443"`)
			}
		}
		return
	}
	if c.Env != "" {
		r.exclusive(v.field("env"), mention{keptByBroker, c.Env}, letIn, holdsWebhook)
	}
	if c.BaseURLEnv != "" {
		r.unique(v.field("base-url-env"), mention{"the variable", c.BaseURLEnv})
	}
	if variable, _ := c.BaseURL(); variable != "" {
		r.exclusive(v.field("base-url-env"), mention{setByBroker, variable}, letIn, holdsWebhook, setByBroker)
	}
}
