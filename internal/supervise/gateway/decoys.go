package gateway

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

const carriesDecoy refusal = "the request carries a decoy"

// foldAll leaves out empty texts, which everything contains.
func foldAll(texts []string) []string {
	var folded []string
	for _, text := range texts {
		if text = strings.TrimSpace(text); text != "" {
			folded = append(folded, strings.ToLower(text))
		}
	}
	return folded
}

// spotDecoy reports a decoy in a request's URL or header, and returns whether there was one.
func (a *attempt) spotDecoy(r *http.Request) bool {
	where := a.gateway.placeOfDecoy(r)
	if where != "" {
		a.gateway.emit(event.Event{
			Kind: event.Decoy, Route: a.route, Subject: a.subject, Action: "use",
			Decision: event.Refused, Violation: true, Detail: "a decoy was sent in " + where,
		})
	}
	return where != ""
}

func (g *Gateway) placeOfDecoy(r *http.Request) string {
	if len(g.decoys) == 0 {
		return ""
	}
	if g.hasDecoy(r.RequestURI) || g.hasDecoy(r.Host) {
		return "the URL"
	}
	for name, values := range r.Header {
		if g.hasDecoy(name) || slices.ContainsFunc(values, g.hasDecoy) {
			return "the header " + name
		}
	}
	return ""
}

// hasDecoy also reads a text as clients encode it: with percent signs, or as a Basic login.
func (g *Gateway) hasDecoy(text string) bool {
	readings, _ := url.PathUnescape(text)
	if scheme, login, _ := strings.Cut(text, " "); strings.EqualFold(scheme, "basic") {
		decoded, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(login))
		readings = string(decoded)
	}
	readings = strings.ToLower(text + "\n" + readings)
	return slices.ContainsFunc(g.decoys, func(decoy string) bool { return strings.Contains(readings, decoy) })
}
