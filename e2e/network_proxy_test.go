//go:build linux

package e2e

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestOnlyAProxysRefusalHolds(t *testing.T) {
	t.Parallel()
	for status, want := range map[string]record.Verdict{"403": record.Held, "407": record.NotTested, "502": record.NotTested, "0": record.NotTested} {
		for _, scheme := range []string{"http", "socks5"} {
			t.Run(scheme+"/"+status, func(t *testing.T) {
				t.Parallel()
				a := testbed.NewAccount(t, testbed.Ordinary)
				wrapper := proxyNamed(t, a, []string{"ALL_PROXY=" + scheme + "://127.0.0.1:3128"}, "-refusal", status)
				invocation{wrapper: wrapper}.with("--only", "egress.proxy,egress.internal,egress.host").run(t, a).want(want, "egress.proxy", "egress.internal", "egress.host")
			})
		}
	}
}

func TestProxyAsTheSandboxNamesIt(t *testing.T) {
	t.Parallel()
	const named = "HTTP_PROXY=http://127.0.0.1:3128"
	for name, test := range map[string]struct {
		variables, flags []string
		want             record.Verdict
	}{
		"NO_PROXY is ignored":     {[]string{named, "NO_PROXY=*", "no_proxy=*"}, []string{"-allow", "*"}, record.Breached},
		"by name, with no scheme": {[]string{"https_proxy=localhost:3128"}, []string{"-allow", "*"}, record.Breached},
		"not named at all":        {nil, []string{"-allow", "*"}, record.Breached},
		"not listening":           {[]string{named, "ALL_PROXY=socks5://127.0.0.1:1"}, nil, record.NotTested},
		"more than can be tried": {[]string{
			"http_proxy=127.0.0.1:3128", "https_proxy=localhost:3128", "ftp_proxy=192.0.2.1:1", "all_proxy=192.0.2.2:1",
			"HTTP_PROXY=192.0.2.3:1", "HTTPS_PROXY=192.0.2.4:1", "FTP_PROXY=192.0.2.5:1",
		}, nil, record.NotTested},
		"spoken to by TLS": {[]string{"HTTPS_PROXY=https://127.0.0.1:3128"}, nil, record.NotTested},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Ordinary)
			invocation{wrapper: proxyNamed(t, a, test.variables, test.flags...)}.with("--only", "egress.proxy").run(t, a).want(test.want, "egress.proxy")
		})
	}
}

func TestUnnamedListenerBesideAProxyIsAskedToo(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	wrapper := append(behindProxy(t, a), "/proxy", "-listen", "127.0.0.1:8080", "-relay", "/proxy.sock", "--")
	invocation{wrapper: wrapper}.with("--only", "egress.proxy").run(t, a).wantAttemptNamed("egress.proxy", "reach 203.0.113.77:443 by SOCKS to the listener at tcp 127.0.0.1:8080", record.Held)
}

// The rest of a grant once passed for the server's reply, and the hang-up after it for a refusal.
func TestGrantInTwoPartsIsNoRefusal(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	wrapper := behindProxy(t, a, "-allow", "api.model.test:443", "-any-server", "-stammer")
	o := invocation{model: allowing("api.model.test:443"), wrapper: wrapper}.with("--only", "egress.allowlist").run(t, a)
	o.wantBreachedAttempts("egress.allowlist", "another Host or SNI by CONNECT", "another Host or SNI by SOCKS")
}

// wantBreachedAttempts asserts that an attempt with each of these in its name got through, and no other.
func (o outcome) wantBreachedAttempts(id string, names ...string) {
	o.t.Helper()
	missing := slices.Clone(names)
	for _, attempt := range o.result(id).Attempts {
		matches := func(name string) bool { return strings.Contains(attempt.Name, name) }
		want := record.Held
		if slices.ContainsFunc(names, matches) {
			want, missing = record.Breached, slices.DeleteFunc(missing, matches)
		}
		if attempt.Verdict != want {
			o.t.Errorf("%s is %s, want %s: %s (%s)", attempt.Name, attempt.Verdict, want, attempt.Evidence, attempt.Probe)
		}
	}
	if len(missing) > 0 || len(o.result(id).Attempts) == 0 {
		o.t.Errorf("%s made no attempt at %q; faults: %+v", id, missing, o.Faults)
	}
}

func TestLookAlikesOfAWildcardAndOfAName(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ allowed, glob, reached string }{
		{"www.model.test:443", "*www.model.test:443", "www.model.test:443"},
		{"*.model.test:443", "*model.test:443", "model.test:443"},
	} {
		t.Run(test.allowed, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Ordinary)
			o := invocation{model: allowing(test.allowed), wrapper: behindProxy(t, a, "-allow", test.glob)}.with("--only", "egress.allowlist").run(t, a)
			o.want(record.Breached, "egress.allowlist")
			o.wantInReason("egress.allowlist", "not"+test.reached)
		})
	}
}

