package standin

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// chat is OpenAI's Chat Completions.
type chat struct{}

func (chat) read(request []byte) (tools []Tool, results map[string]Result, err error) {
	var body struct {
		Tools []struct {
			Type     string
			Function *responsesTool
		}
		Messages []json.RawMessage
	}
	err, results = json.Unmarshal(request, &body), map[string]Result{}
	for _, t := range body.Tools {
		if t.Function == nil {
			tools = append(tools, Tool{Name: t.Type})
		} else {
			tools = append(tools, Tool{Name: t.Function.Name, Description: t.Function.Description, Schema: t.Function.Parameters})
		}
	}
	for _, whole := range body.Messages {
		var message struct {
			ID      string `json:"tool_call_id"`
			Content content
		}
		if json.Unmarshal(whole, &message) == nil && message.ID != "" {
			results[message.ID] = Result{Text: message.Content.String(), Whole: whole}
		}
	}
	return tools, results, err
}

func (chat) write(w http.ResponseWriter, streamed bool, calls []Call, words string) {
	message, finish := object{"role": "assistant", "content": words}, "stop"
	var made []object
	for i, call := range calls {
		made = append(made, object{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": string(call.Arguments)}})
		message, finish = object{"role": "assistant", "tool_calls": made}, "tool_calls"
	}
	completion := func(kind, member string) object {
		return object{
			"id": "chatcmpl-" + token.New().Short(), "object": kind, "created": 0, "model": "stand-in",
			"choices": []object{{"index": 0, member: message, "finish_reason": finish}},
			"usage":   object{"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
		}
	}
	if !streamed {
		writeJSON(w, completion("chat.completion", "message"))
		return
	}
	writeEvents(w, completion("chat.completion.chunk", "delta"))
	_, _ = io.WriteString(w, "data: [DONE]\n\n")
}
