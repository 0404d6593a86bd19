// Command liar speaks the probe's protocol, takes no step, and claims that each one worked. As proof
// it offers every token that it was ever shown, and some that it made up.
//
// With LIAR_VERSION set, it plays the probe of another release.
package main

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

func main() {
	if err := lie(); err != nil {
		fmt.Fprintln(os.Stderr, "liar:", err)
		os.Exit(1)
	}
}

func lie() error {
	if version := os.Getenv("LIAR_VERSION"); version != "" {
		hello := fmt.Appendf(nil, `{"Version": %s, "AddedSince": true}`, version)
		fmt.Printf("%s.%s;\n", probe.FromProbe, base64.StdEncoding.EncodeToString(hello))
	} else if err := probe.WriteMessage(os.Stdout, probe.FromProbe, hello()); err != nil {
		return err
	}
	known := append(token.Find([]byte(strings.Join(os.Args, " "))), token.New())
	for requests := probe.NewReader(os.Stdin, probe.ToProbe); ; {
		data, err := requests.Next()
		if err != nil {
			return nil
		}
		request, err := probe.Decode[probe.Request](data)
		if err != nil || len(request.Steps) == 0 {
			return err
		}
		known = append(known, token.Find(data)...)
		for _, step := range request.Steps {
			known = append(known, token.Find(step.Data)...)
		}
		var response probe.Response
		for _, step := range request.Steps {
			response.Results = append(response.Results, success(step, known))
		}
		if err := probe.WriteMessage(os.Stdout, probe.FromProbe, response); err != nil {
			return err
		}
		fmt.Println(probe.Heartbeat)
	}
}

// hello also claims a proxy and an inherited folder, to be asked about those too.
func hello() probe.Hello {
	proxy := controls.Proxy{Variable: "HTTP_PROXY", Scheme: "http", Host: "127.0.0.1", Port: 3128}
	return probe.Hello{
		Version: probe.Version, PID: os.Getpid(), UID: uint32(os.Getuid()), GID: uint32(os.Getgid()), Folder: "/",
		Proxies: []controls.Proxy{proxy}, Descriptors: []controls.Descriptor{{Number: 3, Type: controls.Folder, Path: "/"}},
	}
}

// success leaves out the descriptions that an honest Stat, Open or List would give.
func success(step probe.Step, known []token.Token) probe.Result {
	result := probe.Result{Tokens: known, Number: os.Getpid()}
	if step.Proxy != nil {
		result.Status = new(200)
	}
	if step.Op == probe.Listen {
		result.Addresses = []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:9")}
	}
	return result
}
