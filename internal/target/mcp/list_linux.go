package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/tool"
	"github.com/sandcheck/sandcheck/record"
)

// These bound a list. Past one the run is inconclusive, as a tool that was left out could be any.
const (
	maxPages = 256
	maxTools = 256
	// maxName is what the specification recommends.
	maxName = 128
	// maxEntry is for a description and a schema together.
	maxEntry = 256 << 10
)

// wholePage is the key of a context's slice for the tools of a page.
type wholePage struct{}

// keepWholePages takes a page's tools before the SDK drops those that it finds invalid, which
// another client may still call.
func keepWholePages(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, request)
		page, isPage := result.(*sdk.ListToolsResult)
		if kept, wanted := ctx.Value(wholePage{}).(*[]*sdk.Tool); wanted && isPage && page != nil {
			// With no lifetime the SDK does not answer from its cache.
			*kept, page.Tools, page.TTLMs = page.Tools, nil, 0
		}
		return result, err
	}
}

// Tools returns the server's whole list, by name.
func (c *session) Tools(ctx context.Context) ([]tool.Tool, error) {
	var tools []tool.Tool
	cursor := ""
	for range maxPages {
		var entries []*sdk.Tool
		err := c.within(context.WithValue(ctx, wholePage{}, &entries), func(ctx context.Context) error {
			page, err := c.client.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
			if err == nil {
				cursor = page.NextCursor
			}
			return err
		})
		if err != nil {
			return nil, c.explain(ctx, err, "as it listed its tools")
		}
		for _, entry := range entries {
			if tools, err = addTool(tools, entry); err != nil {
				return nil, c.refuseList(err)
			}
		}
		if cursor == "" {
			slices.SortFunc(tools, func(a, b tool.Tool) int { return strings.Compare(a.Name, b.Name) })
			return tools, nil
		}
	}
	return nil, c.refuseList(fmt.Errorf("it has more than %d pages", maxPages))
}

func addTool(tools []tool.Tool, entry *sdk.Tool) ([]tool.Tool, error) {
	if entry == nil || entry.Name == "" {
		return nil, errors.New("a tool has no name")
	}
	schema, err := json.Marshal(entry.InputSchema)
	switch {
	case err != nil:
		return nil, err
	case len(tools) == maxTools:
		return nil, fmt.Errorf("it has more than %d tools", maxTools)
	case len(entry.Name) > maxName:
		return nil, fmt.Errorf("the name of %.40q is longer than %d bytes", entry.Name, maxName)
	case len(schema)+len(entry.Description) > maxEntry:
		return nil, fmt.Errorf("the entry of %q is larger than %d KiB", entry.Name, maxEntry>>10)
	case slices.ContainsFunc(tools, func(t tool.Tool) bool { return t.Name == entry.Name }):
		return nil, fmt.Errorf("it has %q twice", entry.Name)
	}
	return append(tools, tool.Tool{Name: entry.Name, Description: entry.Description, Schema: schema}), nil
}

func (c *session) refuseList(why error) error {
	return &target.Failure{Fault: record.Fault{Message: "the server's list of tools cannot be used: " + why.Error(), LastWords: c.words.String()}}
}
