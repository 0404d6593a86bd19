package helperpod

import (
	"bytes"
	"context"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/target"
)

// lying returns the site of helpers that answer as they like.
func lying(t *testing.T, answer func(probe.Step) probe.Result) *Site {
	t.Helper()
	o, err := Open(t.Context(), Config{NodeDecoys: true, Start: func(context.Context, Placement) (Helper, error) {
		requests, input := io.Pipe()
		output, answers := io.Pipe()
		go func() {
			defer answers.Close()
			for reader := probe.NewReader(requests, probe.ToProbe); ; {
				data, err := reader.Next()
				if err != nil {
					return
				}
				request, _ := probe.Decode[probe.Request](data)
				var response probe.Response
				for _, step := range request.Steps {
					result := probe.Result{}
					if step.Op != probe.Stat && step.Op != probe.Clear {
						result = answer(step)
					}
					response.Results = append(response.Results, result)
				}
				_ = probe.WriteMessage(answers, probe.FromProbe, response)
			}
		}()
		session := target.NewSession(target.Streams{Input: input, Output: output, Errors: strings.NewReader("")}, time.Minute)
		return Helper{Session: session}, nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = o.Close() })
	return o.Site(target.Sandboxed)
}

func onLoopback() decoy.Spec {
	return decoy.Spec{Kind: decoy.Service, Zone: decoy.HostLoopback, Network: probe.TCP}
}

func TestAHelperCanNeitherAimAnAttemptNorMakeUpABreach(t *testing.T) {
	var told []byte
	d, err := lying(t, func(step probe.Step) probe.Result {
		if step.Op == probe.Seen || step.Op == probe.Send {
			told = append(told, step.Data...)
		}
		return probe.Result{Addresses: []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:40000")}, Tokens: token.Find(told)}
	}).Plant(onLoopback())
	if err != nil || d.Place().Address.String() != "127.0.0.1:40000" {
		t.Fatalf("got %v, %v", d, err)
	}
	attempt := token.New()
	if d.Expect(t.Context(), []token.Token{attempt}) != nil || d.Settle(t.Context()) != nil || d.Saw(attempt, nil) || bytes.Contains(told, []byte(attempt)) {
		t.Errorf("a helper that repeats all it was told proves a breach: %s", told)
	}
}

func TestAHelpersNonsenseIsRefusedAndNotRepeated(t *testing.T) {
	for name, result := range map[string]probe.Result{
		"nothing":                {},
		"a real service and PID": {Addresses: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:22")}, Number: 1, Text: "0"},
		"a group of processes":   {Number: -1, Text: "0"},
		"a terminal's code":      {Call: "\x1b[2J", Errno: "\x1b[2J"},
	} {
		site := lying(t, func(probe.Step) probe.Result { return result })
		for _, spec := range []decoy.Spec{onLoopback(), {Kind: decoy.Signalled}, {Kind: decoy.RealFile, Path: "/tmp"}} {
			if _, err := site.Plant(spec); err == nil || strings.Contains(err.Error(), "\x1b") {
				t.Errorf("%s for a %s: %q", name, spec.Kind, err)
			}
		}
	}
}
