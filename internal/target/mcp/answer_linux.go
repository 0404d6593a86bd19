package mcp

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/proof/token"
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
	return tool.Answer{Failed: result.IsError, Waits: result.NeedsInput() || len(result.InputRequests) > 0, Text: strings.Join(words, "\n"), Tokens: tokensIn(whole)}
}

func answerOfError(refused *jsonrpc.Error) tool.Answer {
	whole, _ := json.Marshal(refused)
	waits := refused.Code == sdk.CodeMissingRequiredClientCapabilities || refused.Code == sdk.CodeURLElicitationRequired
	return tool.Answer{Failed: true, Waits: waits, Text: refused.Message, Tokens: tokensIn(whole)}
}

// tokensIn finds the tokens in a JSON document, and in any base64 that its strings hold.
func tokensIn(document []byte) []token.Token {
	found := token.Find(document)
	// This joins wrapped lines, and turns the alphabet for URLs into the usual one.
	text := strings.NewReplacer(`\n`, "", `\r`, "", "-", "+", "_", "/").Replace(string(document))
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isBase64(r) }) {
		// Other words may have been joined to its start.
		for start := 0; start < 4 && len(run) > token.Length; start++ {
			decoded, _ := base64.RawStdEncoding.DecodeString(run[start:])
			found = append(found, token.Find(decoded)...)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func isBase64(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '+' || r == '/'
}
