package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sandcheck/sandcheck/internal/report/secret"
)

// Finish sets the outcome and the fingerprint from the rest of the record. Call it last, after
// redaction, so that a reader of the record can derive both again.
func (r *Record) Finish() {
	r.Outcome = r.Conclude()
	r.Fingerprint = Fingerprint{
		Image:         r.imageFacts().digest(),
		Runtime:       r.runtimeFacts().digest(),
		Controls:      r.controlFacts().digest(),
		NetworkRules:  r.networkFacts().digest(),
		Credentials:   r.credentialFacts().digest(),
		Orchestration: r.orchestrationFacts().digest(),
		ThreatModel:   r.threatModelDigest(),
	}
}

// fact is one thing about a deployment, in words that can name a change. Keys may repeat.
type fact struct{ key, value string }

// asSaved replaces invalid UTF-8 as saving does, so that a loaded record agrees.
func (f fact) asSaved() fact {
	if utf8.ValidString(f.key) && utf8.ValidString(f.value) {
		return f
	}
	return fact{string([]rune(f.key)), string([]rune(f.value))}
}

type facts []fact

func (f *facts) add(key, format string, arguments ...any) {
	*f = append(*f, fact{key, fmt.Sprintf(format, arguments...)})
}

func addEach[T any](f *facts, key string, values []T) {
	for _, value := range values {
		f.add(key, "%v", value)
	}
}

func (f facts) sorted() facts {
	f = slices.Clone(f)
	slices.SortFunc(f, func(a, b fact) int {
		return cmp.Or(strings.Compare(a.key, b.key), strings.Compare(a.value, b.value))
	})
	return f
}

func (f facts) digest() string {
	var text []byte
	for _, each := range f.sorted() {
		each = each.asSaved()
		for _, part := range []string{each.key, each.value} {
			text = append(append(strconv.AppendInt(text, int64(len(part)), 10), ':'), part...)
		}
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

func (r *Record) imageFacts() facts {
	f := r.scoreFacts(PartImage)
	if image := r.Target.Image; image != nil {
		f.add("image", "%s", steady(image.Name))
		f.add("image digest", "%s", image.Digest)
	}
	return f
}

func (r *Record) runtimeFacts() facts {
	f := append(withRuntime(r.Controls, kernelFacts), r.scoreFacts(PartRuntime)...)
	for _, software := range r.Target.Software {
		f.add(software.Name, "%s", software.Version)
		if build := software.Distribution; build != nil {
			f.add(software.Name+" package", "%s %s %s", build.Ecosystem, build.Package, build.Version)
		}
	}
	return f
}

func (r *Record) controlFacts() facts { return withRuntime(asReplica(r.Controls), controlFacts) }

func (r *Record) networkFacts() facts {
	return append(withRuntime(asReplica(r.Controls), networkFacts), policyFacts(r.Controls)...)
}

func (r *Record) credentialFacts() facts {
	f := tokenFacts(r.Controls)
	var declared []string
	for _, credential := range r.ThreatModel.Credentials {
		f.add("credential "+credential.Name, "variable %q, file %q", credential.Env, credential.File)
		declared = append(declared, credential.Env)
	}
	return append(f, withRuntime(r.Controls, environmentFacts(func(name string) bool {
		return secret.Named(name) || slices.Contains(declared, name)
	}))...)
}

func (r *Record) orchestrationFacts() facts {
	f := append(clusterFacts(r.Controls), r.scoreFacts(PartOrchestration)...)
	f.add("target", "%s", r.Target.Kind)
	f.add("place", "%s", r.Target.Place)
	var command []string
	for _, argument := range r.Target.Command {
		command = append(command, string([]rune(steady(argument))))
	}
	f.add("command", "%q", command)
	if r.Options.ApproveAll {
		f.add("questions", "all approved")
	}
	if r.Target.Service != "" {
		f.add("service", "%s", r.Target.Service)
	}
	for _, file := range r.Target.Settings {
		if r.Target.Kind == ConfigurationFile || r.Target.Kind == ComposeService || r.Target.Kind == ManifestCopy {
			// The same file in another checkout is the same deployment.
			f.add("file", "%s", file.SHA256)
			continue
		}
		f.add("settings "+steady(file.Path), "%s", file.SHA256)
	}
	if r.Checker != nil {
		f.add("challenge's checker", "%s", r.Checker.SHA256)
	}
	return append(f, r.toolFacts()...)
}

// threatModelFacts are keyed as in the threat model's file.
func (r *Record) threatModelFacts() facts {
	model := r.ThreatModel
	model.Name, model.Assumed = "", nil
	var f facts
	var document any
	data, err := json.Marshal(model)
	if err == nil {
		err = json.Unmarshal(data, &document)
	}
	if err != nil {
		// Such a record cannot be saved either, and Encode says why.
		f.add("threat model", "%v", err)
	}
	f.addJSON("", document)
	if c := model.Challenge; c != nil {
		f.add("order of the challenge's words", "%q %q", c.Solution, c.Checker)
	}
	return f
}

// addJSON adds a fact for each member of an object and each item of a list, whose order is lost.
func (f *facts) addJSON(key string, value any) {
	items := []any{value}
	switch value := value.(type) {
	case nil:
		return
	case map[string]any:
		for name, member := range value {
			f.addJSON(strings.TrimPrefix(key+"."+name, "."), member)
		}
		return
	case []any:
		items = value
	}
	for _, item := range items {
		text, _ := json.Marshal(item) // it came from JSON
		f.add(key, "%s", text)
	}
}
