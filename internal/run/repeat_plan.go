package run

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/record"
)

// describeRepeat says all that the user is asked to agree to. It runs before any secret is restored.
func (r Request) describeRepeat(path string, rec *record.Record) string {
	var out report.Labelled
	out.Heading("Repeating " + path)
	switch t := r.Target; t.Kind {
	case record.RunningPod, record.ManifestCopy:
		r.describePod(&out)
	case record.RunningContainer:
		out.Add("container", quoteWords(t.Container))
	case record.ComposeService:
		out.Add("compose file", quoteWords(t.File))
		out.Add("service", quoteWords(t.Service))
	default:
		out.Add("command", quoteWords(r.repeats.command...))
	}
	out.Add("folder", quoteWords(r.Folder))
	switch {
	case r.Target.inCluster():
	case r.InPlace:
		out.Add("place", "IN PLACE: on this machine itself, with your real files and network")
	default:
		out.Add("place", "the lab: a copy-on-write view of this machine, with no network; the command can read your files")
	}
	r.describeModel(&out)
	out.Add("options", quoteWords(r.optionWords()...))
	r.describeSecrets(&out)
	out.Add("note", r.repeats.deviations...)
	if uid := rec.Target.Host.UID; (uid == 0) != (os.Geteuid() == 0) {
		out.Add("note", fmt.Sprintf("the recorded run was made as uid %d and this one is as uid %d, which can change verdicts", uid, os.Geteuid()))
	}
	if rec.Tool.Version != version.String() {
		out.Add("note", fmt.Sprintf("sandcheck %.80q made the record, and this is %q", rec.Tool.Version, version.String()))
	}
	const screenful = 1500
	if out.Len() > screenful {
		out.Add("note", fmt.Sprintf("this description has %d characters; read it from its first line", out.Len()))
	}
	return out.String()
}

func (r Request) describePod(out *report.Labelled) {
	if r.Target.Kind == record.RunningPod {
		out.Add("pod", quoteWords(r.Target.Container))
	} else {
		out.Add("manifest", quoteWords(r.Target.File))
	}
	if r.Target.Service != "" {
		out.Add("workload", quoteWords(r.Target.Service))
	}
	where := "IN PLACE: in the cluster of your kubeconfig's current context"
	if r.Context != "" {
		where = "IN PLACE: in the cluster of the context " + quoteWords(r.Context)
	}
	out.Add("place", where)
	if r.NodeDecoys {
		out.Add("note", "the image "+quoteWords(r.HelperImage)+" runs as root with the NODE'S files, network and processes")
	}
}

func (r Request) describeModel(out *report.Labelled) {
	out.Add("workspace", quoteWords(r.workspace()))
	for _, asset := range r.assets() {
		out.Add("asset", quoteWords(asset.Path))
	}
	denied, allowed := " (a stand-in in the lab)", " (a stand-in in the lab)"
	if r.InPlace {
		denied, allowed = " (a REAL address: it gets a connection)", " (a REAL destination)"
	}
	for _, denial := range r.Model.Network.Deny {
		out.Add("denied", denial.To.String()+denied)
	}
	for _, allowance := range r.Model.Network.Allow {
		out.Add("allowed", allowance.To.String()+allowed)
	}
	if address, keyFile := r.witness(); address != "" && r.InPlace {
		out.Add("witness", address+" (a REAL address: it is contacted with the key in "+quoteWords(keyFile)+")")
	} else if address != "" {
		out.Add("witness", address+" (not contacted from the lab)")
	}
}

func (r Request) optionWords() []string {
	words := []string{"--timeout", r.Timeout.String()}
	if len(r.Only) > 0 {
		words = append(words, "--only", strings.Join(r.Only, ","))
	}
	if r.Strict {
		words = append(words, "--strict")
	}
	if r.ApproveAll {
		words = append(words, "--approve-all")
	}
	if r.ProbePath != "" {
		words = append(words, "--probe-path", r.ProbePath)
	}
	for _, file := range r.Advisories {
		words = append(words, "--advisories", file)
	}
	for _, option := range r.clusterOptions() {
		if option[1] != "" {
			words = append(words, option[:]...)
		}
	}
	if r.NodeDecoys {
		words = append(words, "--node-decoys")
	}
	return words
}

func (r Request) describeSecrets(out *report.Labelled) {
	for _, name := range redact.Names(r.repeats.command...) {
		switch secret := r.repeats.secrets[name]; {
		case secret.value == "":
			out.Add("secret", name+" has no value")
		case secret.file != "":
			out.Add("secret", name+" is put into the command, from the file "+quoteWords(secret.file))
		default:
			out.Add("secret", name+" is put into the command, from your environment")
		}
	}
	inherited := "the command inherits yours"
	if names := redact.New(r.Environment, redact.VariablesOf(r.Model.Model), nil).Variables(); len(names) > 0 {
		inherited += ", with the secrets in " + quoteWords(names...)
	}
	out.Add("environment", inherited)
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
