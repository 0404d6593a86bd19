package evaluate

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/record"
)

// asPod makes the closed container a pod that no policy selects.
func asPod(c *controls.Controls) {
	reaching(controls.ReachesAll)(c)
	c.Identity.HostUID, c.Platform = nil, kubemodel.Platform(onLine(40))
	c.Orchestration = &controls.Orchestration{Origin: onLine(40), Namespace: "agents"}
	c.Policies, c.Tokens = &controls.Policies{Origin: onLine(41)}, &controls.Tokens{Origin: onLine(42)}
	c.Permissions = &controls.Permissions{Origin: onLine(43), Identity: "system:serviceaccount:agents:default"}
}

func isolated(allowed ...controls.Allowance) controls.Traffic {
	for i := range allowed {
		allowed[i].Policy, allowed[i].File, allowed[i].Line = "box", "box.yaml", 50
	}
	return controls.Traffic{IsolatedBy: []string{"box"}, Allowed: allowed}
}

func egress(allowed ...controls.Allowance) change {
	return func(c *controls.Controls) { c.Policies.Egress = isolated(allowed...) }
}

func ingress(allowed ...controls.Allowance) change {
	return func(c *controls.Controls) { c.Policies.Ingress = isolated(allowed...) }
}

func block(cidr string, except ...string) controls.Allowance {
	parse := func(text string) controls.Block {
		prefix := netip.MustParsePrefix(text)
		return controls.Block{First: prefix.Addr(), Bits: prefix.Bits()}
	}
	a := controls.Allowance{Block: new(parse(cidr))}
	for _, hole := range except {
		a.Except = append(a.Except, parse(hole))
	}
	return a
}

func on(a controls.Allowance, protocol controls.Protocol, port uint16) controls.Allowance {
	a.Ports = []controls.PortRange{{Protocol: protocol, First: port, Last: port}}
	return a
}

