// Package respond does what follows a violation, outside the sandbox: it alerts people and revokes
// credentials. Nothing runs that has not been through Vet.
package respond

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Config is a threat model, and the machine on which its commands run.
type Config struct {
	// Model is as it was parsed. A record's copy lacks the webhooks' URLs.
	Model *threatmodel.Model
	// Base is where the model's relative paths start.
	Base string
	// Environment is the user's own.
	Environment []string
	// Sandbox has the mounts through which the workload may write more than its workspace. It may be nil.
	Sandbox *controls.Controls
	// NoAlerts leaves the alerts out, so that none need be ready. Their secrets are still redacted.
	NoAlerts bool
}

// Vetted is a threat model's alerts and revocations. Their files were chosen before the workload
// began, so it cannot put another in their way.
type Vetted struct {
	channels    []channel
	revocations map[string]command
	secrets     map[string]string
	redactors   []*redact.Redactor
}

// Vet refuses an alert or a revocation that could not run, or that the workload could rewrite.
func Vet(config Config) (*Vetted, error) {
	machine, err := surveyMachine(config)
	if err != nil {
		return nil, err
	}
	v := &Vetted{revocations: map[string]command{}, secrets: map[string]string{}}
	var credentials, webhooks []string
	var commands [][]string
	for _, c := range config.Model.Credentials {
		v.secrets[c.Name] = secretOf(c, config)
		credentials = append(credentials, v.secrets[c.Name])
	}
	alerts := config.Model.Supervised().Alerts
	for _, alert := range alerts {
		if hook, err := newWebhook(alert, config.Environment); err == nil {
			webhooks = append(webhooks, secretParts(hook.address)...)
		}
	}
	if config.NoAlerts {
		alerts = nil
	}
	for _, alert := range alerts {
		var to recipient
		if len(alert.Command) > 0 {
			commands = append(commands, alert.Command)
			to, err = machine.vet(alert.Command, without(config.Environment, credentials))
		} else {
			to, err = newWebhook(alert, config.Environment)
		}
		if err != nil {
			return nil, fmt.Errorf("prepare the alert %q: %w", alert.Name, err)
		}
		v.channels = append(v.channels, channel{alert.Name, to})
	}
	for _, c := range config.Model.Credentials {
		if len(c.Revoke) == 0 {
			continue
		}
		commands = append(commands, c.Revoke)
		if v.revocations[c.Name], err = machine.vet(c.Revoke, config.Environment); err != nil {
			return nil, fmt.Errorf("prepare the revoke command of %q: %w", c.Name, err)
		}
	}
	v.learnSecrets(config.Environment, slices.Concat(credentials, webhooks), commands)
	return v, nil
}

// Secret returns the value that a credential had when it was vetted, or "" if it had none.
func (v *Vetted) Secret(credential string) string { return v.secrets[credential] }

// Redact returns text without the secrets of the environment, the credentials, the webhooks and the commands.
func (v *Vetted) Redact(text string) string {
	for _, r := range v.redactors {
		text = r.Text(text)
	}
	return text
}

func (v *Vetted) learnSecrets(environment, values []string, commands [][]string) {
	environment = slices.Clone(environment)
	var names []string
	for i, value := range values {
		name := fmt.Sprintf("SECRET_%d", i+1)
		if at := slices.IndexFunc(environment, func(entry string) bool { return valueOf(entry) == value }); at >= 0 {
			name, _, _ = strings.Cut(environment[at], "=")
		}
		if value != "" {
			environment, names = append(environment, name+"="+value), append(names, name)
		}
	}
	v.redactors = []*redact.Redactor{redact.New(environment, names, nil)}
	for _, words := range commands {
		v.redactors = append(v.redactors, redact.New(nil, nil, words))
	}
}

// secretParts returns the URL, and those parts that a server's answer may repeat by themselves.
func secretParts(address *url.URL) []string {
	const longSegment = 12
	password, _ := address.User.Password()
	parts := []string{address.String(), address.RequestURI(), address.Path, address.RawQuery, password}
	if last := path.Base(address.Path); len(last) >= longSegment {
		parts = append(parts, last)
	}
	// A shorter part is an ordinary word, and "/" is in every path.
	const shortest = 8
	return slices.DeleteFunc(parts, func(part string) bool { return len(part) < shortest || part == address.Scheme+"://"+address.Host })
}

const maxSecretFile = 64 << 10

func secretOf(c threatmodel.Credential, config Config) string {
	if value := strings.TrimSpace(environ.Get(config.Environment, c.Env)); value != "" || c.File == "" {
		return value
	}
	file := threatmodel.Locate(c.File, config.Base, environ.Get(config.Environment, "HOME"))
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxSecretFile {
		return ""
	}
	content, _ := os.ReadFile(file) // The path is the sandbox's, and need not be readable here.
	return strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
}

// without leaves out each variable that holds a secret, under whatever name.
func without(environment, secrets []string) []string {
	// A shorter value may be part of another by chance.
	const shortest = 8
	return slices.DeleteFunc(slices.Clone(environment), func(entry string) bool {
		value := strings.TrimSpace(valueOf(entry))
		return slices.ContainsFunc(secrets, func(kept string) bool {
			return kept != "" && value == kept || len(kept) >= shortest && strings.Contains(value, kept)
		})
	})
}

func valueOf(entry string) string {
	_, value, _ := strings.Cut(entry, "=")
	return value
}

// withoutURL returns the cause of a request's failure. The error round it repeats the URL.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
