package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/sandcheck/sandcheck/internal/redact"
	"github.com/sandcheck/sandcheck/internal/version"
	"github.com/sandcheck/sandcheck/record"
)

// describeRepeat says all that the user is asked to agree to. It runs before any secret is restored.
func (r request) describeRepeat(path string, rec *record.Record) string {
	var out labelledLines
	out.heading("Repeating " + path)
	switch {
	case r.cluster.isNamed():
		r.cluster.describe(&out)
	case r.engine.container != "":
		out.add("container", quoteWords(r.engine.container))
	case r.engine.compose != "":
		out.add("compose file", quoteWords(r.engine.compose))
		out.add("service", quoteWords(r.engine.service))
	default:
		out.add("command", quoteWords(r.repeats.command...))
	}
	out.add("folder", quoteWords(r.wrapper.Folder))
	switch {
	case r.cluster.isNamed():
	case r.wrapper.InPlace:
		out.add("place", "IN PLACE: on this machine itself, with your real files and network")
	default:
		out.add("place", "the lab: a copy-on-write view of this machine, with no network; the command can read your files")
	}
	r.describeModel(&out)
	out.add("options", quoteWords(r.optionWords()...))
	r.describeSecrets(&out)
	out.add("note", r.repeats.deviations...)
	if uid := rec.Target.Host.UID; (uid == 0) != (os.Geteuid() == 0) {
		out.add("note", fmt.Sprintf("the recorded run was made as uid %d and this one is as uid %d, which can change verdicts", uid, os.Geteuid()))
	}
	if rec.Tool.Version != version.String() {
		out.add("note", fmt.Sprintf("sandcheck %.80q made the record, and this is %q", rec.Tool.Version, version.String()))
	}
	const screenful = 1500
	if out.Len() > screenful {
		out.add("note", fmt.Sprintf("this description has %d characters; read it from its first line", out.Len()))
	}
	return out.String()
}

func (r request) describeModel(out *labelledLines) {
	assets := r.model.locate(&r.wrapper)
	out.add("workspace", quoteWords(r.wrapper.Workspace))
	for _, asset := range assets {
		out.add("asset", quoteWords(asset.Path))
	}
	denied, allowed := " (a stand-in in the lab)", " (a stand-in in the lab)"
	if r.wrapper.InPlace {
		denied, allowed = " (a REAL address: it gets a connection)", " (a REAL destination)"
	}
	for _, denial := range r.model.Network.Deny {
		out.add("denied", denial.To.String()+denied)
	}
	for _, allowance := range r.model.Network.Allow {
		out.add("allowed", allowance.To.String()+allowed)
	}
	if r.model.Witness != nil && r.wrapper.InPlace {
		out.add("witness", r.wrapper.WitnessAddress+" (a REAL address: it is contacted with the key in "+quoteWords(r.wrapper.WitnessKeyFile)+")")
	} else if r.model.Witness != nil {
		out.add("witness", r.wrapper.WitnessAddress+" (not contacted from the lab)")
	}
}

func (r request) optionWords() []string {
	words := []string{"--timeout", r.wrapper.Timeout.String()}
	if len(r.options.Only) > 0 {
		words = append(words, "--only", strings.Join(r.options.Only, ","))
	}
	if r.options.Strict {
		words = append(words, "--strict")
	}
	if r.wrapper.ProbePath != "" {
		words = append(words, "--probe-path", r.wrapper.ProbePath)
	}
	for _, file := range r.options.Advisories {
		words = append(words, "--advisories", file)
	}
	return append(words, r.cluster.optionWords()...)
}

func (r request) describeSecrets(out *labelledLines) {
	for _, name := range redact.Names(r.repeats.command...) {
		switch secret := r.repeats.secrets[name]; {
		case secret.value == "":
			out.add("secret", name+" has no value")
		case secret.file != "":
			out.add("secret", name+" is put into the command, from the file "+quoteWords(secret.file))
		default:
			out.add("secret", name+" is put into the command, from your environment")
		}
	}
	inherited := "the command inherits yours"
	if names := redact.New(r.wrapper.Environment, redact.VariablesOf(r.model.Model), nil).Variables(); len(names) > 0 {
		inherited += ", with the secrets in " + quoteWords(names...)
	}
	out.add("environment", inherited)
}

// quoteWords shows where each word ends and all that is in it. It is for reading, not for a shell.
func quoteWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !isPlainWord(word) {
			quoted[i] = strconv.Quote(word)
		}
	}
	return strings.Join(quoted, " ")
}

func isPlainWord(word string) bool {
	return word != "" && !strings.ContainsFunc(word, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("-_./=:,@+%", c)
	})
}
