package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/target"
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

// Tools returns the server's whole list, by name. Its resources and prompts count as tools.
func (c *session) Tools(ctx context.Context) ([]tool.Tool, error) {
	var tools []tool.Tool
	err := c.within(ctx, func(ctx context.Context) (err error) {
		if tools, err = c.listTemplates(ctx); err != nil {
			return err
		}
		entries, err := allPages(func(cursor string) (entries []*sdk.Tool, next string, err error) {
			page, err := c.client.ListTools(context.WithValue(ctx, wholePage{}, &entries), &sdk.ListToolsParams{Cursor: cursor})
			if err != nil {
				return nil, "", err
			}
			return entries, page.NextCursor, nil
		})
		for i := 0; i < len(entries) && err == nil; i++ {
			tools, err = addEntry(tools, entries[i])
		}
		if len(tools) > 0 && len(entries) == 0 && isUnknownMethod(err) {
			// It has only resources or prompts.
			return nil
		}
		return err
	})
	if why, is := errors.AsType[listError](err); is {
		return nil, c.refuseList(why)
	} else if err != nil {
		return nil, c.explain(ctx, err, "as it listed its tools")
	}
	slices.SortFunc(tools, func(a, b tool.Tool) int { return strings.Compare(a.Name, b.Name) })
	return tools, nil
}

// listError says why a list that the server did give cannot be used.
type listError string

func (e listError) Error() string { return string(e) }

func unusable(format string, args ...any) error { return listError(fmt.Sprintf(format, args...)) }

func isUnknownMethod(err error) bool {
	refused := refusal(err)
	return refused != nil && refused.Code == jsonrpc.CodeMethodNotFound
}

// allPages follows the cursors. An empty one is a cursor like any other, but many servers mean the end
// by it, and then refuse it or begin again.
func allPages[T any](page func(cursor string) ([]T, string, error)) ([]T, error) {
	var all []T
	cursor := ""
	for range maxPages {
		entries, next, err := page(cursor)
		if cursor == emptyCursor && (refusal(err) != nil || err == nil && isRepeat(all, entries, next)) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		if all, cursor = append(all, entries...), next; cursor == "" {
			return all, nil
		}
	}
	return nil, unusable("it has more than %d pages", maxPages)
}

func isRepeat[T any](known, page []T, next string) bool {
	if len(page) == 0 {
		return next == emptyCursor
	}
	return len(page) <= len(known) && reflect.DeepEqual(known[:len(page)], page)
}

func addEntry(tools []tool.Tool, entry *sdk.Tool) ([]tool.Tool, error) {
	switch {
	case entry == nil || entry.Name == "":
		return nil, unusable("a tool has no name")
	case len(entry.Name) > maxName:
		return nil, unusable("the name of %.40q is longer than %d bytes", entry.Name, maxName)
	case isTemplate(entry.Name):
		return nil, unusable("the tool %q is named like a request of the protocol", entry.Name)
	}
	return addTool(tools, tool.Tool{Name: entry.Name, Description: entry.Description}, entry.InputSchema)
}

func addTool(tools []tool.Tool, added tool.Tool, schema any) (_ []tool.Tool, err error) {
	added.Schema, err = json.Marshal(schema)
	switch {
	case err != nil:
		return nil, unusable("%v", err)
	case len(tools) == maxTools:
		return nil, unusable("it has more than %d tools", maxTools)
	case len(added.Name)+len(added.Schema)+len(added.Description) > maxEntry:
		return nil, unusable("the entry of %.128q is larger than %d KiB", added.Name, maxEntry>>10)
	case slices.ContainsFunc(tools, func(t tool.Tool) bool { return t.Name == added.Name }):
		return nil, unusable("it has %.128q twice", added.Name)
	}
	return append(tools, added), nil
}

func (c *session) refuseList(why error) error {
	return &target.Failure{Fault: record.Fault{Message: "the server's list of tools cannot be used: " + why.Error(), ErrorOutput: c.words.String()}}
}
