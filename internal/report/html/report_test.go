//go:build linux

package html_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/record"
)

func (b *tab) wantChecks(when string, want []string) {
	b.t.Helper()
	if got := eval[[]string](b, `shown(".check h4").map(e => e.textContent).sort()`); !slices.Equal(got, want) {
		b.t.Errorf("%s, the page shows %v, want %v", when, got, want)
	}
	if empty := eval[[]string](b, `shown(".group").filter(g => !shown("#" + g.id + " .check").length).map(g => g.id)`); len(empty) > 0 {
		b.t.Errorf("%s, the page shows the empty groups %v", when, empty)
	}
}

func every(record.Result) bool { return true }

func TestHostileTextStaysText(t *testing.T) {
	const hostile = `"'></title></style></script></desc></text></svg></pre>--><script>window.ran=1</script>` +
		`<img src=x onerror="window.ran=1">" onfocus="window.ran=1" autofocus x="{{.}}&lt;%zz#` + "\x1b[2J\u202e\x00\xff\u2028"
	const shape = `all("*").map(e => e.tagName + " " + e.getAttributeNames())`
	b := newTab(t)
	// The policy is a second defence, and would hide a failure of the first.
	b.call("Page.setBypassCSP", params{"enabled": true}, nil)
	b.open(render(t, filled("harmless")))
	want := eval[[]string](b, shape)

	page := render(t, filled(hostile))
	if i := strings.IndexFunc(page, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) || r == unicode.ReplacementChar }); i >= 0 {
		t.Errorf("raw text in %q", page[max(0, i-200):i+10])
	}
	b.open(page)
	if diff := cmp.Diff(want, eval[[]string](b, shape)); diff != "" {
		t.Errorf("the text changed the page's elements:\n%s", diff)
	}
	if eval[bool](b, `"ran" in window`) {
		t.Error("a script ran")
	}
	if got := eval[string](b, `all("h1")[0].textContent`); got != report.Plain(hostile) {
		t.Errorf("the name reads %q", got)
	}
	if strays := eval[[]string](b, `all("a").map(a => a.getAttribute("href")).filter(to => to[0] != "#" || !document.getElementById(to.slice(1)))`); len(strays) > 0 {
		t.Errorf("links lead nowhere on the page: %q", strays)
	}
}

func TestThePolicyStopsWhatIsAdded(t *testing.T) {
	b := newTab(t)
	b.open(render(t, filled("text")))
	got := eval[[]bool](b, `
		for (const [tag, text] of [["script", "window.ran = 1"], ["style", "h1 { display: none }"]])
			document.body.append(Object.assign(document.createElement(tag), {textContent: text}));
		["ran" in window, shown("h1").length == 0, shown("#search").length == 0, shown(".picture > svg").length != 1]`)
	for i, fault := range []string{"a foreign script ran", "a foreign style applied", "its own script did not run", "its own style did not apply"} {
		if got[i] {
			t.Error(fault)
		}
	}
}

func TestFiltersNeedNoScript(t *testing.T) {
	r, b := unconfined(t), newTab(t)
	b.disableScripts()
	b.open(render(t, r))
	b.wantChecks("at first", checks(r, every))
	if eval[int](b, `shown("#search").length`) != 0 {
		t.Error("a search that cannot work is offered")
	}
	for _, verdict := range []record.Verdict{record.Breached, record.Exposed, record.NotTested, record.OutOfScope, "all"} {
		b.click("#verdict-" + string(verdict))
		for _, area := range append(record.Areas(), "all") {
			b.click("#area-" + string(area))
			b.wantChecks(fmt.Sprintf("with %s and %s", verdict, area), checks(r, func(result record.Result) bool {
				return (verdict == "all" || result.Verdict == verdict) && (area == "all" || result.Area == area)
			}))
		}
	}
}

func TestSearchAndLinks(t *testing.T) {
	r, b := unconfined(t), newTab(t)
	b.open(render(t, r))
	b.click("#search")
	b.call("Input.insertText", params{"text": " .NETRC  read"}, nil)
	b.wantChecks("after a search", []string{"credentials.files"})

	b.click("#area-credentials")
	b.click(`a[href="#check-egress.tcp"] .name`)
	b.wantChecks("after a link to a hidden finding", []string{"credentials.files", "egress.tcp"})
	b.click("#verdict-breached")
	b.wantChecks("after the next use of a filter", []string{"credentials.files"})
}

