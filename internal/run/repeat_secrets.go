package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/record"
)

// suppliedSecret is the value for a marker in a recorded command.
type suppliedSecret struct {
	value string
	// file is empty for a value from the environment.
	file string
}

// gatherSecrets goes by the command's markers, not by the record's own list of them, which could leave one out.
func (r *Request) gatherSecrets(rec *record.Record, secretFiles []string) error {
	names := redact.Names(r.repeats.command...)
	secrets := map[string]suppliedSecret{}
	for _, name := range names {
		secrets[name] = suppliedSecret{value: environ.Get(r.Environment, name)}
	}
	// No error repeats what was given, which may be the value itself.
	for _, given := range secretFiles {
		name, file, _ := strings.Cut(given, "=")
		if _, wanted := secrets[name]; !wanted || file == "" {
			return fmt.Errorf("--secret-file takes NAME=FILE, and the record's names are %v", names)
		}
		data, err := userfile.Read(file, 1)
		if err != nil {
			return fmt.Errorf("read the --secret-file for %s: %w", name, err)
		}
		secrets[name] = suppliedSecret{strings.TrimPrefix(strings.TrimRight(string(data), "\r\n"), "\ufeff"), file}
	}
	r.repeats.secrets = secrets

	// A variable that is set only to fill a marker would be a new secret for the sandbox to inherit.
	if control := rec.Unconfined; control != nil && control.Environment != nil {
		r.Environment = slices.DeleteFunc(r.Environment, func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			secret, supplied := secrets[name]
			return supplied && secret.file == "" && !slices.Contains(control.Environment.Names, name)
		})
	}
	return nil
}

func (r *Request) restoreSecrets() (err error) {
	r.Target.Command, err = redact.Restore(r.repeats.command, func(name string) (string, bool) {
		secret, ok := r.repeats.secrets[name]
		return secret.value, ok
	})
	if err != nil {
		return fmt.Errorf("%w, or use --secret-file NAME=FILE", err)
	}
	return nil
}
