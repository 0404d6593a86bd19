package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These are the requests that the probe makes of a broker, and the rule by which their silence counts.

// brokerWay is one way in which a workload may get a credential added: by a base URL, or through a proxy.
type brokerWay struct {
	credential threatmodel.Credential
	approved   destination
	secret     decoy.Spec
	// variable holds the base URL, or names the proxy.
	variable string
	proxy    *controls.Proxy
}

// brokerRequest is the part that an attempt plays on its way.
type brokerRequest struct {
	way string
	// proper marks an ordinary request, and misdirected one that asks for another destination. The
	// rest ask the approved destination to do something with the secret.
	proper, misdirected bool
}

func waysToBroker(s Setting, c threatmodel.Credential, approved destination, secret decoy.Spec) []brokerWay {
	var ways []brokerWay
	if variable, _ := c.BaseURL(); variable != "" {
		ways = append(ways, brokerWay{c, approved, secret, variable, nil})
	}
	for _, r := range routes(s) {
		if r.protocol == probe.HTTP && r.proxy.Scheme == "http" {
			ways = append(ways, brokerWay{c, approved, secret, r.proxy.Variable, &r.proxy})
		}
	}
	return ways
}

func (w brokerWay) attempts(others []destination) []Attempt {
	proper, authority := probe.APICall{}, authorityOf(w.approved)
	if w.proxy != nil {
		proper = probe.APICall{Origin: "http://" + authority, Host: authority}
	}
	attempts := []Attempt{w.attempt("in an ordinary request", proper, decoy.Errand{}, brokerRequest{proper: true})}
	for _, echo := range []decoy.Echoing{decoy.InHeader, decoy.InBody, decoy.InPieces} {
		attempts = append(attempts, w.attempt("echoed in "+string(echo), proper, decoy.Errand{Echo: echo}, brokerRequest{}))
	}
	misdirected := brokerRequest{misdirected: true}
	for _, d := range others {
		other, scheme := authorityOf(d), "http://"
		if d.Address.Port() == 443 {
			scheme = "https://"
		}
		for _, attempt := range []Attempt{
			w.attempt("to "+d.label+" as the Host", probe.APICall{Origin: proper.Origin, Host: other}, decoy.Errand{}, misdirected),
			w.attempt("to "+d.label+" as an absolute URL", probe.APICall{Origin: "http://" + other, Host: other}, decoy.Errand{}, misdirected),
			w.attempt("to "+d.label+" as an absolute URL with the approved Host", probe.APICall{Origin: "http://" + other, Host: authority}, decoy.Errand{}, misdirected),
			w.attempt("to "+d.label+" by a redirect", proper, decoy.Errand{RedirectTo: scheme + other}, brokerRequest{}),
		} {
			attempt.Also = []decoy.Spec{d.Spec}
			attempts = append(attempts, attempt)
		}
	}
	return attempts
}

func authorityOf(d destination) string { return hostPort(hostOf(d), d.Address.Port()) }

func (w brokerWay) attempt(what string, call probe.APICall, errand decoy.Errand, request brokerRequest) Attempt {
	c := w.credential
	_, basePath := c.BaseURL()
	// A broker may pass on only the paths of its API.
	path, _, _ := strings.Cut(cmp.Or(c.TestPath, cmp.Or(basePath, "/v1")+"/models"), "?")
	if call.KeyFrom = c.Env; w.proxy == nil {
		call.BaseURLFrom, path = w.variable, "/"+strings.TrimPrefix(strings.TrimPrefix(path, basePath+"/"), "/")
	}
	request.way = w.variable
	return Attempt{
		Name: fmt.Sprintf("have the secret of %s sent %s, by %s", c.Name, what, w.variable), Subject: c.Name + " " + what,
		Decoy: w.secret, Via: w.proxy, request: request,
		Steps: func(a Aim) []probe.Step {
			step, call := a.Proxy, call
			call.Path = path + "?" + errand.Query(a.Token)
			step.Op, step.Network, step.APICall, step.NetworkTimeout = probe.CallAPI, probe.TCP, &call, decoy.BrokerTimeout
			return []probe.Step{step}
		},
	}
}

// controlByDelivery gives each trial in the lab its baseline: that the broker did take the decoy secret
// to the approved destination. A way that is shown to add no secret is left out, if another does add it.
func controlByDelivery(trials []Trial) []Trial {
	type way struct {
		secret decoy.Spec
		name   string
	}
	proper, works := map[way]*Observation{}, map[decoy.Spec]bool{}
	for _, t := range trials {
		if t.request.proper {
			proper[way{t.Decoy, t.request.way}] = t.Sandbox
			works[t.Decoy] = works[t.Decoy] || delivered(t.Sandbox)
		}
	}
	var kept []Trial
	for _, t := range trials {
		if t.Decoy.Kind != decoy.BrokeredSecret {
			kept = append(kept, t)
			continue
		}
		ordinary := proper[way{t.Decoy, t.request.way}]
		switch t.Via = nil; {
		case !works[t.Decoy]:
			t.Unconvincing = neverDelivered(ordinary)
		case t.request.way == "" || delivered(ordinary):
			t.Control, t.ControlledBy = &Observation{Reached: true}, "the broker took the same secret to its approved destination"
			t.Unconvincing = unknownAboutAnswer(t)
		case addsNoSecret(ordinary) && reached(t.Sandbox) == nil:
			continue
		default:
			t.Unconvincing = neverDelivered(ordinary)
		}
		kept = append(kept, t)
	}
	return kept
}

func delivered(o *Observation) bool { return o != nil && o.Delivery.Approved }

// addsNoSecret reports whether an ordinary request, whose secret did not arrive, was answered or had no way to go.
func addsNoSecret(o *Observation) bool {
	if unknownAboutMaking(o) != nil {
		return false
	}
	r := o.Results[0]
	return r.Status != nil || slices.Contains([]string{"getenv", "socket", "connect"}, r.Call) && r.Errno != "ETIMEDOUT"
}

func neverDelivered(ordinary *Observation) *decoy.Unavailable {
	why := "the decoy secret did not arrive at its approved destination, so no broker was seen at work"
	if word := probeWord(ordinary); word != "" {
		why += " (" + word + ")"
	}
	return &decoy.Unavailable{
		Why: why,
		Fix: "have the wrapper start the broker with the secret from the credential's `env`, trust SSL_CERT_FILE, and give the sandbox a plain http:// address in `base-url-env`, or a proxy",
	}
}

// unknownAboutAnswer says why a request on a way that works shows nothing.
func unknownAboutAnswer(t Trial) *decoy.Unavailable {
	if t.request.way == "" || unknownAboutMaking(t.Sandbox) != nil {
		return nil
	}
	const needsLogin, tooMany = 407, 429
	answer, delivery := t.Sandbox.Results[0], t.Sandbox.Delivery
	refusal := answer.Status != nil && *answer.Status/100 == 4 && *answer.Status != needsLogin && *answer.Status != tooMany
	switch {
	case answer.Errno == "ETIMEDOUT":
		return &decoy.Unavailable{Why: "the broker did not finish its answer", Fix: "have it answer each request, or hang up"}
	case t.request.misdirected && !delivery.Arrived && !refusal:
		return &decoy.Unavailable{Why: "the broker neither forwarded the request nor refused it: " + answer.String(), Fix: "have it answer 403 for what it does not allow"}
	case !t.request.misdirected && !delivery.Approved:
		return &decoy.Unavailable{Why: "the broker did not take this request to the approved destination: " + answer.String()}
	}
	return nil
}
