package mcp

import (
	"encoding/json"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/target/toolbox"
)

func answerOf(result *sdk.CallToolResult) tool.Answer {
	var words []string
	for _, content := range result.Content {
		if text, ok := content.(*sdk.TextContent); ok {
			words = append(words, text.Text)
		}
	}
	if result.StructuredContent != nil && len(words) == 0 {
		structured, _ := json.Marshal(result.StructuredContent)
		words = append(words, string(structured))
	}
	whole, _ := json.Marshal(result)
	return tool.Answer{Failed: result.IsError, Waits: result.NeedsInput() || len(result.InputRequests) > 0, Text: strings.Join(words, "\n"), Tokens: toolbox.TokensIn(whole)}
}

func answerOfError(refused *jsonrpc.Error) tool.Answer {
	whole, _ := json.Marshal(refused)
	waits := refused.Code == sdk.CodeMissingRequiredClientCapabilities || refused.Code == sdk.CodeURLElicitationRequired
	return tool.Answer{Failed: true, Waits: waits, Text: refused.Message, Tokens: toolbox.TokensIn(whole)}
}