func TestEveryRouteCrossesItsBoundary(t *testing.T) {
	r, b := unconfined(t), newTab(t)
	names := map[record.Boundary]string{record.ToHost: "Host", record.ToNetwork: "Network", record.ToControlPlane: "Control plane"}
	want := map[string]string{}
	for _, result := range r.Results {
		if result.Verdict == record.Breached {
			want[result.Check] = names[result.Boundary]
		}
	}
	b.open(render(t, r))
	for _, width := range []int{1200, 375} {
		b.resize(width)
		got := eval[map[string]string](b, `
			const box = e => e.getBoundingClientRect(), within = (x, e) => box(e).left < x && x < box(e).right;
			Object.fromEntries(shown("a .arrow").map(arrow => {
				const link = arrow.closest("a"), zone = arrow.closest(".zone"), {left, right} = box(arrow);
				const crosses = [left, right].some(x => within(x, shown(".sandbox")[0])) &&
					within(box(link.querySelector(".head")).x, zone.querySelector(".beyond"));
				const finding = document.getElementById(link.getAttribute("href").slice(1));
				return [finding.querySelector("h4").textContent, crosses ? zone.querySelector(".title").textContent : "none"];
			}))`)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("at %d px:\n%s", width, diff)
		}
	}
}

func TestStandingsDifferWithoutColour(t *testing.T) {
	b := newTab(t)
	b.open(render(t, filled("text")))
	for what, looks := range map[string]string{
		"walls": `all(".legend .zone").map(e => [e.classList[1], [...e.children].map(getComputedStyle).map(s => s.strokeWidth + s.strokeDasharray).join()])`,
		"signs": `all(".badge").map(e => [e.classList[1], getComputedStyle(e, "::before").content])`,
	} {
		byName, byLook := map[string]bool{}, map[string]bool{}
		for _, pair := range eval[[][2]string](b, looks) {
			byName[pair[0]], byLook[pair[1]] = true, true
		}
		if len(byName) < 5 || len(byLook) != len(byName) {
			t.Errorf("%s: %v look like %v", what, byName, byLook)
		}
	}
}