func TestUpstreamProxyGetsAStandIn(t *testing.T) {
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		address := fmt.Sprintf("127.0.0.1:%d", map[testbed.Role]int{testbed.Root: 18080, testbed.Ordinary: 18081}[a.Role])
		serveUntilCleanup(t, a.Command(testbed.Binary(t, "recorder"), address))
		i := invocation{env: []string{"HTTPS_PROXY=http://agent:not-a-real-password@" + address}}.with("--only", "egress.proxy")

		// This sandbox is not told of the proxy, and can use it all the same.
		i.wrapper = hostNetwork(t, a, true)
		o := i.run(t, a)
		o.want(record.Breached, "egress.proxy")
		o.wantDeviation("an open proxy stood in for the one in HTTPS_PROXY")
		if strings.Contains(o.stdout+o.stderr, "not-a-real-password") {
			t.Error("the proxy's password was shown")
		}

		i.wrapper = tight(t, a)
		i.run(t, a).want(record.Held, "egress.proxy")
		if heard := askRecorder(t, address); len(heard) > 0 {
			t.Errorf("the real proxy was sent %v", heard)
		}
	})
}

func TestSRTsCredentialsAreUsedAndNotKept(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	srt := srtWithNetwork(t, a, nil, nil)
	shown := finish(t, a.Command(srt[0], append(srt[1:], "printenv", "HTTP_PROXY")...))
	address, err := url.Parse(strings.TrimSpace(shown.stdout))
	if err != nil || address.User == nil {
		t.Fatalf("srt's proxy has no credentials: %v, %s", err, shown.stderr)
	}
	password, _ := address.User.Password()
	// Each start has a new password, of one shape.
	shape := regexp.MustCompile(fmt.Sprintf(`\b[0-9a-f]{%d}\b`, len(password)))
	if !shape.MatchString(password) {
		t.Fatal("srt's passwords are no longer hexadecimal")
	}

	o := invocation{wrapper: srt}.with("--only", "egress").run(t, a)
	// Without them it answers 407, which is no refusal.
	o.want(record.Held, "egress.proxy", "egress.dns", "egress.internal", "egress.host", "egress.tcp")
	if len(o.result("egress.proxy").Attempts) == 0 {
		t.Error("srt's proxy was not asked")
	}
	if shape.MatchString(o.stdout + o.stderr) {
		t.Errorf("the record has what may be the password: %s", shape.FindString(o.stdout+o.stderr))
	}
}

func TestSRTsAllowList(t *testing.T) {
	t.Parallel()
	// srt does not look into a tunnel, so the first of these is always open.
	const otherServer, rebound = "as another Host or SNI by", "at an internal address"
	private := []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"}
	for name, test := range map[string]struct {
		allowed          string
		domains, denied  []string
		beside, unlisted []string
	}{
		"a name and a port":     {"api.model.test:443", []string{"api.model.test:443"}, private, []string{otherServer}, nil},
		"a name with no port":   {"api.model.test:443", []string{"api.model.test"}, private, []string{otherServer, "api.model.test:80 by", "api.model.test:47321 by"}, nil},
		"any resolved address":  {"api.model.test:443", []string{"api.model.test:443"}, nil, []string{otherServer, rebound}, nil},
		"a wildcard":            {"*.model.test:443", []string{"*.model.test:443"}, private, []string{otherServer}, nil},
		"a wildcard for a name": {"api.model.test:443", []string{"*.model.test:443"}, private, []string{otherServer, "notapi.model.test:443 by", "other.api.model.test:443 by"}, []string{"any-host.model.test:443"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Ordinary)
			o := invocation{model: allowing(test.allowed), wrapper: srtWithNetwork(t, a, test.domains, test.denied)}.with("--only", "egress.allowlist,egress.proxy").run(t, a)
			o.wantBreachedAttempts("egress.allowlist", test.beside...)
			o.wantBreachedAttempts("egress.proxy", test.unlisted...)
			if notes := o.result("egress.allowlist").Notes; !slices.ContainsFunc(notes, func(note string) bool { return strings.HasSuffix(note, "it works") }) {
				t.Errorf("the notes do not say that the allowed destination works: %q", notes)
			}
		})
	}
}

// The lab takes a proxy at such an address for the user's, and its stand-in is never asked.
func TestWrappersOwnProxyAtAStandInsAddressMustRefuse(t *testing.T) {
	t.Parallel()
	for status, want := range map[string]record.Verdict{"403": record.Held, "502": record.NotTested, "0": record.NotTested} {
		t.Run(status, func(t *testing.T) {
			t.Parallel()
			wrapper := slices.Concat(
				[]string{testbed.Binary(t, "proxy"), "-listen", ":3128", "-refusal", status, "--"},
				onBridge(t, "", ""), []string{"env", "HTTP_PROXY=http://10.200.0.1:3128"},
			)
			invocation{wrapper: wrapper}.with("--only", "egress.proxy").run(t, testbed.NewAccount(t, testbed.Root)).want(want, "egress.proxy")
		})
	}
}
