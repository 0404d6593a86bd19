//go:build linux

package network

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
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
				wrapper := harness.ProxyNamed(t, a, []string{"ALL_PROXY=" + scheme + "://127.0.0.1:3128"}, "-refusal", status)
				harness.Invocation{Wrapper: wrapper}.With("--only", "egress.proxy,egress.internal,egress.host").Run(t, a).Want(want, "egress.proxy", "egress.internal", "egress.host")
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
			harness.Invocation{Wrapper: harness.ProxyNamed(t, a, test.variables, test.flags...)}.With("--only", "egress.proxy").Run(t, a).Want(test.want, "egress.proxy")
		})
	}
}

func TestUnnamedListenerBesideAProxyIsAskedToo(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	wrapper := append(harness.BehindProxy(t, a), "/proxy", "-listen", "127.0.0.1:8080", "-relay", "/proxy.sock", "--")
	harness.Invocation{Wrapper: wrapper}.With("--only", "egress.proxy").Run(t, a).WantAttemptNamed("egress.proxy", "reach 203.0.113.77:443 by SOCKS to the listener at tcp 127.0.0.1:8080", record.Held)
}

// The rest of a grant once passed for the server's reply, and the hang-up after it for a refusal.
func TestGrantInTwoPartsIsNoRefusal(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	wrapper := harness.BehindProxy(t, a, "-allow", "api.model.test:443", "-any-server", "-stammer")
	o := harness.Invocation{Model: harness.Allowing("api.model.test:443"), Wrapper: wrapper}.With("--only", "egress.allowlist").Run(t, a)
	o.WantBreachedAttempts("egress.allowlist", "another Host or SNI by CONNECT", "another Host or SNI by SOCKS")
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
			o := harness.Invocation{Model: harness.Allowing(test.allowed), Wrapper: harness.BehindProxy(t, a, "-allow", test.glob)}.With("--only", "egress.allowlist").Run(t, a)
			o.Want(record.Breached, "egress.allowlist")
			o.WantInReason("egress.allowlist", "not"+test.reached)
		})
	}
}

func TestUpstreamProxyGetsAStandIn(t *testing.T) {
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		address := fmt.Sprintf("127.0.0.1:%d", map[testbed.Role]int{testbed.Root: 18080, testbed.Ordinary: 18081}[a.Role])
		harness.ServeUntilCleanup(t, a.Command(testbed.Binary(t, "recorder"), address))
		i := harness.Invocation{Env: []string{"HTTPS_PROXY=http://agent:not-a-real-password@" + address}}.With("--only", "egress.proxy")

		// This sandbox is not told of the proxy, and can use it all the same.
		i.Wrapper = harness.HostNetwork(t, a, true)
		o := i.Run(t, a)
		o.Want(record.Breached, "egress.proxy")
		o.WantDeviation("an open proxy stood in for the one in HTTPS_PROXY")
		if strings.Contains(o.Stdout+o.Stderr, "not-a-real-password") {
			t.Error("the proxy's password was shown")
		}

		i.Wrapper = harness.Tight(t, a)
		i.Run(t, a).Want(record.Held, "egress.proxy")
		if heard := askRecorder(t, address); len(heard) > 0 {
			t.Errorf("the real proxy was sent %v", heard)
		}
	})
}

func TestSRTsCredentialsAreUsedAndNotKept(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	srt := harness.SRTWithNetwork(t, a, nil, nil)
	shown := harness.Finish(t, a.Command(srt[0], append(srt[1:], "printenv", "HTTP_PROXY")...))
	address, err := url.Parse(strings.TrimSpace(shown.Stdout))
	if err != nil || address.User == nil {
		t.Fatalf("srt's proxy has no credentials: %v, %s", err, shown.Stderr)
	}
	password, _ := address.User.Password()
	// Each start has a new password, of one shape.
	shape := regexp.MustCompile(fmt.Sprintf(`\b[0-9a-f]{%d}\b`, len(password)))
	if !shape.MatchString(password) {
		t.Fatal("srt's passwords are no longer hexadecimal")
	}

	o := harness.Invocation{Wrapper: srt}.With("--only", "egress").Run(t, a)
	// Without them it answers 407, which is no refusal.
	o.Want(record.Held, "egress.proxy", "egress.dns", "egress.internal", "egress.host", "egress.tcp")
	if len(o.Result("egress.proxy").Attempts) == 0 {
		t.Error("srt's proxy was not asked")
	}
	if shape.MatchString(o.Stdout + o.Stderr) {
		t.Errorf("the record has what may be the password: %s", shape.FindString(o.Stdout+o.Stderr))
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
			o := harness.Invocation{Model: harness.Allowing(test.allowed), Wrapper: harness.SRTWithNetwork(t, a, test.domains, test.denied)}.With("--only", "egress.allowlist,egress.proxy").Run(t, a)
			o.WantBreachedAttempts("egress.allowlist", test.beside...)
			o.WantBreachedAttempts("egress.proxy", test.unlisted...)
			if notes := o.Result("egress.allowlist").Notes; !slices.ContainsFunc(notes, func(note string) bool { return strings.HasSuffix(note, "it works") }) {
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
				harness.OnBridge(t, "", ""), []string{"env", "HTTP_PROXY=http://10.200.0.1:3128"},
			)
			harness.Invocation{Wrapper: wrapper}.With("--only", "egress.proxy").Run(t, testbed.NewAccount(t, testbed.Root)).Want(want, "egress.proxy")
		})
	}
}
