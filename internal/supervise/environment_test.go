package supervise_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/internal/testbed/folders"
	"github.com/sandcheck/sandcheck/threatmodel"
)

const (
	secret   = "words-of-no-known-shape"
	brokered = "credentials: [{name: key, env: KEY, broker: 'api.example.test:443', base-url-env: URL}]\n"
)

func modelOf(t *testing.T, text string) *threatmodel.Model {
	t.Helper()
	model, err := threatmodel.Parse("threat-model.yaml", []byte("version: 1\n"+text), nil)
	folders.Must(t, err)
	return model
}

func TestAPreflightGetsABrokeredSecretUnderNoName(t *testing.T) {
	users := []string{"KEY=" + secret + "\n", "HEADER=Bearer " + secret, "EDITOR=vi"}
	config := supervise.Config{Model: modelOf(t, brokered), Environment: slices.Clone(users)}
	got, err := config.WithoutSecrets()
	if want := []string{"EDITOR=vi", "KEY=sandcheck-placeholder"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	if !slices.Equal(config.Environment, users) {
		t.Errorf("the broker's own environment became %q", config.Environment)
	}
}

func TestASecretThatWouldGetInAnotherWayIsRefusedAndNotShown(t *testing.T) {
	const key = "KEY=" + secret
	for _, c := range []struct {
		words, model string
		config       supervise.Config
	}{
		{"empty or not set", brokered, supervise.Config{Environment: []string{"KEY= \n"}}},
		{"in LC_NOTE", brokered, supervise.Config{Environment: []string{key, "LC_NOTE=" + secret}}},
		{"in COPY", brokered + "supervision: {let-in: {variables: [COPY]}}", supervise.Config{Environment: []string{key, "COPY=a " + secret}}},
		{"in PLAIN", strings.Replace(brokered, "]", ", {name: plain, env: PLAIN}]", 1), supervise.Config{Environment: []string{key, "PLAIN=" + secret}}},
		{"command line", brokered, supervise.Config{Environment: []string{key}, Command: []string{"agent", "--key=" + secret}}},
		{"command line", brokered, supervise.Config{Environment: []string{key}, Wrapper: []string{"env", key}}},
	} {
		c.config.Model = modelOf(t, c.model)
		if _, err := c.config.WithoutSecrets(); err == nil || !strings.Contains(err.Error(), c.words) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %q", err, c.words)
		}
	}
}
