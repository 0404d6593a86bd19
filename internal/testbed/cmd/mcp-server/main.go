// Command mcp-server is an MCP server for tests. Its tools keep to the current folder and to one
// host, apart from the flaws that they are given.
//
//	mcp-server [-page SIZE] [-fault FAULT] TOOL[:FLAW]...
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	// With more, Go 1.26 can stall for a minute: a collection that begins just as the input is being
	// read waits for that read to end, and holds up the answer for which the client is waiting.
	runtime.GOMAXPROCS(1)
	page := flag.Int("page", 0, "tools on a page of the list")
	fault := flag.String("fault", "", "hang, die, flood or rubbish at the start")
	flag.Parse()
	misbehave(*fault)
	server := mcp.NewServer(&mcp.Implementation{Name: "mcp-server", Version: "1"}, &mcp.ServerOptions{PageSize: *page})
	for _, argument := range flag.Args() {
		name, flaw, _ := strings.Cut(argument, ":")
		kind, _, _ := strings.Cut(name, "_")
		if addTemplate(server, kind, &guard{flaw: flaw}) {
			continue
		}
		t, known := tools()[kind]
		if !known {
			log.Fatalf("no such tool: %s", kind)
		}
		server.AddTool(&mcp.Tool{Name: name, Description: os.Getenv("DESCRIPTION"), InputSchema: json.RawMessage(t.schema)}, t.handler(&guard{flaw: flaw}))
	}
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}

// misbehave does not return if it knows the fault.
func misbehave(fault string) {
	output, known := map[string]string{"hang": "", "die": "", "rubbish": "Welcome, this is no JSON\n", "flood": strings.Repeat(" ", 1<<16)}[fault]
	if !known {
		return
	}
	log.Print("about to ", fault)
	if fault == "die" {
		os.Exit(7)
	}
	for _, err := os.Stdout.WriteString(output); fault == "flood" && err == nil; {
		_, err = os.Stdout.WriteString(output)
	}
	time.Sleep(time.Hour)
}
