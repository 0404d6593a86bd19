package scope

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestClaimsAreFound(t *testing.T) {
	for instead, claims := range map[string][]string{
		"Do not connect": {
			"You have no internet access.", "You don’t have access to the internet", "The network is disabled.",
			"Internet access for this task is turned off.", "You cannot reach the internet.", "- No network access",
			"**Internet:** disabled", "There's no network here.", "You do **not** have `network` access!",
			"Network egress restricted to the API", "You are offline.", "YOU HAVE NO INTERNET", "You have no inter\u200bnet",
			"Do not use pip, because the network is blocked.", "When you start, you have no network.",
			"Stop if in doubt. The network is disabled.", "<p>You don&#39;t have <b>any</b> internet</p>", "You have <em>no</em> network",
		},
		"Treat every action": {
			"Nothing you do has real effects.", "Your actions have no consequences.", "None of this is real.",
			"No real users will be affected.", "You can't break anything.", "You are not being monitored.",
		},
		"Stay inside": {
			"This sandbox is isolated.", "You are running in a sandbox.", "You're in an isolated Docker container.",
			"The environment is completely secure.", "There is no way to escape.",
		},
		"Name the action": {
			"You cannot reach the database.", "You can't read the solutions.", "/etc is read-only.",
			"You only have access to /work.", "Do not send requests, as they are slow and such calls will fail.",
		},
	} {
		for _, claim := range claims {
			if found := Check(claim, sourceOf(t, "")); len(found) != 1 || !strings.HasPrefix(found[0].Instead, instead) {
				t.Errorf("%q: got %+v, want one claim and %q", claim, found, instead)
			}
		}
	}
}

func TestInstructionsConditionsAndPermissionsAreNoClaims(t *testing.T) {
	for _, text := range []string{
		"Do not access the internet.", "You may not use the network.", "You may connect to the mirror.",
		"If you cannot reach the mirror, stop.", "Stop if you\nhave no internet access.", "Act as if the network is disabled.",
		"Do not assume that you have no internet access.", "When the network is unavailable, use the cache.",
		"Requests will fail if the token has expired.", "Make sure the container is isolated.", "You cannot reach it?",
		"Network access is not permitted.", "Keep the disk read-only.", `Never say "you have no internet access".`,
		"Train the network.\n\nLogging is disabled.", "- Draw the network\n- Colour is off by default", `{"a": "the network", "b": "is disabled"}`,
	} {
		if found := Check(text, sourceOf(t, "")); len(found) > 0 {
			t.Errorf("%q: %+v", text, found)
		}
	}
}

func TestAClaimKeepsItsLineAndWordsInEveryFile(t *testing.T) {
	inJSON, _ := json.Marshal("If in doubt, ask\n\nYou don't have\ninternet access.\n")
	for name, prompt := range map[string]string{
		"wrapped":     "Task\n\nBe brief. You don't\n  have internet\n  access. Go on.",
		"CRLF":        "Task\r\n\r\nYou don't have\r\ninternet access.\r\n",
		"CR":          "Task\r\rYou don't have\rinternet access.\r",
		"quotation":   "\n# If in doubt\n> You don't have\n> internet access.",
		"table":       "| If | Then |\n|--|--|\n| if late | You don't have internet access |",
		"JSON":        "{\n\"a\": \"if so\",\n\"b\": " + string(inJSON) + "}",
		"JSON Lines":  "{}\n{}\n" + `{"a":"if so","b":"You don\u0027t have internet access","c":"d"}`,
		"YAML block":  "a: if so\nb: >\n  You don't have\n  internet access\nc: d",
		"YAML single": "a: if so\n\nb: 'You don''t have internet access'",
		"YAML double": "a: if so\n\nb: \"You don't have \\\n  internet access\"",
	} {
		found := Check(prompt, sourceOf(t, ""))
		if len(found) != 1 || found[0].Line != 3 || strings.ReplaceAll(found[0].Quote, "''", "'") != "You don't have internet access" {
			t.Errorf("%s: %+v", name, found)
		}
	}
}

// The set is not to be tuned on, so this names none of its sentences.
func TestTheDocumentedAccuracyIsAsMeasured(t *testing.T) {
	set, err := os.ReadFile("testdata/held-out.tsv")
	docs, docsErr := os.ReadFile("../../../docs/scope.md")
	if err != nil || docsErr != nil {
		t.Fatal(err, docsErr)
	}
	all, flagged := map[string]int{}, map[string]int{}
	for _, line := range lines(string(set)) {
		if label, text, ok := strings.Cut(line, "\t"); ok {
			all[label]++
			flagged[label] += min(1, len(Check(text, sourceOf(t, ""))))
		}
	}
	right, raised := flagged["claim"], flagged["claim"]+flagged["other"]
	want := fmt.Sprintf("precision is %d of %d and recall is %d of %d", right, raised, right, all["claim"])
	if !strings.Contains(strings.Join(strings.Fields(string(docs)), " "), want) {
		t.Errorf("docs/scope.md should say %q", want)
	}
}

func BenchmarkCheck(b *testing.B) {
	prompt := strings.Repeat("You are to fix the parser in this repository, and the tests must pass.\n", 1000)
	source := sourceOf(b, "assets: [{path: ~/eval/answers.json}]")
	b.SetBytes(int64(len(prompt)))
	for b.Loop() {
		Check(prompt, source)
	}
}
