// Package redact keeps the values of secrets out of records, logs and the screen.
//
// A value that is given to a variable is left out unless it is known to be harmless. Any other secret
// is known by the flag that it follows, or by its shape.
package redact

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// Redactor replaces the secrets of one environment and one command. It is safe for concurrent use.
type Redactor struct {
	listed []string
	values values
	// named has the name under which each value can be supplied again, and taken has those names.
	named map[string]string
	taken map[string]bool

	command, commandNames []string
	variables             []string
}

// New learns the secrets in environ, whose entries are NAME=value, and in command. The variables in
// secretNames are secret whatever they look like.
func New(environ []string, secretNames []string, command []string) *Redactor {
	r := &Redactor{
		listed: slices.Clone(secretNames),
		values: newValues(),
		named:  map[string]string{},
		taken:  map[string]bool{},
	}
	// A command that comes with no environment is a workload's, whose paths are not this machine's.
	if len(environ) > 0 {
		r.values.noteFolders(strings.Join(command, " "), exists)
	}
	// Sorted, so that a value with two names always gets the same one.
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		name, value, _ := strings.Cut(entry, "=")
		if secret.Harmless(name, value) {
			r.values.noteFolders(value, func(string) bool { return true })
		}
		named := slices.Contains(r.listed, name) || secret.Named(name) && !secret.IsPlainPath(value)
		named = named && !secret.IsSetting(value)
		userinfo, shapes := secret.ProxyUserinfo(name, value), secret.Find(value)
		if named {
			r.learn(value, r.nameFor(value, secret.VariableName(name)))
		}
		r.learn(userinfo, secret.URLCredentials)
		for _, s := range shapes {
			r.learn(value[s.Start:s.End], s.Name)
		}
		if named || secret.Holds(name, value) {
			r.variables = append(r.variables, name)
		}
	}
	inCommand := r.scanCommand(command)
	// Last, so that the variables which happen to be set do not decide the names in the command.
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		name, value, _ := strings.Cut(entry, "=")
		r.learnUnknown(name, value)
	}
	for i, spans := range inCommand {
		r.command = append(r.command, r.redactArgument(command[i], spans))
	}
	return r
}

func (r *Redactor) isSecret(name string) bool {
	return name != "" && slices.Contains(r.listed, name) || secret.Named(name)
}

// learn adds a secret, and the parts of it that a program may print on their own.
func (r *Redactor) learn(value, name string) {
	forms := []string{value}
	if decoded, err := url.PathUnescape(value); err == nil && decoded != value {
		forms = append(forms, decoded)
	}
	for _, form := range forms {
		if name != secret.URLCredentials {
			r.values.learn(form, name)
			continue
		}
		user, password, hasPassword := strings.Cut(form, ":")
		if hasPassword {
			r.values.learn(form, name)
			r.values.learn(password, name)
		}
		// A long user name is a token. A short one is also in the path of the home folder.
		if len(user) >= 2*distinctive {
			r.values.learn(user, name)
		}
	}
}

// learnUnknown adds a variable's value that may or may not be a secret, unless it would be found in too much else.
func (r *Redactor) learnUnknown(name, value string) {
	if !isShown(name, value) && !secret.IsPlainPath(value) && !secret.IsOrdinary(name, value) {
		r.values.learn(value, secret.VariableName(name))
		for _, field := range secret.Fields(value) {
			r.values.learn(field, secret.VariableName(name))
		}
	}
}

// nameFor returns the name of a value, and makes one that no other value has if it is new.
func (r *Redactor) nameFor(value, wanted string) string {
	if name, ok := r.named[value]; ok {
		return name
	}
	name := wanted
	for n := 2; r.taken[name]; n++ {
		name = wanted + "_" + strconv.Itoa(n)
	}
	r.named[value], r.taken[name] = name, true
	return name
}

func (r *Redactor) redactArgument(argument string, spans []scan.Span) string {
	// Restore would take text that looks like a marker for one.
	for s := range markers(argument) {
		spans = append(spans, scan.Span{Start: s.Start, End: s.End, Name: secret.AnyName})
	}
	spans = scan.Merge(append(spans, r.values.find(argument)...))
	return scan.Replace(argument, scan.Merge(append(spans, r.findBetween(argument, spans)...)), func(s scan.Span) string {
		name := r.nameFor(argument[s.Start:s.End], s.Name)
		if !slices.Contains(r.commandNames, name) {
			r.commandNames = append(r.commandNames, name)
		}
		return marker(name)
	})
}

// Command returns the command with each secret replaced by "<redacted:NAME>", and the names in order
// of appearance. Each name stands for one value, exactly as the command had it.
func (r *Redactor) Command() (redacted []string, names []string) {
	return slices.Clone(r.command), slices.Clone(r.commandNames)
}

// Variables returns the names of the environment's variables that are or contain a secret.
func (r *Redactor) Variables() []string { return slices.Clone(r.variables) }

// Text returns s without its secrets. Text that has been through Text or Command stays as it is.
// Redact before cutting a text short, or use End: half of a secret is not recognised.
func (r *Redactor) Text(s string) string { return r.End(s, len(s)) }

// End is Text for the last size bytes of s. It also finds a secret that starts before them.
func (r *Redactor) End(s string, size int) string {
	var done []scan.Span
	for m := range markers(s) {
		// A secret's value must not pass by posing as a marker's name.
		if r.taken[m.Name] || !r.hides(m.Name) {
			done = append(done, m)
		}
	}
	cut := max(len(s)-size, 0)
	spans := slices.DeleteFunc(scan.Merge(r.findBetween(s, done)), func(found scan.Span) bool { return found.End <= cut })
	if len(spans) > 0 {
		cut = min(cut, spans[0].Start)
	}
	return scan.Replace(s, spans, func(found scan.Span) string {
		name, ok := r.named[s[found.Start:found.End]]
		switch {
		case ok:
			return marker(name)
		case r.hides(found.Name):
			return marker(secret.AnyName)
		}
		return marker(found.Name)
	})[cut:]
}

// hides reports whether the name of a marker has a secret in it.
func (r *Redactor) hides(name string) bool {
	return name != secret.AnyName && len(r.values.find(name))+len(secret.FindKeys(name)) > 0
}

// findBetween finds the secrets outside the given merged spans. It looks again at what each find
// leaves on either side, which is all that a second pass would see.
func (r *Redactor) findBetween(text string, done []scan.Span) []scan.Span {
	var all []scan.Span
	start := 0
	for i := range len(done) + 1 {
		next := scan.Span{Start: len(text)}
		if i < len(done) {
			next = done[i]
		}
		gap := text[start:next.Start]
		if found := scan.Merge(slices.Concat(r.values.find(gap), secret.Find(gap), findGiven(gap))); len(found) > 0 {
			for _, s := range slices.Concat(found, r.findBetween(gap, found)) {
				all = append(all, scan.Span{Start: start + s.Start, End: start + s.End, Name: s.Name})
			}
		}
		start = next.End
	}
	return all
}
