package standin

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// responses is OpenAI's newer protocol.
type responses struct{}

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
			results[item.ID] = Result{Text: item.Output.String(), Whole: whole}
		}
	}
	return flattened("", body.Tools), results, err
}

func (responses) write(w http.ResponseWriter, streamed bool, calls []Call) {
	var items []object
	for _, call := range calls {
		item := object{"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": string(call.Arguments)}
		if text := ""; json.Unmarshal(call.Arguments, &text) == nil {
			item = object{"type": "custom_tool_call", "call_id": call.ID, "name": call.Name, "input": text}
		}
		if call.Namespace != "" {
			item["namespace"] = call.Namespace
		}
		items = append(items, item)
	}
	if len(calls) == 0 {
		items = []object{{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": plainAnswer, "annotations": []object{}}}}}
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
