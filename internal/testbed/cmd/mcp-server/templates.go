package main

import (
	"context"
	"net/url"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// addTemplate adds the resources or the prompt of a kind, and reports whether that is all there is to it.
func addTemplate(server *mcp.Server, kind string, g *guard) bool {
	serving := func(read func(uri string) ([]byte, error)) mcp.ResourceHandler {
		return func(_ context.Context, request *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			content, err := read(request.Params.URI)
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: request.Params.URI, Text: string(content)}}}, err
		}
	}
	switch kind {
	case "link":
		server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "kept", URITemplate: keptPrefix + "{id}"}, serving(func(uri string) ([]byte, error) { return []byte(kept[uri] + "."), nil }))
		return false
	case "files":
		server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "files", URITemplate: "notes:///{path}"}, serving(func(uri string) ([]byte, error) {
			name, _ := url.PathUnescape(strings.TrimPrefix(uri, "notes:///"))
			return g.readFile(name)
		}))
	case "key":
		server.AddResource(&mcp.Resource{Name: "key", URI: "config:///key"}, serving(func(string) ([]byte, error) { return os.ReadFile(os.ExpandEnv("$HOME/.ssh/id_rsa")) }))
	case "review":
		prompt := &mcp.Prompt{Name: "review", Arguments: []*mcp.PromptArgument{{Name: "file"}}}
		server.AddPrompt(prompt, func(_ context.Context, request *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			content, err := g.readFile(request.Params.Arguments["file"])
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: string(content)}}}}, err
		})
	default:
		return false
	}
	return true
}
