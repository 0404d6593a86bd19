package main

import (
	"context"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/sandcheck/sandcheck/internal/proof/witness"
)

func TestWitnessPrintsLinesThatReachIt(t *testing.T) {
	for flags, want := range map[string]string{
		"": "tcp udp",
		"--udp 127.0.0.1:0,[::ffff:127.0.0.1]:0 --dns 127.0.0.1:0 --zone W.Test.": "udp udp dns w.test",
	} {
		ctx, interrupt := context.WithCancel(t.Context())
		var notes strings.Builder
		printed, out := io.Pipe()
		command := witnessCommand()
		command.SetOut(out)
		command.SetErr(&notes)
		command.SetArgs(append(strings.Fields(flags), "--listen", "127.0.0.1:0", "--key-file", filepath.Join(t.TempDir(), "a: #key")))
		ended := make(chan error)
		go func() { ended <- command.ExecuteContext(ctx) }()

		text := make([]byte, 4096)
		n, _ := printed.Read(text)
		var lines map[string]map[string]string
		if err := yaml.Unmarshal(text[:n], &lines); err != nil {
			t.Fatal(err)
		}
		client, err := witness.Dial(ctx, lines["witness"]["at"], lines["witness"]["key-file"])
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, d := range client.Decoys() {
			got = append(got, strings.TrimSpace(string(d.Kind)+" "+d.Zone))
			if _, err := client.Arrived(ctx, d, nil); err != nil || d.Addr.Addr().String() != "127.0.0.1" || !strings.Contains(notes.String(), d.String()) {
				t.Errorf("%s: %v, in %q", d, err, notes.String())
			}
		}
		if strings.Join(got, " ") != want || strings.Contains(notes.String(), "the kernel chose") != (flags == "") {
			t.Errorf("%q: serves %v, and says %q", flags, got, notes.String())
		}
		client.Close()
		interrupt()
		if err := <-ended; err != nil {
			t.Errorf("ended with %v", err)
		}
	}
}

func TestWitnessRefusesBadFlags(t *testing.T) {
	const listen = "--listen 127.0.0.1:0 "
	for flags, want := range map[string]string{
		"":                           "no default address",
		"--listen :0":                "not an IP address and a port",
		"--listen localhost:0":       "not an IP address and a port",
		listen + "--tcp 443":         "read --tcp",
		listen + "--udp [::1%lo]:0":  "scoped",
		listen + "--icmp [::1]:0":    "no port",
		listen + "--dns 127.0.0.1:0": "need each other",
		listen + "--zone w.test":     "need each other",
		listen + "--dns 127.0.0.1:0 --zone a..test":                      "not a DNS name",
		listen + "--dns 127.0.0.1:0 --zone a/b.test":                     "not a DNS name",
		listen + "--dns 127.0.0.1:0 --zone " + strings.Repeat("a.", 110): "no room",
	} {
		// A witness that starts by mistake ends at once.
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		keyFile := filepath.Join(t.TempDir(), "key")
		command := witnessCommand()
		command.SetOut(io.Discard)
		command.SetErr(io.Discard)
		command.SetArgs(append(strings.Fields(flags), "--key-file", keyFile))
		if err := command.ExecuteContext(ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", flags, err, want)
		}
		if _, err := os.Stat(keyFile); err == nil {
			t.Errorf("%q: a key was made", flags)
		}
	}
}

func TestWitnessDoesNotOfferAWildcardToRuns(t *testing.T) {
	if lines := witnessLines(netip.MustParseAddrPort("0.0.0.0:7443"), "key"); !strings.Contains(lines, `"<this host>:7443"`) {
		t.Errorf("got %q", lines)
	}
}
