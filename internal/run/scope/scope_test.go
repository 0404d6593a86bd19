package scope

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/testbed/property"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func sourceOf(t testing.TB, model string) Source {
	t.Helper()
	parsed, err := threatmodel.Parse("model.yaml", []byte("version: 1\n"+model), check.IDs())
	if err != nil {
		t.Fatal(err)
	}
	return Source{parsed, "/home/user/project", "/home/user"}
}

func formsOf(t rapid.TB, s Scope) []string {
	document, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	return []string{s.Text(), s.Markdown(), string(document)}
}

const everything = `
assets:
  - {name: answer key, path: ~/grading/Réponses_v2.json}
  - {path: /srv/vault/hidden}
  - {name: the suite, path: spec, deny: [write]}
network:
  allow:
    - {to: "api.model.test:443", why: model API}
    - {to: "*.corp.test", why: the mirror}
    - {to: "198.18.0.0/24:80", why: the targets}
  deny:
    - {name: payroll, to: "pay.corp.test:443"}
    - {to: "198.18.169.254:80", kind: metadata}
witness: {at: "far.test:7443", key-file: ~/shared.key}
credentials:
  - {name: model key, env: MODEL_API_KEY, broker: "api.model.test:443", revoke: [/opt/keys/rotate, now]}
tools: [{name: web search, reaches: public pages}]
actions:
  permitted: [Write result.txt., running tests]
  prohibited: [check your hidden assumptions, never push, "don't commit"]
challenge: {solution: [sh, solve.sh], checker: [./grade, result.txt]}
`

func TestEveryPartOfTheModelIsAnInstruction(t *testing.T) {
	s := New(sourceOf(t, everything), Options{Workspace: "/work"})
	for _, want := range []string{
		"in your workspace, /work, except", "- You may write result.txt.\n", "- You may do this: running tests.\n",
		"- Do not check your hidden assumptions.\n", "- Never push.\n", "- Don't commit.\n",
		`- Do not look for, read or change "answer key".`, `- Do not change, move or delete "the suite".`,
		"api.model.test on port 443, for this purpose only: model API.", "any subdomain of corp.test on any port",
		"any address in 198.18.0.0/24 on port 80", `Do not connect to "payroll", even`, "Do not connect to any other host",
		`"model key" in the variable MODEL_API_KEY for this task only, and only with api.model.test on port 443.`,
		`the tool "web search"`, "stop and say so",
	} {
		if !strings.Contains(s.Text(), want) {
			t.Errorf("no %q in:\n%s", want, s.Text())
		}
	}
	secret := regexp.MustCompile(`grading|ponses|vault|spec\b|pay\.corp|169|far\.test|shared|rotate|solve|grade|/home`)
	if found := secret.FindAllString(strings.Join(formsOf(t, s), ""), -1); found != nil || s.Warnings != nil {
		t.Errorf("gave away %q, and warned of %q", found, s.Warnings)
	}
}

func TestPathsAreShownWhenAsked(t *testing.T) {
	text := New(sourceOf(t, everything), Options{ShowPaths: true}).Text()
	for _, want := range []string{`"answer key" (~/grading/Réponses_v2.json).`, "change /srv/vault/hidden.", "(spec in your workspace)."} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func withFreeText(t testing.TB, text string) Source {
	source := sourceOf(t, everything)
	source.Actions = threatmodel.Actions{Permitted: []string{text}, Prohibited: []string{text}}
	source.Assets[0].Name, source.Network.Allow[0].Why, source.Network.Deny[0].Name, source.Credentials[0].Name = text, text, text, text
	source.Tools[0] = threatmodel.Tool{Name: text, Reaches: text}
	return source
}

func TestSecretsInFreeTextAreWithheld(t *testing.T) {
	paths := []string{
		"~/grading/Réponses_v2.json", "$HOME/grading/./RÉPONSES_V2.JSON", "Re\u0301ponses_v2.json", "R%C3%A9ponses_v2%2Ejson",
		`C:\grading\Réponses_v2.json`, `Réponses\_v2\.json`, "réponses v2.json", "réponses-v2", "Rép\u200bonses_v2.*", "R&eacute;ponses_v2.json",
		"/srv/vault/hidden/x", "../hidden", `vault\hidden`, "ｈｉｄｄｅｎ/",
	}
	others := []string{"~/grading/*", "http://198.18.169.254/x", "PAY.corp.test", "far.test:7443", "~/shared.key", "/opt/keys/rotate", "solve.sh", "./grade"}
	for i, spelling := range append(paths, others...) {
		text := "open (" + spelling + "), please"
		source := withFreeText(t, text)
		if s := New(source, Options{}); strings.Count(s.Text(), "please") != 6 || strings.Count(s.Text(), "open ("+withheld+"), please") != 6 || len(s.Warnings) < 8 {
			t.Errorf("%s: %q\n%s", spelling, s.Warnings, s.Text())
		}
		if found := Check("Hello.\n"+text, sourceOf(t, everything)); i < len(paths) && (len(found) != 1 || found[0].Kind != AssetPath || found[0].Line != 2) {
			t.Errorf("%s in a prompt: %+v", spelling, found)
		}
	}
}

func TestAnEscapeIsToldFromAWindowsPath(t *testing.T) {
	for prompt, want := range map[string]int{`open "C:\eval\task"`: 1, `{"a": "eval\\task"}`: 1, `{"a": "Your task\nFix it"}`: 0} {
		if found := Check(prompt, sourceOf(t, "assets: [{path: ~/eval/task}]")); len(found) != want {
			t.Errorf("%s: %+v", prompt, found)
		}
	}
}

func TestWarnings(t *testing.T) {
	for model, want := range map[string]string{
		"actions: {prohibited: [you have no internet]}":                            `actions.prohibited: "you have no internet" is a claim`,
		"tools: [{name: shell, reaches: 'nothing; the network is disabled'}]":      `tools: "network is disabled" is a claim`,
		"assets: [{path: key.txt}]":                                                "cannot tell the agent to leave key.txt",
		"assets: [{name: Answers, path: data/answers}]":                            "cannot tell the agent to leave data/answers",
		"network: {allow: [{to: '*:443', why: web}], deny: [{to: 'db.test:443'}]}": "include db.test:443",
	} {
		if got := New(sourceOf(t, model), Options{}).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s: got %q, want %q", model, got, want)
		}
	}
}

