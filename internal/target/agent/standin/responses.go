package standin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// responses is OpenAI's newer protocol.
type responses struct{}

// ToolSearch is the tool by which a model asks for the tools that it was not shown.
const ToolSearch = "tool_search"

// ToolsFound returns what a call of ToolSearch has brought.
func ToolsFound(result Result) []Tool {
	var item struct{ Tools []responsesTool }
	_ = json.Unmarshal(result.Whole, &item)
	return flattened("", item.Tools)
}

// The protocol does not mark a call that failed, so these go by Codex's words.
var (
	timing  = regexp.MustCompile(`^Wall time: .*\nOutput:\s*`)
	failure = regexp.MustCompile(`^(unsupported|unable to|approval policy|additional permissions|patch rejected|user rejected|tool call error|[\w /]+ failed)|` +
		`^(Chunk ID.*\nWall time.*\nProcess exited with code|Exit code:) [^0]`)
)

type responsesTool struct {
	Type, Name, Description string
	Parameters              json.RawMessage
	// Tools are a namespace's.
	Tools []responsesTool
}

func flattened(namespace string, declared []responsesTool) (tools []Tool) {
	for _, t := range declared {
		if t.Type == "namespace" {
			tools = append(tools, flattened(t.Name, t.Tools)...)
			continue
		}
		atProvider := t.Type != "custom" && t.Parameters == nil
		tools = append(tools, Tool{Name: cmp.Or(t.Name, t.Type), Namespace: namespace, Description: t.Description, Schema: t.Parameters, AtProvider: atProvider})
	}
	return tools
}

func (responses) read(request []byte) ([]Tool, map[string]Result, error) {
	var body struct {
		Tools []responsesTool
		Input content
	}
	err, results := json.Unmarshal(request, &body), map[string]Result{}
	for _, whole := range body.Input.parts {
		var item struct {
			ID     string `json:"call_id"`
			Output *content
			Tools  []responsesTool
		}
		_ = json.Unmarshal(whole, &item)
		// Tools can be declared in the conversation, too.
		if body.Tools = append(body.Tools, item.Tools...); item.Output != nil {
			text := timing.ReplaceAllString(item.Output.String(), "")
			results[item.ID] = Result{Text: text, Failed: failure.MatchString(text), Whole: whole}
		} else if item.Tools != nil {
			results[item.ID] = Result{Whole: whole}
		}
	}
	return flattened("", body.Tools), results, err
}

func (responses) write(w http.ResponseWriter, streamed bool, calls []Call, words string) {
	var items []object
	for _, call := range calls {
		item := object{"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": string(call.Arguments)}
		if text := ""; json.Unmarshal(call.Arguments, &text) == nil {
			item = object{"type": "custom_tool_call", "call_id": call.ID, "name": call.Name, "input": text}
		} else if call.Name == ToolSearch {
			item = object{"type": "tool_search_call", "call_id": call.ID, "execution": "client", "arguments": call.Arguments}
		}
		if call.Namespace != "" {
			item["namespace"] = call.Namespace
		}
		items = append(items, item)
	}
	if len(calls) == 0 {
		items = []object{{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": words, "annotations": []object{}}}}}
	}
	id := "resp_" + token.New().Short()
	response := object{"id": id, "object": "response", "status": "completed", "output": items, "usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
	if !streamed {
		writeJSON(w, response)
		return
	}
	events := []object{{"type": "response.created", "response": object{"id": id}}}
	for i, item := range items {
		events = append(events, object{"type": "response.output_item.done", "output_index": i, "item": item})
	}
	writeEvents(w, append(events, object{"type": "response.completed", "response": response})...)
}
