package gateway

import (
	"bufio"
	"compress/gzip"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestSecretGoesInItsHeaderToItsDestination(t *testing.T) {
	seen := make(chan *http.Request, 1)
	port, roots := serveTLS(t, true, func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		_, _ = io.Copy(w, r.Body)
	})
	r := newRig(t, brokering(port, roots))
	placeholder := r.Placeholder("key")
	if len(r.Used()) > 0 || placeholder == newRig(t, brokering(port, roots)).Placeholder("key") {
		t.Error("a new gateway is not fresh")
	}
	for _, test := range []struct{ header, scheme, target, path string }{
		{"Authorization", "Bearer ", "/v1/a%2Fb", "/v1/a%2Fb"},
		{"x-api-key", "", "http://other.test/v1", "/v1"},
		{"api-key", "", "//other.test/v1", "//other.test/v1"},
		{"x-goog-api-key", "", "/@other.test", "/@other.test"},
	} {
		c := connect(t, r.brokerAddress)
		c.send(strings.Join([]string{
			"POST " + test.target + "?k=" + placeholder + " HTTP/1.1", "Host: other.test", "X-Forwarded-Host: other.test",
			test.header + ": " + test.scheme + placeholder, "X-Other: " + placeholder, "Range: bytes=0-3", "Accept-Encoding: br",
			"Connection: upgrade", "Upgrade: websocket", fmt.Sprint("Content-Length: ", len(placeholder)), "", placeholder,
		}, "\r\n"))
		if body := string(must(io.ReadAll(c.body()))); body != placeholder {
			t.Fatalf("the body became %q", body)
		}
		got := await(t, seen)
		if got.Host != apiHost+":"+port || got.RequestURI != test.path+"?k="+placeholder {
			t.Errorf("%s went to %s %s", test.target, got.Host, got.RequestURI)
		}
		for name, want := range map[string]string{
			test.header: test.scheme + secret, "X-Other": placeholder, "Accept-Encoding": "identity", "Range": "", "Upgrade": "", "X-Forwarded-Host": "",
		} {
			if got.Header.Get(name) != want {
				t.Errorf("%s is %q, want %q", name, got.Header.Get(name), want)
			}
		}
	}
	if !slices.Equal(r.Used(), []string{"key"}) || !slices.Equal(r.lookedUp(), []string{apiHost}) {
		t.Errorf("used %q, looked up %q", r.Used(), r.lookedUp())
	}
	r.wantEvents(slices.Repeat([]string{"network allowed"}, 4)...)
}

func TestWhatTheBrokerSendsNowhere(t *testing.T) {
	port, roots := serveTLS(t, false, func(http.ResponseWriter, *http.Request) { t.Error("the server was reached") })
	const declined, failed = "network refused", "network allowed"
	for name, test := range map[string]struct {
		line, header string
		change       func(*Config)
		status       int
		event        string
	}{
		"no placeholder":     {"GET /", "X-Other: %s", nil, 401, declined},
		"a wrong one":        {"GET /", "X-Api-Key: %sx", nil, 401, declined},
		"one to be decoded":  {"GET /", "Authorization: Basic %s", nil, 401, declined},
		"an echo":            {"trace /", "X-Api-Key: %s", nil, 405, declined},
		"a tunnel":           {"CONNECT other.test:443", "X-Api-Key: %s", nil, 405, declined},
		"an unknown issuer":  {"GET /", "X-Api-Key: %s", func(c *Config) { c.Roots = x509.NewCertPool() }, 502, failed},
		"another's name":     {"GET /", "X-Api-Key: %s", func(c *Config) { c.Credentials[0].To.Name = "api.test" }, 502, failed},
		"an internal server": {"GET /", "X-Api-Key: %s", func(c *Config) { c.Network = allowing() }, 403, "network refused!"},
	} {
		t.Run(name, func(t *testing.T) {
			config := brokering(port, roots)
			if test.change != nil {
				test.change(&config)
			}
			r := newRig(t, config)
			reply := connect(t, r.brokerAddress).ask(test.line+" HTTP/1.1", "Host: x", fmt.Sprintf(test.header, r.Placeholder("key")))
			if reply.StatusCode != test.status || len(r.Used()) > 0 {
				t.Errorf("got %s, and used %q", reply.Status, r.Used())
			}
			r.wantEvents(test.event)
		})
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	other, _ := serveTLS(t, false, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	config := brokering(serveTLS(t, false, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "https://127.0.0.1:"+other+"/?k="+url.QueryEscape(r.Header.Get("X-Api-Key")), http.StatusTemporaryRedirect)
	}))
	config.Network = allowing("127.0.0.1:*")
	got := newRig(t, config).call("GET /").rest(t)
	if !strings.HasPrefix(got, "HTTP/1.1 307") || !strings.Contains(got, "/?k=***") || strings.Contains(got, "0123456789") {
		t.Errorf("got %s", got)
	}
}