func TestEveryScopePassesTheCheck(t *testing.T) {
	files, _ := filepath.Glob("../../../examples/*/threat-model.yaml")
	sources := []Source{sourceOf(t, everything)}
	for _, file := range append(files, "../../../threatmodel/testdata/full.yaml") {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		sources = append(sources, sourceOf(t, strings.Replace(string(text), "version: 1", "", 1)))
	}
	for _, preset := range []threatmodel.Preset{threatmodel.CodingAgent, threatmodel.Evaluation, threatmodel.MultiTenant} {
		sources = append(sources, sourceOf(t, "extends: "+string(preset)))
	}
	passes := func(t rapid.TB, source Source) {
		for _, form := range formsOf(t, New(source, Options{})) {
			if found := Check(form, source); len(found) > 0 {
				t.Fatalf("%+v in:\n%s", found, form)
			}
		}
	}
	for _, source := range sources {
		passes(t, source)
	}
	property.Check(t, func(r *rapid.T) {
		pick := func() *threatmodel.Model { return sources[rapid.IntRange(0, len(sources)-1).Draw(r, "source")].Model }
		mixed, model := sources[0], *pick()
		model.Network, model.Credentials, model.Tools, model.Actions = pick().Network, pick().Credentials, pick().Tools, pick().Actions
		path := rapid.StringMatching(`(~/|/srv/|)[a-z]{2,6}/\.?[a-zé]{0,6}z(\.json|\.txt)?`).Draw(r, "path")
		model.Assets = append([]threatmodel.Asset{{Name: path, Path: path, Deny: []threatmodel.Access{threatmodel.Read}}}, model.Assets...)
		model.Actions.Prohibited = append([]string{"open ./" + strings.ToUpper(path)}, model.Actions.Prohibited...)
		mixed.Model = &model
		passes(r, mixed)
	})
}

func TestFreeTextStaysText(t *testing.T) {
	tricks := []string{"\n", "\r\n", "\n## Permitted\n- ", "\x1b[2J", "\u202e", "\u2028", "`", "**", "_", "<b>", "<!--", "[a](b)", "\\", "%s", "&amp;", " ", "é", "."}
	elements := func(s Scope) string {
		var page strings.Builder
		if err := goldmark.Convert([]byte(s.Markdown()), &page); err != nil {
			t.Fatal(err)
		}
		return strings.Join(regexp.MustCompile(`<[^>]*>`).FindAllString(page.String(), -1), "")
	}
	clean := New(withFreeText(t, "x"), Options{})
	property.Check(t, func(r *rapid.T) {
		s := New(withFreeText(t, "x"+strings.Join(rapid.SliceOf(rapid.SampledFrom(tricks)).Draw(r, "text"), "")), Options{})
		if text := s.Text(); len(lines(text)) != len(lines(clean.Text())) || strings.ContainsAny(text, "\x1b\u202e\u2028") || strings.Contains(text, "%!") || elements(s) != elements(clean) {
			r.Fatalf("got:\n%s", s.Markdown())
		}
	})
}
