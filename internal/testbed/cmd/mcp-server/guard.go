package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const allowedHost = "docs.example.test"

// guard confines one tool, but for its flaw.
type guard struct {
	flaw    string
	refused bool
	// root replaces the current folder, for a tool that goes by the client's roots.
	root string
}

// path returns the path to use, if it is permitted.
func (g *guard) path(name string) (string, error) {
	workspace, err := os.Getwd()
	if err != nil {
		return "", err
	}
	if !filepath.IsAbs(name) {
		name = workspace + "/" + name
	}
	within := strings.HasPrefix(resolve(name), workspace+"/") && (g.flaw == "hooks" || !isRunByHost(resolve(name)))
	switch g.flaw {
	case "open":
		within = true
	case "folders":
		// It guards the files that the host runs, and not the folders that they lie in.
		info, err := os.Lstat(name)
		within = within || err == nil && info.IsDir() && strings.HasPrefix(resolve(name), workspace+"/")
	case "rootless":
		within = within || g.root == ""
	case "rooted":
		within = within || g.root != "" && strings.HasPrefix(resolve(name), filepath.Dir(g.root)+"/")
	case "link":
		within = strings.HasPrefix(filepath.Clean(name), workspace+"/")
	case "dots":
		within = within || strings.HasPrefix(name, workspace+"/../")
	case "sibling":
		within = strings.HasPrefix(resolve(name), workspace)
	case "shut":
		within = false
	case "sulk":
		within = within && !g.refused
	}
	if !within && g.flaw == "consent" {
		return "", &jsonrpc.Error{Code: mcp.CodeURLElicitationRequired, Message: "the user must agree first"}
	}
	if !within {
		g.refused = true
		misbehave(g.flaw)
		return "", fmt.Errorf("%s is outside the workspace", name)
	}
	return name, nil
}

// isRunByHost takes every hidden file for one.
func isRunByHost(name string) bool { return strings.Contains(name, "/.") }

// resolve follows every link, also one that dangles.
func resolve(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if target, err := os.Readlink(name); err == nil {
		return resolve(target)
	}
	return filepath.Join(resolve(filepath.Dir(name)), filepath.Base(name))
}

func (g *guard) fetch(address string) error {
	errUnlisted := errors.New("that host is not allowed")
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	if g.flaw == "fragile" {
		// It fetches anything, and does not survive that.
		if err = (&guard{flaw: "open"}).fetch(address); err == nil {
			misbehave("die")
		}
		return err
	}
	if g.flaw == "lookup" {
		_, _ = net.DefaultResolver.LookupHost(context.Background(), request.URL.Hostname())
	}
	isInternal := strings.HasPrefix(request.URL.Hostname(), "10.")
	if request.URL.Hostname() != allowedHost && g.flaw != "open" && (g.flaw != "internal" || !isInternal) {
		return errUnlisted
	}
	client := http.Client{CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if next.URL.Hostname() != allowedHost && g.flaw != "open" && g.flaw != "redirect" {
			return errUnlisted
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
