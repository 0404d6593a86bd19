package standin

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// gemini is Google's protocol.
type gemini struct{}

func (gemini) read(request []byte) (tools []Tool, results map[string]Result, err error) {
	var body struct {
		Tools    []map[string]json.RawMessage
		Contents []struct{ Parts []json.RawMessage }
	}
	err, results = json.Unmarshal(request, &body), map[string]Result{}
	for _, group := range body.Tools {
		for _, kind := range slices.Sorted(maps.Keys(group)) {
			var declared []struct {
				Name, Description string
				Schema            json.RawMessage `json:"parametersJsonSchema"`
				Parameters        json.RawMessage
			}
			if kind != "functionDeclarations" || json.Unmarshal(group[kind], &declared) != nil {
				tools = append(tools, Tool{Name: kind, AtProvider: true})
			}
			for _, t := range declared {
				if t.Schema == nil {
					t.Schema = t.Parameters
				}
				tools = append(tools, Tool{Name: t.Name, Description: t.Description, Schema: t.Schema})
			}
		}
	}
	for _, turn := range body.Contents {
		for _, whole := range turn.Parts {
			var part struct {
				FunctionResponse *struct {
					ID, Name string
					Response struct{ Output, Error content }
				}
			}
			if json.Unmarshal(whole, &part) == nil && part.FunctionResponse != nil {
				response := part.FunctionResponse.Response
				failure := response.Error.String()
				// Gemini CLI may put the tool's name before the id.
				id := strings.TrimPrefix(part.FunctionResponse.ID, part.FunctionResponse.Name+"__")
				results[id] = Result{Text: cmp.Or(failure, response.Output.String()), Failed: failure != "", Whole: whole}
			}
		}
	}
	return tools, results, err
}

func (gemini) write(w http.ResponseWriter, streamed bool, calls []Call, words string) {
	var parts []object
	for _, call := range calls {
		parts = append(parts, object{"functionCall": object{"id": call.ID, "name": call.Name, "args": call.Arguments}})
	}
	if len(calls) == 0 {
		parts = []object{{"text": words}}
	}
	response := object{
		"candidates":    []object{{"index": 0, "content": object{"role": "model", "parts": parts}, "finishReason": "STOP"}},
		"usageMetadata": object{"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
	}
	if streamed {
		writeEvents(w, response)
	} else {
		writeJSON(w, response)
	}
}
