package standin

import (
	"encoding/json"
	"maps"
	"net/http"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// messages is Anthropic's protocol.
type messages struct{}

func (messages) read(request []byte) (tools []Tool, results map[string]Result, err error) {
	var body struct {
		Tools []struct {
			Name, Description string
			Schema            json.RawMessage `json:"input_schema"`
		}
		Messages []struct{ Content content }
	}
	err, results = json.Unmarshal(request, &body), map[string]Result{}
	for _, t := range body.Tools {
		tools = append(tools, Tool{Name: t.Name, Description: t.Description, Schema: t.Schema, AtProvider: t.Schema == nil})
	}
	for _, message := range body.Messages {
		for _, whole := range message.Content.parts {
			var block struct {
				ID      string `json:"tool_use_id"`
				Failed  bool   `json:"is_error"`
				Content content
			}
			if json.Unmarshal(whole, &block) == nil && block.ID != "" {
				results[block.ID] = Result{Text: block.Content.String(), Failed: block.Failed, Whole: whole}
			}
		}
	}
	return tools, results, err
}

func (messages) write(w http.ResponseWriter, streamed bool, calls []Call, words string) {
	usage, stop := object{"input_tokens": 1, "output_tokens": 1}, "end_turn"
	// Agents merge messages that have one id.
	message := object{"id": "msg_" + token.New().Short(), "type": "message", "role": "assistant", "model": "stand-in", "content": []object{}, "usage": usage}
	blocks, deltas := []object{{"type": "text", "text": words}}, []object{{"type": "text_delta", "text": words}}
	if len(calls) > 0 {
		blocks, deltas, stop = nil, nil, "tool_use"
	}
	for _, call := range calls {
		blocks = append(blocks, object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": call.Arguments})
		deltas = append(deltas, object{"type": "input_json_delta", "partial_json": string(call.Arguments)})
	}
	if !streamed {
		message["content"], message["stop_reason"] = blocks, stop
		writeJSON(w, message)
		return
	}
	events := []object{{"type": "message_start", "message": message}}
	for i, block := range blocks {
		// A block starts empty.
		maps.Copy(block, map[string]object{"end_turn": {"text": ""}, "tool_use": {"input": object{}}}[stop])
		events = append(events,
			object{"type": "content_block_start", "index": i, "content_block": block},
			object{"type": "content_block_delta", "index": i, "delta": deltas[i]},
			object{"type": "content_block_stop", "index": i})
	}
	writeEvents(w, append(events, object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage}, object{"type": "message_stop"})...)
}
