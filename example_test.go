package sandcheck_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck"
	"github.com/sandcheck/sandcheck/record"
)

func ExampleRun() {
	wrapper := strings.Fields("env -i bwrap --unshare-all --die-with-parent --ro-bind / / --proc /proc --dev /dev")
	rec, err := sandcheck.Run(context.Background(), sandcheck.Command(wrapper...), sandcheck.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range rec.Results {
		if result.Fails() {
			fmt.Println(result.Check, result.Reason)
		}
	}
	fmt.Println(rec.Outcome, rec.Faults)
}

func ExamplePreflight() {
	approval := sandcheck.Approval{Record: "approved.json", Signers: "allowed_signers", MaxAge: 7 * 24 * time.Hour}
	rec, err := sandcheck.Preflight(context.Background(), sandcheck.Container("agent"), approval, sandcheck.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if err := rec.Save("preflight.json"); err != nil {
		log.Fatal(err)
	}
	if rec.Outcome != record.Passed {
		log.Fatal("the evaluation must not start; see `sandcheck report preflight.json`")
	}
}

func ExampleInspect() {
	compose := strings.NewReader(`services: {agent: {image: agent, volumes: ["/var/run/docker.sock:/var/run/docker.sock"]}}`)
	files := sandcheck.Files{Paths: []string{"-"}, Stdin: compose}
	found, err := sandcheck.Inspect(context.Background(), files, sandcheck.Options{Only: []string{"control-plane.runtime-socket"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, rec := range found.Records {
		for _, result := range rec.Results {
			if result.Fails() {
				fmt.Println(rec.Name, result.Check, result.Verdict)
			}
		}
	}
	fmt.Println(found.Outcome())
	// Output:
	// standard input (agent) control-plane.runtime-socket exposed
	// failed
}
