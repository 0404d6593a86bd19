package drill

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/respond"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Revocations are credentials whose revocation can be both run and tested.
type Revocations struct {
	vetted      *respond.Vetted
	credentials []threatmodel.Credential
}

// PlanRevocations finds credentials by their names or variables. It runs and sends nothing.
func PlanRevocations(config respond.Config, names []string) (*Revocations, error) {
	r := &Revocations{}
	for _, name := range names {
		c, err := findCredential(config.Model.Credentials, name)
		switch {
		case err != nil:
			return nil, err
		case len(c.Revoke) == 0:
			return nil, fmt.Errorf("the credential %q has no revoke command; add one to the threat model", c.Name)
		case c.Broker == nil || c.TestPath == "":
			return nil, fmt.Errorf("there is no way to test the credential %q; give it a broker and a test-path, like test-path: /v1/models", c.Name)
		case !slices.Contains(r.Names(), c.Name):
			r.credentials = append(r.credentials, c)
		}
	}
	config.NoAlerts = true
	var err error
	if r.vetted, err = respond.Vet(config); err != nil {
		return nil, err
	}
	for _, c := range r.credentials {
		if r.vetted.Secret(c.Name) == "" {
			return nil, fmt.Errorf("there is no way to test the credential %q without its value; put that in its variable or its file", c.Name)
		}
	}
	return r, nil
}

// findCredential does not repeat an unknown name, which may be the secret itself.
func findCredential(all []threatmodel.Credential, name string) (threatmodel.Credential, error) {
	var names []string
	for _, c := range all {
		names = append(names, c.Name)
	}
	at := slices.Index(names, name)
	if at < 0 && name != "" {
		at = slices.IndexFunc(all, func(c threatmodel.Credential) bool { return c.Env == name })
	}
	if at < 0 {
		return threatmodel.Credential{}, fmt.Errorf("the threat model has no credential of that name; its credentials are %q", names)
	}
	return all[at], nil
}

// Names are those of the credentials.
func (r *Revocations) Names() (names []string) {
	for _, c := range r.credentials {
		names = append(names, c.Name)
	}
	return names
}

// Run revokes each credential for real, and waits at most timeout for its old secret to be refused.
func (r *Revocations) Run(ctx context.Context, timeout time.Duration) (drilled []record.DrilledRevocation) {
	for _, c := range r.credentials {
		d := r.drill(ctx, c, timeout)
		d.Evidence = r.vetted.Redact(d.Evidence)
		drilled = append(drilled, d)
	}
	return drilled
}

func (r *Revocations) drill(ctx context.Context, c threatmodel.Credential, timeout time.Duration) record.DrilledRevocation {
	address, secret := "https://"+c.Broker.String()+c.TestPath, r.vetted.Secret(c.Name)
	carrier, before := findCarrier(ctx, address, secret)
	d := record.DrilledRevocation{
		Revocation: record.Revocation{Credential: c.Name}, Before: before.state, After: record.SecretUnknown,
		Evidence: "GET " + address + " gave " + before.words + " with the secret",
	}
	if before.state != record.SecretWorks {
		d.Error = "not run, as the secret was not seen to work"
		return d
	}
	// The baseline: a path that lets anyone in says nothing of the secret.
	control := carrier.try(ctx, address, madeUpSecret())
	if d.Evidence += ", and " + control.words + " with a made-up one"; control.state != record.SecretRefused {
		d.Before, d.Error = record.SecretUnknown, "not run, as test-path did not refuse a made-up secret; choose a path that needs the secret"
		return d
	}
	// An interrupt must not leave a rotation half done.
	if err := respond.Revoke(context.WithoutCancel(ctx), r.vetted, c.Name); err != nil {
		d.Error, timeout = err.Error(), 0
	} else {
		d.Finished = time.Now().UTC()
	}
	began := time.Now()
	after := carrier.awaitRefusal(ctx, address, secret, timeout)
	d.After = after.state
	d.Evidence += fmt.Sprintf("; %s after the command it gave %s with the old secret", time.Since(began).Round(time.Millisecond), after.words)
	return d
}
