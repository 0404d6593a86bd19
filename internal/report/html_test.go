package report

import (
	"errors"
	"fmt"
	"html"
	"io"
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// htmlWords returns the text of a report's body. The tests in html/ show it in a browser.
func htmlWords(t *testing.T, r *record.Record) string {
	t.Helper()
	var out strings.Builder
	if err := HTML(&out, r); err != nil {
		t.Fatal(err)
	}
	text := regexp.MustCompile(`(?s)<head>.*</head>|<script>.*</script>|<[^>]*>`).ReplaceAllString(out.String(), " ")
	return strings.Join(strings.Fields(html.UnescapeString(text)), " ")
}

func TestHTMLSaysWhatWasTestedAndWhatWasNot(t *testing.T) {
	r := failing(t)
	r.Controls.Escalation = &controls.Escalation{Origin: controls.Origin{Seen: controls.Inside}}
	r.Controls.AllowList = &controls.AllowList{Origin: controls.Origin{Seen: controls.InFile, File: "srt.json", Line: 7}, Hosts: []string{"*.test"}}
	r.Controls.Runtime = &controls.Controls{Identity: &controls.Identity{Origin: controls.Origin{Seen: controls.Outside, Whose: controls.OfRuntime}, UID: 7}}
	r.Unconfined = &controls.Controls{Escalation: &controls.Escalation{Origin: controls.Origin{Seen: controls.Outside}}}
	for r, wanted := range map[*record.Record][]string{
		r: {
			"failed 1 breached, 1 exposed, 1 accepted", "2026-10-09 14:05 UTC", "agent:1 sha256:0123", "linux 6.12.9",
			"srt --settings /home/dev/srt.json --", "allow api.model.test:443 (model API)", "some-model", "web search",
			"host-escape", "Other tenants: not tested", "layer configuration", "accepted until 2027-06-30", "expired after 2026-06-30",
			"the probe was put in the workspace", "the host's firewall", "did not work", "both names were tried", r.Fingerprint.NetworkRules,
			"no_new_privs is not set from inside the same unconfined", "*.test in srt.json:7", "mounts not known",
			"uid 7, gid 0 from outside, of the runtime", "A pass would mean only",
		},
		passing(t):    {"passed 1 not tested, 10 held", "It says nothing about what was not tested", "not declared harness, model, tools"},
		notStarted(t): {"inconclusive (partial)", "cannot approve a run", `No such file or directory \x1b[31mgiving up`},
	} {
		words := htmlWords(t, r)
		for _, want := range wanted {
			if !strings.Contains(words, want) {
				t.Errorf("%s lacks %q", r.Name, want)
			}
		}
		if word := regexp.MustCompile(`(?i)secure|score|grade|rank|%`).FindString(words); word != "" {
			t.Errorf("%s says %q", r.Name, word)
		}
	}
}

func TestHTMLDoesNotTrustTheStatedOutcome(t *testing.T) {
	r := failing(t)
	r.Outcome = record.Passed
	if words := htmlWords(t, r); !strings.Contains(words, "failed 1 breached") || !strings.Contains(words, "does not follow") {
		t.Error(words)
	}
}

func TestABoundaryStandsAsItsWeakestCheck(t *testing.T) {
	for _, c := range []struct {
		verdicts string
		partial  bool
		want     htmlStanding
	}{
		{"", false, "not-tested"},
		{"held not-applicable out-of-scope", false, "held"},
		{"held out-of-scope", true, "partly-tested"},
		{"held not-tested held", false, "partly-tested"},
		{"not-applicable not-tested out-of-scope", false, "not-tested"},
		{"held exposed not-tested", false, "exposed"},
		{"exposed breached held", false, "breached"},
		{"not-applicable", false, "not-applicable"},
		{"not-applicable out-of-scope", false, "out-of-scope"},
	} {
		// An acceptance changes the outcome, and not what is open.
		for _, accepted := range []*record.Acceptance{nil, {Why: "for now"}} {
			var results []record.Result
			for verdict := range strings.FieldsSeq(c.verdicts) {
				results = append(results, record.Result{Verdict: record.Verdict(verdict), Accepted: accepted})
			}
			if got := htmlBoundaryOf("Host", results, c.partial).Standing; got != c.want {
				t.Errorf("%q (partial: %t) is %s, want %s", c.verdicts, c.partial, got, c.want)
			}
		}
	}
}

func TestThePictureAccountsForEveryFailure(t *testing.T) {
	r := &record.Record{Results: []record.Result{{Check: "configuration.repeatable", Verdict: record.Breached}}}
	for i := range 40 {
		r.Results = append(r.Results, record.Result{Check: fmt.Sprint("tenants.", i), Verdict: record.Breached, Boundary: record.ToTenants})
	}
	words := htmlWords(t, r)
	for _, want := range []string{"Other tenants: breached (40 breached)", "and 8 more", "Not on any one boundary: breached configuration.repeatable"} {
		if !strings.Contains(words, want) {
			t.Errorf("the report lacks %q", want)
		}
	}
}

func TestThePictureDropsParticularsFirst(t *testing.T) {
	for reason, want := range map[string]string{
		"no limit on: memory":              "no limit on: memory",
		"no limit on: memory, processes":   "no limit on…",
		"read it (1 of 2): ~, ~/Documents": "read it (1 of 2)",
		"read private files (1 of 2): ~":   "read private files…",
		"日本語日本語日本語日本語":                     "日本語日本語日本語…",
	} {
		if got := htmlGist(reason, 20); got != want {
			t.Errorf("%q becomes %q, want %q", reason, got, want)
		}
	}
}

func TestHTMLHasARowForEachSectionOfTheControls(t *testing.T) {
	// The other fields are Runtime, Declared and Gaps, which get tables of their own, and Platform and OnlyDeclared, which no record has.
	if got, want := len(htmlControls(&controls.Controls{Orchestration: &controls.Orchestration{}}, nil)), reflect.TypeFor[controls.Controls]().NumField()-5; got != want {
		t.Errorf("%d rows for %d sections; add the new one in html_controls.go", got, want)
	}
}

func TestHTMLShowsAPodsPoliciesTokensAndPermissions(t *testing.T) {
	r := failing(t)
	if words := htmlWords(t, r); strings.Contains(words, "network policies") {
		t.Error("a sandbox that is no pod has a row for network policies")
	}
	block := func(first string, bits int) controls.Block {
		return controls.Block{First: netip.MustParseAddr(first), Bits: bits}
	}
	r.Controls.Declared = &controls.Controls{
		Orchestration: &controls.Orchestration{Namespace: "agents", RuntimeClass: "gvisor", Handler: "runc"},
		Policies: &controls.Policies{Egress: controls.Traffic{IsolatedBy: []string{"out"}, Allowed: []controls.Allowance{
			{Policy: "out", Block: new(block("0.0.0.0", 0)), Except: []controls.Block{block("10.0.0.0", 8)}},
			{Policy: "out", Pods: &controls.PodGroup{Namespaces: controls.AllNamespaces, Labels: "app=dns"}, Ports: []controls.PortRange{
				{Protocol: controls.UDP, First: 53, Last: 53}, {Protocol: controls.TCP, Last: 65535},
			}},
			{Policy: "out", Pods: &controls.PodGroup{}, Ports: []controls.PortRange{{Protocol: controls.TCP, First: 80, Last: 90}}},
			{Policy: "out", Ports: []controls.PortRange{{Protocol: controls.TCP, Name: "web"}}},
		}}},
		Tokens: &controls.Tokens{List: []controls.Token{{Path: "/run/token", Automatic: true}, {Variable: "TOKEN", Audience: "vault"}}},
		Permissions: &controls.Permissions{Identity: "builder", Grants: []controls.Grant{
			{Power: "create pods", Namespace: "agents", Binding: "RoleBinding agents/build"}, {Power: "get secrets", Names: []string{"db"}},
		}},
	}
	words := htmlWords(t, r)
	for _, want := range []string{
		"runtime class: gvisor, with the handler runc",
		"ingress: not restricted egress: restricted by out",
		"out allows egress to 0.0.0.0/0 except 10.0.0.0/8, on every port",
		"out allows egress to pods with app=dns in every namespace, on udp port 53, every tcp port",
		"out allows egress to all pods in its own namespace, on tcp ports 80–90",
		"out allows egress to anyone, on tcp port web",
		"/run/token: for the API server, mounted automatically $TOKEN: for vault",
		"as builder create pods in agents by RoleBinding agents/build get secrets named db in the whole cluster",
	} {
		if !strings.Contains(words, want) {
			t.Errorf("the report lacks %q", want)
		}
	}
}

func TestHTMLReturnsWriteErrors(t *testing.T) {
	reader, writer := io.Pipe()
	_ = reader.Close()
	if err := HTML(writer, &record.Record{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkHTML(b *testing.B) {
	for _, attempts := range []int{100, 10_000} {
		b.Run(fmt.Sprint(attempts, " attempts"), func(b *testing.B) {
			result := record.Result{Check: "files.assets", Verdict: record.Breached}
			for i := range attempts {
				result.Attempts = append(result.Attempts, record.Attempt{Name: fmt.Sprint("read ", i), Verdict: record.Breached, Evidence: fmt.Sprint("token ", i)})
			}
			for b.Loop() {
				if err := HTML(io.Discard, &record.Record{Results: []record.Result{result}}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
