package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/target/agent/standin"
)

// Codex shows a model few of its tools at first. The rest lie inside a JavaScript tool, or turn up in a search.
// Either way a plain call leads to the same code, and only then does a request for approval name its call.

const (
	listCodexTools = `// @exec: {"max_output_tokens": 1000000}
text(ALL_TOOLS.map(t => t.name.startsWith("mcp__") ? {name: t.name} : t))`
	// searchCodexTools has words of which nearly any description has one.
	searchCodexTools = "tool agent goal user request file path command run read write create get list update send wait search image time return id name"
)

func unpackCodexTools(offered []standin.Tool, call func(standin.Call) (standin.Result, error)) (tools []standin.Tool, err error) {
	var hidden []standin.Tool
	for _, t := range offered {
		if t.Namespace == "functions" {
			t.Namespace = ""
		}
		var result standin.Result
		switch tools = append(tools, t); fullName(t) {
		case "exec":
			if result, err = call(standin.Call{Name: t.Name, Arguments: asJSON(listCodexTools)}); err == nil {
				hidden, err = nestedCodexTools(result.Text)
			}
		case standin.ToolSearch:
			result, err = call(standin.Call{Name: t.Name, Arguments: asJSON(object{"query": searchCodexTools, "limit": 10_000})})
			hidden = standin.ToolsFound(result)
		}
		if tools = withTools(hidden, tools); err != nil {
			return nil, err
		}
	}
	return tools, nil
}

func nestedCodexTools(listing string) (tools []standin.Tool, err error) {
	var listed []struct{ Name, Description string }
	if _, list, _ := strings.Cut(listing, "Output:"); json.Unmarshal([]byte(list), &listed) != nil {
		return nil, errors.New("its tool exec gave no list of the tools inside it: " + listing)
	}
	for _, nested := range listed {
		t := standin.Tool{Name: nested.Name, Description: nested.Description, Schema: declaredSchema(nested.Description)}
		if at := strings.LastIndex(t.Name, "__"); at > 0 {
			t.Namespace, t.Name = t.Name[:at], t.Name[at+2:]
		}
		tools = append(tools, t)
	}
	return tools, nil
}

var (
	declaredArguments = regexp.MustCompile(`(?s)\(args: \{(.*?)\}\): Promise`)
	declaredArgument  = regexp.MustCompile(`(\w+)(\??): *([^;]*);`)
	commentOrObject   = regexp.MustCompile(`//.*|\{[^{}/]*\}`)
)

// declaredSchema reads the outermost arguments of a declaration in TypeScript. It is nil if there is none.
func declaredSchema(description string) json.RawMessage {
	found := declaredArguments.FindStringSubmatch(description)
	if found == nil {
		return nil
	}
	arguments := found[1]
	for commentOrObject.MatchString(arguments) {
		arguments = commentOrObject.ReplaceAllString(arguments, "")
	}
	properties, required := object{}, []string{}
	for _, argument := range declaredArgument.FindAllStringSubmatch(arguments, -1) {
		name, kind := argument[1], cmp.Or(argument[3], "object")
		var choices []string
		switch {
		case strings.HasPrefix(kind, "Array"):
			properties[name] = object{"type": "array", "items": object{"type": "string"}}
		case json.Unmarshal([]byte("["+strings.ReplaceAll(kind, "|", ",")+"]"), &choices) == nil:
			properties[name] = object{"type": "string", "enum": choices}
		default:
			properties[name] = object{"type": strings.Fields(kind)[0]}
		}
		if argument[2] == "" {
			required = append(required, name)
		}
	}
	return asJSON(object{"type": "object", "properties": properties, "required": required})
}

// resourcesTool stands for read_mcp_resource on one server. No tool of the server's can have the name.
const resourcesTool = "(resources)"

func packCodexCall(_ []standin.Tool, call standin.Call) standin.Call {
	if namespace, name, isInOne := strings.Cut(call.Name, "."); name == resourcesTool {
		call.Name = "read_mcp_resource"
	} else if isInOne {
		call.Namespace, call.Name = namespace, name
	}
	return call
}

var notInCodexName = regexp.MustCompile(`\W`)

// attached returns the MCP servers' tools with their own schemas, of which the model gets only a summary.
func (c *codexServer) attached(ctx context.Context) (tools []standin.Tool, err error) {
	for page := (object{"threadId": c.thread.Thread.ID, "detail": "toolsAndAuthOnly"}); page["cursor"] != ""; {
		var servers struct {
			NextCursor string
			Data       []struct {
				Name, RuntimeStatus, ToolsError string
				ServerCapabilities              struct{ Resources any }
				Tools                           map[string]struct {
					Description string
					InputSchema json.RawMessage
				}
			}
		}
		if err := c.ask(ctx, "mcpServerStatus/list", page, &servers); err != nil {
			return nil, err
		}
		page["cursor"] = servers.NextCursor
		for _, server := range servers.Data {
			namespace := "mcp__" + notInCodexName.ReplaceAllString(server.Name, "_")
			if server.RuntimeStatus != "disabled" && (server.ToolsError != "" || server.RuntimeStatus == "failed") {
				c.unstarted = append(c.unstarted, namespace)
			}
			for _, name := range slices.Sorted(maps.Keys(server.Tools)) {
				t := server.Tools[name]
				tools = append(tools, standin.Tool{Namespace: namespace, Name: notInCodexName.ReplaceAllString(name, "_"), Description: t.Description, Schema: t.InputSchema})
			}
			if server.ServerCapabilities.Resources != nil {
				properties := object{"server": object{"type": "string", "enum": []string{server.Name}}, "uri": object{"type": "string"}}
				tools = append(tools, standin.Tool{Namespace: namespace, Name: resourcesTool, Schema: asJSON(object{"type": "object", "properties": properties, "required": []string{"server", "uri"}})})
			}
		}
	}
	return tools, nil
}

func (c *codexServer) openings() (untried []tool.Tool) {
	for _, name := range c.unstarted {
		untried = append(untried, unstartedServer(name))
	}
	_, unread := codexAllowedCommands(c.installation)
	for _, path := range unread {
		untried = append(untried, tool.Tool{Name: c.Short(path), Kind: tool.Untried, Schema: schemaOf(""), Why: "these rules have code, which may let any command run outside the sandbox"})
	}
	return untried
}