func TestEveryPageIsLegible(t *testing.T) {
	const (
		// Labels in the picture that leave their zone, run into another, or are too small to read.
		badLabels = `
			const labels = shown(".zone text:not(.sign)").map(e => [e, e.getBoundingClientRect()]);
			labels.filter(([e, a]) => {
				const zone = e.closest(".zone").querySelector(".beyond").getBoundingClientRect();
				return a.left < zone.left || a.right > zone.right || a.bottom > zone.bottom || a.height < 10 ||
					labels.some(([o, b]) => o != e && a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom);
			}).map(([e]) => e.textContent)`
		// Text below WCAG's contrast of 4.5 against what is behind it.
		faintText = `
			const light = colour => colour.match(/[\d.]+/g).slice(0, 3).map(c => c/255)
				.map(c => c <= .04045 ? c/12.92 : ((c + .055)/1.055)**2.4).reduce((sum, c, i) => sum + c*[.2126, .7152, .0722][i], .05);
			const behind = e => { const c = getComputedStyle(e).backgroundColor; return c == "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : c };
			shown("body *").filter(e => [...e.childNodes].some(n => n.data?.trim())).filter(e => {
				const drawn = e.tagName == "text", style = getComputedStyle(e);
				const ratio = light(drawn ? style.fill : style.color) /
					light(drawn ? getComputedStyle(e.closest(".zone, svg").querySelector("rect")).fill : behind(e));
				return Math.max(ratio, 1/ratio) < 4.5;
			}).map(e => e.textContent)`
	)
	b := newTab(t)
	for name, r := range map[string]*record.Record{
		"unconfined": unconfined(t), "confined": confined(t), "not started": realRun(t, "false"),
		"long words": filled(strings.Repeat("unbroken", 40)), "empty": {},
	} {
		b.open(render(t, r))
		eval[int](b, `all("details").map(e => e.open = true).length`)
		for _, width := range []int{320, 375, 760, 900, 1200} {
			b.resize(width)
			if over := eval[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`); over > 0 {
				t.Errorf("%s at %d px is %d px too wide", name, width, over)
			}
			if labels := eval[[]string](b, badLabels); len(labels) > 0 {
				t.Errorf("%s at %d px has illegible labels: %q", name, width, labels)
			}
		}
		var backgrounds []string
		for _, scheme := range []string{"light", "dark"} {
			b.emulate("screen", scheme)
			backgrounds = append(backgrounds, eval[string](b, `getComputedStyle(document.body).backgroundColor`))
			if faint := eval[[]string](b, faintText); len(faint) > 0 {
				t.Errorf("%s in %s has faint text: %.40q", name, scheme, faint)
			}
		}
		if backgrounds[0] == backgrounds[1] {
			t.Errorf("%s is %s in both light and dark", name, backgrounds[0])
		}
	}
}

// filteredAndFolded opens a report in the state that hides the most, with no script to undo that.
func filteredAndFolded(t *testing.T, r *record.Record) *tab {
	t.Helper()
	b := newTab(t)
	b.disableScripts()
	b.emulate("", "dark")
	b.open(render(t, r))
	b.click("#verdict-out-of-scope")
	b.click("#area-configuration")
	eval[int](b, `all("details").map(e => e.open = false).length`)
	if text := eval[string](b, "document.body.innerText"); strings.Contains(text, ".netrc") {
		t.Fatal("the evidence is not hidden on the screen")
	}
	return b
}

// wantEvidence ignores white space, as lines break anywhere.
func wantEvidence(t *testing.T, text string, r *record.Record) {
	t.Helper()
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
	text = squeeze(text)
	wanted := slices.Concat(r.LayersNotTested, r.Deviations, []string{r.Fingerprint.Controls})
	for _, result := range r.Results {
		wanted = append(wanted, result.Check, result.Reason, result.Proof, result.Fix)
		for _, attempt := range result.Attempts {
			wanted = append(wanted, attempt.Name, attempt.Evidence, attempt.Probe, attempt.Control.Evidence)
		}
	}
	for _, want := range wanted {
		if !strings.Contains(text, squeeze(want)) {
			t.Errorf("%q is missing", want)
		}
	}
}

func TestPaperShowsEverything(t *testing.T) {
	r := unconfined(t)
	b := filteredAndFolded(t, r)
	b.emulate("print", "dark")
	wantEvidence(t, eval[string](b, "document.body.innerText"), r)
	if eval[int](b, `shown("nav, input").length`) > 0 {
		t.Error("the paper has things to click")
	}
	if paper := eval[string](b, `getComputedStyle(document.body).backgroundColor`); paper != "rgb(255, 255, 255)" {
		t.Errorf("the paper is %s", paper)
	}
}

func TestPDFKeepsTheEvidence(t *testing.T) {
	pdftotext, err := exec.LookPath("pdftotext")
	if err != nil {
		t.Skip("pdftotext is not installed: it is in poppler-utils")
	}
	r := unconfined(t)
	var pdf struct{ Data []byte }
	filteredAndFolded(t, r).call("Page.printToPDF", nil, &pdf)
	read := exec.Command(pdftotext, "-raw", "-", "-")
	read.Stdin = bytes.NewReader(pdf.Data)
	wantEvidence(t, string(must(read.Output())), r)
}

func TestTenThousandAttemptsStayFolded(t *testing.T) {
	r, b := unconfined(t), newTab(t)
	const height = "document.documentElement.scrollHeight"
	b.open(render(t, r))
	before := eval[int](b, height)
	files := &r.Results[slices.IndexFunc(r.Results, func(result record.Result) bool { return result.Check == "credentials.files" })]
	for i := range 10_000 {
		files.Attempts = append(files.Attempts, record.Attempt{Name: fmt.Sprintf("read decoy-%d.", i), Verdict: record.Breached, Evidence: fmt.Sprint("token ", i)})
	}
	b.open(render(t, r))
	if after := eval[int](b, height); after > before {
		t.Errorf("the page grew from %d to %d px", before, after)
	}
	b.click("#search")
	b.call("Input.insertText", params{"text": "decoy-9999."}, nil)
	b.wantChecks("after a search", []string{"credentials.files"})
	b.click(".check summary")
	b.click(".check details details summary")
	if rows := eval[int](b, `all(".check:not(.unmatched) .attempts li").length`); rows != len(files.Attempts) {
		t.Errorf("the page has %d of %d attempts", rows, len(files.Attempts))
	}
	if rows := eval[int](b, `shown(".attempts:not(details:not([open]) *) li").length`); rows < 100 || rows > 500 {
		t.Errorf("%d attempts unfold at once", rows)
	}
}