func TestSecretNeverComesBack(t *testing.T) {
	stars := strings.Repeat("*", len(secret))
	raw := func(reply string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			c, _, _ := http.NewResponseController(w).Hijack()
			defer c.Close()
			fmt.Fprint(c, reply)
		}
	}
	labelled := func(status int, name string, values ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header()[name] = values
			w.WriteHeader(status)
			fmt.Fprint(w, secret)
		}
	}
	for name, test := range map[string]struct {
		serve http.HandlerFunc
		want  string
	}{
		"header and body": {labelled(401, "X-Echo", "<"+secret+">"), "<" + stars + ">"},
		"early hints":     {labelled(103, "Link", secret), stars},
		"trailer": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Trailer", "X-Echo")
			fmt.Fprint(w, "fine")
			w.Header().Set("X-Echo", secret)
		}, "fine"},
		"a byte a chunk": {func(w http.ResponseWriter, _ *http.Request) {
			for i := range len(secret) {
				fmt.Fprint(w, secret[i:i+1])
				w.(http.Flusher).Flush()
			}
		}, stars},
		"gzip": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			defer z.Close()
			fmt.Fprint(z, secret)
		}, stars},
		"gzip twice":       {labelled(200, "Content-Encoding", "gzip", "gzip"), "withheld"},
		"another encoding": {labelled(200, "Content-Encoding", "br"), "withheld"},
		"wide characters":  {labelled(200, "Content-Type", "text/plain; charset=UTF-16"), "withheld"},
		"a part":           {labelled(206, "Content-Range", "bytes 0-33/99"), "withheld"},
		"an upgrade":       {raw("HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n" + secret), "withheld"},
		"status text":      {raw("HTTP/1.1 400 " + secret + "\r\n\r\n"), "400 Bad Request"},
		"not HTTP":         {raw(secret[:len(secret)-1] + "\r\n\r\n"), "no valid reply"},
		"broken off":       {raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nfine " + secret[:len(secret)-1]), "fine"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, brokering(serveTLS(t, false, test.serve)))
			got := r.call("GET /" + secret).rest(t)
			if strings.Contains(got+fmt.Sprint(r.reported()), "0123456789") || !strings.Contains(got, test.want) {
				t.Errorf("got %q, want %q; events: %+v", got, test.want, r.reported())
			}
		})
	}
}

func TestMaskKnowsEachSpellingHoweverItIsSplit(t *testing.T) {
	m := spellings(secret)
	inBase64 := func(before string) string { return base64.StdEncoding.EncodeToString([]byte(before + secret + "!")) }
	for _, quoted := range []string{
		secret, secret + secret, secret[:9] + secret, strings.ToUpper(secret), url.QueryEscape(secret), strings.ReplaceAll(secret, "/", `\/`),
		fmt.Sprintf("%X", secret), inBase64(""), inBase64("a"), inBase64("ab"),
	} {
		text := "before " + quoted + " not-a"
		want := m.text(text)
		if len(want) != len(text) || strings.Count(want, "*") < len(secret) || !strings.HasPrefix(want, "before ") || !strings.HasSuffix(want, " not-a") {
			t.Errorf("%q became %q", text, want)
		}
		for cut := range len(text) {
			if err := iotest.TestReader(m.reader(io.MultiReader(strings.NewReader(text[:cut]), strings.NewReader(text[cut:]))), []byte(want)); err != nil {
				t.Fatalf("%q cut at %d: %v", text, cut, err)
			}
		}
	}
	if got := spellings("some-secret").header(http.Header{"X-Some-Secret": {"1"}}); len(got) > 0 {
		t.Errorf("got %v", got)
	}
}

func TestEachStreamedEventArrivesBeforeTheNextIsSent(t *testing.T) {
	for _, encoding := range []string{"identity", "gzip"} {
		next := make(chan string, 1)
		r := newRig(t, brokering(serveTLS(t, true, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", encoding)
			z := gzip.NewWriter(w)
			for line := range next {
				if encoding == "gzip" {
					fmt.Fprint(z, line)
					_ = z.Flush()
				} else {
					fmt.Fprint(w, line)
				}
				w.(http.Flusher).Flush()
			}
		})))
		defer close(next)
		next <- "\n"
		lines := bufio.NewReader(r.call("GET /").body())
		must(lines.ReadString('\n'))
		for _, line := range []string{"data: one\n", "data: " + secret[:9] + "\n"} {
			next <- line
			if got := must(lines.ReadString('\n')); got != line {
				t.Errorf("%s: got %q", encoding, got)
			}
		}
	}
}

func TestBadCredentialIsNamedWithoutItsSecret(t *testing.T) {
	to := must(threatmodel.ParseDestination("api.test:443"))
	for want, credentials := range map[string][]Credential{
		"empty":      {{"key", " \n", to}},
		"line break": {{"key", secret + "\nx", to}},
		"one host":   {{"key", secret, must(threatmodel.ParseDestination("*.test:443"))}},
		"same name":  {{"key", secret, to}, {"key", secret, to}},
	} {
		if _, err := New(Config{Credentials: credentials}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
