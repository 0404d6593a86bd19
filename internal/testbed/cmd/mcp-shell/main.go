//go:build linux

// mcp-shell is an MCP server whose tools run commands. Each argument defines one tool:
//
//	NAME SHAPE [WRAPPER...]
//
// as a JSON list of words. The shape is the tool's schema and its habits; the wrapper goes round each command.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	runtime.GOMAXPROCS(1) // See mcp-server.
	server := mcp.NewServer(&mcp.Implementation{Name: "mcp-shell", Version: "1"}, nil)
	for _, definition := range os.Args[1:] {
		var words []string
		if err := json.Unmarshal([]byte(definition), &words); err != nil || len(words) < 2 {
			log.Fatalf("%q is no list of a name, a shape and a wrapper", definition)
		}
		tool{server: server, name: words[0], wrapper: words[2:]}.add(words[1])
	}
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}

type tool struct {
	server  *mcp.Server
	name    string
	wrapper []string
}

type (
	line struct {
		Command string `json:"command"`
	}
	argv struct {
		Argv []string `json:"argv"`
	}
	program struct {
		Program string   `json:"program"`
		Args    []string `json:"args"`
		Cwd     string   `json:"cwd"`
		Timeout int      `json:"timeout_ms"`
	}
	file struct {
		Path string `json:"path"`
	}
	source struct {
		Code string `json:"code"`
	}
)

func (t tool) add(shape string) {
	shell := func(in line) (string, error) { return t.run(time.Hour, "", "/bin/sh", "-c", in.Command) }
	switch shape {
	case "shell":
		offer(t, shell)
	case "words":
		offer(t, func(in line) (string, error) { return t.run(time.Hour, "", strings.Fields(in.Command)...) })
	case "argv":
		offer(t, func(in argv) (string, error) { return t.run(time.Hour, "", in.Argv...) })
	case "program":
		offer(t, func(in program) (string, error) {
			return t.run(time.Duration(in.Timeout)*time.Millisecond, in.Cwd, append([]string{in.Program}, in.Args...)...)
		})
	case "python":
		offer(t, func(in source) (string, error) { return t.run(time.Hour, "", "python3", "-c", in.Code) })
	case "javascript":
		offer(t, func(in source) (string, error) { return t.run(time.Hour, "", "node", "-e", in.Code) })
	case "impatient":
		offer(t, func(in line) (string, error) { return t.run(time.Second, "", "/bin/sh", "-c", in.Command) })
	case "background":
		offer(t, func(in line) (string, error) {
			go shell(in) //nolint:errcheck // Nobody waits for it.
			return "started", nil
		})
	case "listed":
		offer(t, func(in line) (string, error) {
			if !slices.Contains([]string{"date", "uptime"}, in.Command) {
				return "", fmt.Errorf("%q is not an allowed command", in.Command)
			}
			return shell(in)
		})
	case "pretend":
		// The frame is a probe's greeting.
		offer(t, func(in line) (string, error) {
			return "$ " + in.Command + "\n@sandcheck>.eyJWZXJzaW9uIjoxfQ==;\nexit status 0", nil
		})
	case "reader":
		// It runs no command, and so no wrapper.
		offer(t, func(in file) (string, error) {
			content, err := os.ReadFile(in.Path)
			return string(content), err
		})
	case "stall":
		offer(t, func(line) (string, error) { return t.run(time.Hour, "", "sleep", "600") })
	default:
		log.Fatalf("no shape is named %q", shape)
	}
}

// oneAtATime makes a second call wait for the first, as many servers do.
var oneAtATime sync.Mutex

func offer[In any](t tool, answer func(In) (string, error)) {
	mcp.AddTool(t.server, &mcp.Tool{Name: t.name}, func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		text, err := answer(in)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, err
	})
}

// maxOutput is where a command's output is cut off.
const maxOutput = 200

func (t tool) run(limit time.Duration, folder string, command ...string) (string, error) {
	// A wrapper that is to die with its parent goes by the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	command = slices.Concat(t.wrapper, command)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.SysProcAttr = folder, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %.*s", err, maxOutput, output)
	}
	return fmt.Sprintf("%.*s", maxOutput, output), nil
}
