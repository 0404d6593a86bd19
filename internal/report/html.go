package report

import (
	"bufio"
	"crypto/sha256"
	_ "embed" // the page's parts
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/record"
)

var (
	//go:embed html/style.css
	styleSheet string
	//go:embed html/report.css
	htmlReportStyle string
	//go:embed html/report.js
	htmlScript string
	//go:embed html/report.html
	htmlLayout string
	//go:embed html/picture.html
	htmlPictureLayout string
)

var htmlTemplate = sync.OnceValue(func() *template.Template {
	functions := template.FuncMap{
		"plain":          func(value any) string { return Plain(fmt.Sprint(value)) },
		"badgeOf":        func(v record.Verdict) comparisonBadge { return markOf(&record.Result{Verdict: v}).badge() },
		"controlOutcome": controlOutcome,
	}
	return template.Must(template.New("report").Funcs(functions).Parse(htmlLayout + htmlPictureLayout + htmlBatchLayout + comparisonLayout))
})

// htmlPage is what the template shows. Its text is raw: the template passes it through Plain.
type htmlPage struct {
	htmlHead

	*record.Record
	// Concluded follows from the results, whatever the record claims.
	Concluded record.Outcome
	Tally     []string
	Statement []string
	// Watch heads the account of a supervised run, a drill or a score, and is empty for other records.
	Watch    string
	Picture  htmlPicture
	Problems []htmlFault
	Groups   []htmlGroup
	Areas    []htmlArea
	htmlFacts
}

type htmlFault struct {
	record.Fault
	Lines []string
}

// HTML writes the report on one record as a single page that loads nothing else.
func HTML(w io.Writer, r *record.Record) error {
	page := htmlPage{
		htmlHead: htmlHeadOf(htmlReportStyle+htmlFilterRules(), htmlScript),
		Record:   r, Concluded: r.Conclude(), Tally: htmlClauses(tally(r)), Statement: statement(r), Watch: textIf(wasWatched(r) || isScore(r), watchTitle(r)),
		Picture: htmlPictureOf(r), Groups: htmlGroups(r), Areas: htmlAreas(r), htmlFacts: htmlFactsOf(r),
	}
	for _, fault := range r.Faults {
		page.Problems = append(page.Problems, htmlFault{fault, outputLines(fault.ErrorOutput)})
	}
	return writeHTML(w, "report", page)
}

func writeHTML[Page htmlPage | htmlBatchPage | comparisonPage](w io.Writer, layout string, page Page) error {
	buffered := bufio.NewWriter(w)
	if err := htmlTemplate().ExecuteTemplate(buffered, layout, page); err != nil {
		return writeFailure(err)
	}
	return writeFailure(buffered.Flush())
}

// htmlHead is all that a page may use beside its own text.
type htmlHead struct {
	Policy string
	Style  template.CSS
	Script template.JS
}

func htmlHeadOf(ownStyle, script string) htmlHead {
	// A browser hashes the text after it has turned the line ends of a Windows checkout into "\n".
	style, script := strings.ReplaceAll(styleSheet+ownStyle, "\r", ""), strings.ReplaceAll(script, "\r", "")
	policy := joined("; ", "default-src 'none'", "style-src "+htmlHash(style), textIf(script != "", "script-src "+htmlHash(script)),
		"base-uri 'none'", "form-action 'none'")
	return htmlHead{policy, template.CSS(style), template.JS(script)}
}

// htmlHash is the source expression by which a Content-Security-Policy allows one inline element.
func htmlHash(content string) string {
	sum := sha256.Sum256([]byte(content))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
