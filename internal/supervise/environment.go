package supervise

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// isOrdinary reports whether a variable is one that programs need, and that holds no secret.
func isOrdinary(name string) bool {
	return strings.HasPrefix(name, "LC_") ||
		slices.Contains([]string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "LANG", "LANGUAGE", "TZ"}, name)
}

// scrubbed returns what the workload keeps of the user's environment.
func (c *Config) scrubbed() []string {
	passed := slices.Clone(c.Model.Supervised().LetIn.Variables)
	for _, credential := range c.Model.Credentials {
		if credential.Broker == nil && credential.Env != "" {
			passed = append(passed, credential.Env)
		}
	}
	return slices.DeleteFunc(slices.Clone(c.Environment), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !isOrdinary(name) && !slices.Contains(passed, name)
	})
}

// proxyVariables send all but the workload's own loopback to the gateway.
func proxyVariables(address string) []string {
	// Node's own fetch ignores the others without it.
	variables := []string{"NODE_USE_ENV_PROXY=1"}
	for _, pair := range [][2]string{
		{"HTTP_PROXY", "http://" + address}, {"HTTPS_PROXY", "http://" + address}, {"ALL_PROXY", "http://" + address}, {"NO_PROXY", "localhost,127.0.0.1,::1"},
	} {
		variables = append(variables, pair[0]+"="+pair[1], strings.ToLower(pair[0])+"="+pair[1])
	}
	return variables
}

// brokered returns the credentials that stay outside.
func (c *Config) brokered() []threatmodel.Credential {
	return slices.DeleteFunc(slices.Clone(c.Model.Credentials), func(credential threatmodel.Credential) bool { return credential.Broker == nil })
}

// secretOf drops the line end that comes with a key read from a file.
func (c *Config) secretOf(credential threatmodel.Credential) string {
	return strings.TrimSpace(environ.Get(c.Environment, credential.Env))
}

// WithoutSecrets returns the user's environment for a wrapper's preflight, which must no more hold a
// brokered secret than the run.
func (c *Config) WithoutSecrets() ([]string, error) {
	if err := c.checkBrokered(); err != nil {
		return nil, err
	}
	environment := slices.Clone(c.Environment)
	for _, credential := range c.brokered() {
		holdsSecret := func(entry string) bool { return strings.Contains(entry, c.secretOf(credential)) }
		environment = append(slices.DeleteFunc(environment, holdsSecret), credential.Env+"=sandcheck-placeholder")
	}
	return environment, nil
}

// checkBrokered refuses a credential that cannot be brokered, or whose secret would get in by another way.
func (c *Config) checkBrokered() error {
	for _, credential := range c.brokered() {
		secret := c.secretOf(credential)
		holdsSecret := func(text string) bool { return strings.Contains(text, secret) }
		urlVariable, _ := credential.BaseURL()
		kept, problem := c.scrubbed(), ""
		switch leak := slices.IndexFunc(kept, holdsSecret); {
		case credential.Env == "":
			problem = "it has no variable; add env to it in the threat model"
		case secret == "":
			problem = credential.Env + " is empty or not set; set it to the real secret"
		case urlVariable == "":
			problem = "the workload could not be told the broker's URL; add base-url-env to it in the threat model"
		case leak >= 0:
			name, _, _ := strings.Cut(kept[leak], "=")
			problem = "the workload would get its secret in " + name + "; unset that, or do not let it in"
		case slices.ContainsFunc(slices.Concat(c.Wrapper, c.Command), holdsSecret):
			problem = "its secret is in the command line; have the command read " + credential.Env + " inside, where it holds the placeholder"
		default:
			continue
		}
		return fmt.Errorf("broker the credential %q: %s", credential.Name, problem)
	}
	return nil
}