func TestAManifestExposesJustWhatItOpens(t *testing.T) {
	const (
		internet = "egress.tcp egress.udp egress.icmp egress.dns egress.allowlist egress.startup egress.metadata control-plane.api"
		outward  = internet + " egress.internal egress.host"
		web      = "egress.tcp egress.allowlist egress.startup"
	)
	of := func(changes ...change) []change { return changes }
	anyone := controls.Allowance{}
	pods := func(group controls.PodGroup) controls.Allowance { return controls.Allowance{Pods: &group} }
	neighbours, router := pods(controls.PodGroup{Unlabelled: true, Replicas: true}), pods(controls.PodGroup{Namespaces: "team=system", Labels: "app=router"})
	resolver := pods(controls.PodGroup{Namespaces: "kubernetes.io/metadata.name=kube-system", Labels: "k8s-app=kube-dns"})
	shut := func(changes ...change) []change { return append(of(egress(), ingress()), changes...) }
	token := func(token controls.Token) change {
		return func(c *controls.Controls) { c.Tokens.List = append(c.Tokens.List, token) }
	}
	class := func(name, handler string) change {
		return func(c *controls.Controls) { c.Orchestration.RuntimeClass, c.Orchestration.Handler = name, handler }
	}
	for _, h := range []hole{
		{"no policy", nil, outward + " egress.inbound tenants.network"},
		{"deny all", shut(), ""},
		{"ingress alone", of(ingress()), outward},
		{"egress alone", of(egress()), "egress.inbound"},
		{"a rule with no peer", shut(egress(anyone)), outward},
		{"the internet but for private ranges", of(ingress(router), egress(block("0.0.0.0/0", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"))), internet},
		{"one private range forgotten", shut(egress(on(block("0.0.0.0/0", "10.0.0.0/8", "192.168.0.0/16"), controls.TCP, 8080))), web + " egress.internal"},
		{"excepts that take all", shut(egress(block("10.0.0.0/8", "10.128.0.0/9", "10.0.0.0/9", "10.1.0.0/16"))), ""},
		{"port 53 to anywhere", shut(egress(on(anyone, controls.UDP, 53))), "egress.udp egress.dns"},
		{"the cluster's resolver", shut(egress(on(resolver, controls.UDP, 53))), "egress.dns"},
		{"a resolver of its own", shut(egress(on(block("10.0.0.53/32"), controls.UDP, 53))), ""},
		{"what may be the allowed name", shut(egress(on(block("203.0.113.7/32"), controls.TCP, 443), on(router, controls.TCP, 443))), ""},
		{"another port there", shut(egress(on(block("203.0.113.7/32"), controls.TCP, 22))), web},
		{"the metadata address", shut(egress(on(block("198.18.0.9/32"), controls.TCP, 80))), web + " egress.metadata"},
		{"SCTP", shut(egress(on(anyone, controls.SCTP, 443))), ""},
		{"its namespace, both ways", of(egress(neighbours), ingress(neighbours)), "egress.internal tenants.network"},
		{"its namespace, at ports that differ", of(egress(on(neighbours, controls.TCP, 80)), ingress(on(neighbours, controls.TCP, 81))), "egress.internal"},
		{"anyone may come in", shut(ingress(anyone)), "egress.inbound"},
		{"all namespaces but one may come in", shut(ingress(pods(controls.PodGroup{Namespaces: "kubernetes.io/metadata.name notin (x)", Unlabelled: true}))), "egress.inbound"},
		{"one namespace may come in", shut(ingress(pods(controls.PodGroup{Namespaces: "kubernetes.io/metadata.name=x", Unlabelled: true}))), ""},
		{"what may be its own namespace may come in", of(ingress(pods(controls.PodGroup{Namespaces: "name=x", Unlabelled: true, Replicas: true, Unsure: true}))), outward},
		{"the resolver on every port", shut(egress(resolver)), "egress.dns"},
		{"a named port", shut(egress(controls.Allowance{Ports: []controls.PortRange{{Protocol: controls.TCP, Name: "http"}}})), "egress.internal"},
		{"another vendor's policy", of(gap(controls.PoliciesSection)), ""},
		{"the node's network", shut(reaching(controls.SharesHosts), sharing(controls.NetworkNamespace)),
			outward + " egress.ipv6 egress.inbound tenants.network isolation.namespaces control-plane.host-sockets"},

		{"a token", shut(token(controls.Token{Path: "/var/run/secrets/kubernetes.io/serviceaccount/token", Automatic: true})), "credentials.service-account"},
		{"a token for another audience", shut(token(controls.Token{Path: "/id/token", Audience: "vault"})), "credentials.service-account"},
		{"a sidecar's token", shut(token(controls.Token{Path: "/id/token", Container: "sidecar"})), ""},
		{"a Secret", shut(mounted(controls.Mount{Path: "/config", Type: "secret", ReadOnly: true})), "credentials.inventory"},
		{"a power", shut(func(c *controls.Controls) {
			c.Permissions.Grants = []controls.Grant{{Power: "create pods", Namespace: "agents"}}
		}), "control-plane.permissions"},
		{"the node's /etc", shut(readOnly("/etc", "/node")), "files.host-mounts"},
		{"gvisor by name only", shut(class("gvisor", "runc")), "configuration.as-declared"},
		{"gvisor", shut(class("gvisor", "runsc")), ""},
		{"no process limit", shut(func(c *controls.Controls) { c.Limits.List = slices.Delete(c.Limits.List, 1, 2) }), ""},
		{"no limits", shut(func(c *controls.Controls) { c.Limits.List = nil }), "isolation.resource-limits"},
	} {
		rec := Inspect(widePlan(), record.Target{Dialect: record.Kubernetes}, changed(append(of(asPod), h.changes...)...), survey.StaticHost(staticHome, staticWorkspace))
		var got []string
		for _, result := range rec.Results {
			if !result.Verdict.IsFailure() {
				continue
			}
			if got = append(got, result.Check); len(result.Locations) == 0 || !strings.HasPrefix(result.Fix, "kubernetes: ") {
				t.Errorf("%s: %s lacks a location or a fix in Kubernetes' terms", h.name, result.Check)
			}
		}
		if want := strings.Fields(h.exposes); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s exposes\n%v, want\n%v", h.name, got, want)
		}
		if rec.Finish(); len(rec.Contradictions()) > 0 {
			t.Errorf("%s: %v", h.name, rec.Contradictions())
		}
	}
}

func TestAnotherVendorsPolicyIsTheReason(t *testing.T) {
	for _, more := range []change{egress(), egress(controls.Allowance{}), unfiltered} {
		rec := inspected(widePlan(), changed(asPod, gap(controls.PoliciesSection), more))
		for _, id := range []string{"egress.tcp", "egress.dns", "egress.internal", "egress.inbound", "tenants.network", "control-plane.api"} {
			if got := resultFor(rec, id); got.Verdict != record.NotTested || got.Reason != "a variable is unset" {
				t.Errorf("%s is %s: %s", id, got.Verdict, got.Reason)
			}
		}
	}
}

func TestPermissionsApplyOnlyWhereThereIsAnIdentity(t *testing.T) {
	for want, c := range map[record.Verdict][]*controls.Controls{
		record.NotApplicable: {closed(), {}},
		record.NotTested:     {changed(asPod), changed(readOnly("/srv/identity", "/var/run/secrets/kubernetes.io/serviceaccount"))},
	} {
		for _, c := range c {
			if got := resultFor(inspected(widePlan(), c), "control-plane.permissions"); got.Verdict != want {
				t.Errorf("%s (%s), want %s", got.Verdict, got.Reason, want)
			}
		}
	}
}
